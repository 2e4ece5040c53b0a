"""Shares the index's work among a few cores. Its compiled loops free the GIL."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Part = TypeVar("Part")

_MOST_THREADS = 4  # waking more would take as long as they save


def in_parts(
    count: int, work: Callable[[slice], Part], least: int, most: int = _MOST_THREADS
) -> list[Part]:
    """Call `work` for at `most` so many slices, in order. Each has at `least` so many items."""
    parts = max(min(len(os.sched_getaffinity(0)), most, count // least), 1)
    first, *others = (slice(n * count // parts, (n + 1) * count // parts) for n in range(parts))
    later = [_pool(os.getpid()).submit(work, each) for each in others]
    return [work(first), *(each.result() for each in later)]


@functools.cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    return ThreadPoolExecutor(_MOST_THREADS - 1, "search")
