"""Slow studies and timings. `python -m benchmarks` runs them all."""
