"""Runs one task at a time, with its jobs in the worker process, from Qt's event loop."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import qt

from ..scene.tasks import Task
from ..worker.client import Worker

_POLL_INTERVAL_MS = 25


def _raise_in_task(task: Task[Any], error: Exception) -> None:
    """Raise `error` at the task's `yield`, so that its cleanup runs."""
    task.throw(error)


class Runner:
    """`run_step` calls the function that it is given, and reports any exception."""

    def __init__(
        self,
        show_progress: Callable[[float, str], None],
        run_step: Callable[[Callable[[], None]], None],
    ) -> None:
        self.worker = Worker()
        self._show_progress, self._run_step = show_progress, run_step
        self._task: Task[Any] | None = None  # it is waiting for the reply to a job
        self._timer = qt.QTimer()
        self._timer.interval = _POLL_INTERVAL_MS
        self._timer.connect("timeout()", self._poll)

    @property
    def busy(self) -> bool:
        return self._task is not None

    def advance(self, task: Task[Any], reply: Any = None) -> None:
        """Run `task` until it ends or yields a job, and submit that job."""
        try:
            job = task.send(reply)
        except StopIteration:
            return
        self.worker.submit(job)
        self._task = task
        self._timer.start()
        self._show_progress(0, "Starting")

    def cancel(self) -> None:
        """An idle worker keeps running, with its model loaded."""
        if self.busy:
            self.close()

    def close(self) -> None:
        self.worker.stop()
        if task := self._release_task():
            task.close()

    def _release_task(self) -> Task[Any] | None:
        self._timer.stop()
        task, self._task = self._task, None
        return task

    def _poll(self) -> None:
        if not (task := self._task):
            return
        try:
            if (reply := self.worker.poll()) is None:
                self._show_progress(*self.worker.get_progress())
                return
        except Exception as error:
            self._release_task()
            self._run_step(partial(_raise_in_task, task, error))
        else:
            self._release_task()
            self._run_step(partial(self.advance, task, reply))
