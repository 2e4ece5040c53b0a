"""The clock that the benchmarks share."""

import time
from itertools import cycle

import numpy as np

SECONDS = 2


def measure(work, inputs):
    """Warm up on every input, then rotate through them. Return the median and p99 in ms."""
    for each in inputs:
        work(each)
    times, end = [], time.perf_counter() + SECONDS
    for each in cycle(inputs):
        start = time.perf_counter()
        work(each)
        times.append(time.perf_counter() - start)
        if start > end:
            break
    return np.percentile(times, [50, 99]) * 1000
