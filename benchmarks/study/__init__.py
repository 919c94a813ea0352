"""How often the gate is right, measured through the real service: `python -m benchmarks.study`."""
