"""The worker process: runs jobs for the panel, and ends as soon as its standard input closes.

A line on standard input says that a job is waiting in the exchange directory. Closing the pipe is
how the panel cancels, and is also what happens when Slicer exits or crashes.
"""

from __future__ import annotations

import _thread
import json
import os
import queue
import shutil
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import CoronaryMGMError, format_error
from .protocol import JOB, PROGRESS, REPLY, Failure, read_message, write_message

_GRACE_SECONDS = 0.6


def _read_signals(pipe: int, signals: queue.SimpleQueue[bool], exchange_directory: Path) -> None:
    while os.read(pipe, 1):
        signals.put(True)
    _thread.interrupt_main()  # lets a job remove what it has half written
    signals.put(False)
    time.sleep(_GRACE_SECONDS)
    _exit_process(exchange_directory)


def _exit_process(exchange_directory: Path) -> None:
    shutil.rmtree(exchange_directory, ignore_errors=True)
    os._exit(0)


def _run_submitted_job(exchange_directory: Path) -> Any:
    def report_progress(fraction: float, stage: str) -> None:
        with open(exchange_directory / PROGRESS, "a") as log:
            print(json.dumps([fraction, stage]), file=log)

    try:
        from .jobs import run_job

        return run_job(read_message(exchange_directory / JOB), report_progress)
    except Exception as error:
        if not isinstance(error, CoronaryMGMError):
            traceback.print_exc()
        return Failure(format_error(error))


def serve(exchange_directory: Path) -> None:
    # On Windows, loading a DLL waits for any read of descriptor 0, so listen on a copy.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signals: queue.SimpleQueue[bool] = queue.SimpleQueue()
    with suppress(KeyboardInterrupt):
        threading.Thread(
            target=_read_signals, args=(pipe, signals, exchange_directory), daemon=True
        ).start()
        while signals.get():
            write_message(_run_submitted_job(exchange_directory), exchange_directory / REPLY)
    _exit_process(exchange_directory)
