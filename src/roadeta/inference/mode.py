"""The setting in which a trained model is asked."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController


@contextmanager
def inference() -> Iterator[None]:
    """No gradients, and no helper threads: on pieces that fit the cache they mostly spin, which doubles the CPU time.

    OpenMP's limit binds the calling thread alone, unlike `torch.set_num_threads`.
    """
    threads = torch.get_num_threads()
    _limit(1)
    try:
        with torch.inference_mode():
            yield
    finally:
        _limit(threads)


def _limit(threads: int) -> None:
    for library in _openmp():
        library.set_num_threads(threads)


@cache
def _openmp() -> list[Any]:
    return ThreadpoolController().select(user_api="openmp").lib_controllers
