"""The speed benchmarks, each beside its peer in the same run."""

from benchmarks import model, worker

model.main()
print()
worker.main([])
