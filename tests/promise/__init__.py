"""The promise itself, on generated programs. `benchmarks/promise.py` makes the long run."""
