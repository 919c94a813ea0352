"""Fuzz one target: `python -m tests.fuzz scanner|readers [libFuzzer flags]`.

A run goes on past a fault, keeps one input for each place that fails, and then exits 1.
"""

import mmap
import os
import shutil
import sys
import traceback
from importlib import import_module
from pathlib import Path

BUILD = Path(__file__).parents[2] / "build" / "fuzz"
# atheris keeps the arrays that instrumented code compares: about 2 KB for each request.
LIMITS = ["-max_total_time=600", "-max_len=16384", "-timeout=10", "-rss_limit_mb=4000"]


def main(name, *flags):
    # Before Numba is imported. Its cache does not tell these kernels from any others.
    os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(BUILD / "kernels")}
    import atheris
    import numpy as np

    from tests.fuzz import kernel_coverage

    corpus, faults = BUILD / name / "corpus", BUILD / name / "faults"
    listing = BUILD / "kernels" / "blocks.txt"
    shutil.rmtree(faults, ignore_errors=True)
    for folder in (corpus, faults, listing.parent):
        folder.mkdir(parents=True, exist_ok=True)
    kernel_coverage.count_blocks(listing)
    target = import_module(f"tests.fuzz.{name}")
    for function in kernel_coverage.uncompiled_functions():
        atheris.instrument_func(function)
    reached = np.frombuffer(mmap.mmap(-1, len(kernel_coverage.counters)), np.uint8)

    def run(data):
        try:
            target.run(data)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in a Rust library is no Exception.
            last = traceback.extract_tb(error.__traceback__)[-1]
            path = faults / f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
            if not path.exists():
                path.write_bytes(data)
                traceback.print_exc()
        np.bitwise_or(reached, kernel_coverage.counters, out=reached)

    def run_guided(data):
        kernel_coverage.show_to_libfuzzer()
        run(data)

    def mutate(data, max_size, seed):
        return (target.mutate(data, seed) or atheris.Mutate(data, max_size))[:max_size]

    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
        run(seed)  # Compiling must not count as a hang.
    if not os.fork():  # libFuzzer ends its process.
        options = [*LIMITS, "-print_final_stats=1", f"-artifact_prefix={faults}/", *flags]
        atheris.Setup([name, *options, str(corpus)], run_guided, custom_mutator=mutate)
        atheris.Fuzz()
    _, status = os.wait()
    found = sorted(faults.iterdir())
    print(*kernel_coverage.summary(listing, reached), f"{len(found)} faults", *found, sep="\n")
    return 1 if status or found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
