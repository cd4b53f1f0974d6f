"""Processes frames concurrently, so that one's inference overlaps another's graph extraction."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import torch

A = TypeVar("A")
B = TypeVar("B")
_THREAD_COUNT = 2  # more would only contend for the GIL


def map_with_prefetch(function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """Like `map`, in threads that divide torch's cores. The caller's thread iterates `items`."""
    torch_threads, items = torch.get_num_threads(), iter(items)
    if torch_threads < _THREAD_COUNT:
        yield from map(function, items)
        return
    try:
        with ThreadPoolExecutor(
            _THREAD_COUNT, "", torch.set_num_threads, (torch_threads // _THREAD_COUNT,)
        ) as pool:
            pending = deque(
                pool.submit(function, item) for item in islice(items, _THREAD_COUNT + 1)
            )
            while pending:
                yield pending.popleft().result()
                pending.extend(pool.submit(function, item) for item in islice(items, 1))
    finally:
        torch.set_num_threads(torch_threads)
