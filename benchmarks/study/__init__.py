"""How often the gate is right, beside the plain rule: `python -m benchmarks.study`."""
