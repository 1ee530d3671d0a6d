"""Runs `nogil` Numba kernels on every core. Numba's own `parallel` compiles slowly and resets torch's threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def thread_count() -> int:
    """`OMP_NUM_THREADS`, which torch and Ray also go by, or else the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(os.environ.get("OMP_NUM_THREADS") or cores)


def map_blocks(work: Callable[[int, int], T], count: int, block: int) -> list[T]:
    """Call `work(start, stop)` on consecutive blocks of `range(count)`, at least once. The results keep their order."""
    starts = range(0, max(count, 1), block)
    stops = [min(start + block, count) for start in starts]
    if len(starts) == 1 or thread_count() == 1:
        return list(map(work, starts, stops))
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, starts, stops))
