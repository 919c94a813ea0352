"""Every table in docs/performance.md. Each module also runs alone."""

from benchmarks import access, checks, features, ingest, memory

for heading, benchmark in {
    "Ingest": ingest.main,
    "Tokens": access.main,
    "Memory": memory.main,
    "Checks": lambda: checks.main([]),
    "Everything else": lambda: features.main([]),
}.items():
    print(f"\n## {heading}\n", flush=True)
    benchmark()
