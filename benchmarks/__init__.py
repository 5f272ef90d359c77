"""Each module runs by itself, as `python -m benchmarks.NAME`. docs/performance.md has the results."""
