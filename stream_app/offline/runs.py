"""What the runs of a simulation and of a replay share: their seeds, their cores and their traces."""

import time
from collections.abc import Callable
from numbers import Integral
from typing import TypeVar

import numpy as np
import pyarrow as pa

from stream_app.arrays import Rows
from stream_app.errors import require

T = TypeVar("T")
Progress = Callable[[float], None]  # called with the share of the work that is done

SALT = 0x5EED_AB  # without it, data made with default_rng(seed) would be replayed with its own random numbers
WORTH_PROCESSES = 4.0  # seconds of work; a process takes about one to start


def require_whole(option: str, value: object, least: int) -> None:
    require(
        isinstance(value, Integral) and int(value) >= least,
        f"{option} must be a whole number, {least} or more, not {value!r}",
    )


def generator(seed: int, run: int) -> np.random.Generator:
    """A run's own randomness, so that its result depends neither on other runs nor on where it is run."""
    return np.random.default_rng([SALT, seed, run])


def spread(work: Callable[[int], T], runs: int, workers: int | None, progress: Progress | None) -> list[T]:
    """`work(run)` for each run, in order. Unless `workers` is given, a short job stays in this process."""
    if workers is not None:
        require_whole("workers", workers, 1)
    results: list[T] = []

    def keep(result: T) -> None:
        results.append(result)
        if progress:
            progress(len(results) / runs)

    # The first run compiles the kernels and meets any mistake in the input, once for all processes.
    keep(work(0))
    while len(results) < runs:
        started = time.perf_counter()
        if (workers or 1) > 1:
            break
        keep(work(len(results)))
        if workers is None and (time.perf_counter() - started) * (runs - len(results)) > WORTH_PROCESSES:
            break
    if left := range(len(results), runs):
        # Unlike multiprocessing's, these processes neither fork nor import the caller's script again.
        from joblib import Parallel, cpu_count, delayed

        processes = Parallel(
            min(workers or cpu_count(), len(left)), backend="loky", return_as="generator", max_nbytes=None
        )
        for result in processes(map(delayed(work), left)):
            keep(result)
    return results


def stacked(traces: list[Rows]) -> pa.Table:
    """The runs' traces as one table, with null for NaN."""
    rows = np.concatenate(traces)
    numbers = np.repeat(np.arange(len(traces)), list(map(len, traces)))
    columns = {name: pa.array(rows[name].copy(), from_pandas=True) for name in rows.dtype.names or ()}
    return pa.table({"run": numbers} | columns)
