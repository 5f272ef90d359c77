"""CPU time, for benchmarks that run in one process."""

import time


def fastest(work, runs):
    """The least CPU time of several runs, which leaves out compilation, and the result."""
    seconds = []
    for _ in range(runs):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return min(seconds), result
