"""The processes that prepare samples, pseudo-labels and graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from joblib import Parallel, cpu_count, delayed

_MIN_FRAMES_PER_PROCESS = 24  # fewer do not repay the start of a process
_MAX_PROCESS_COUNT = 16


class WorkerPool:
    def __init__(self, frame_count: int) -> None:
        useful_count = min(_MAX_PROCESS_COUNT, frame_count // _MIN_FRAMES_PER_PROCESS)
        self._process_count = max(1, min(cpu_count(), useful_count))

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        pool = Parallel(self._process_count, return_as="generator", max_nbytes=None)
        return iter(pool(delayed(function)(item) for item in items))
