"""Slicer's end of the worker process. Nothing here blocks, and nothing needs a thread."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import CoronaryMGMError
from ..resources import PACKAGE
from .protocol import JOB, PROGRESS, REPLY, Failure, Job, read_message, write_message

_LOG = "log.txt"
_START_SCRIPT = (
    "import pathlib, sys; sys.path.insert(0, sys.argv[1]); "
    "from CoronaryMGMLib.worker.server import serve; serve(pathlib.Path(sys.argv[2]))"
)


class Worker:
    """Starts with the first job, and keeps its model loaded until `stop`."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._exchange_directory = Path()
        self._stopping_processes: list[subprocess.Popen[bytes]] = []

    def submit(self, job: Job) -> None:
        if self.process and self.process.poll() is not None:
            self.stop()
        process = self.process or self._start()
        (self._exchange_directory / PROGRESS).write_text("")
        write_message(job, self._exchange_directory / JOB)
        with suppress(OSError):  # `poll` reports a worker that has died
            process.stdin.write(b"\n")  # type: ignore[union-attr]

    def _start(self) -> subprocess.Popen[bytes]:
        self._exchange_directory = Path(tempfile.mkdtemp(prefix="CoronaryMGM-"))
        python = shutil.which("PythonSlicer") or sys.executable
        with open(self._exchange_directory / _LOG, "wb") as log:
            self.process = subprocess.Popen(
                [
                    python,
                    "-P",
                    "-c",
                    _START_SCRIPT,
                    str(PACKAGE.parent),
                    str(self._exchange_directory),
                ],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        return self.process

    def get_progress(self) -> tuple[float, str]:
        """Return the completed fraction and the stage of the current job."""
        lines = (self._exchange_directory / PROGRESS).read_text().split("\n")[:-1]
        return tuple(json.loads(lines[-1])) if lines else (0, "Starting")

    def poll(self) -> Any:
        """The reply, once there is one. Raises if the job failed or the worker died."""
        if (self._exchange_directory / REPLY).exists():
            reply = read_message(self._exchange_directory / REPLY)
            for name in (JOB, REPLY):  # they hold the patient's pixels
                (self._exchange_directory / name).unlink()
            if isinstance(reply, Failure):
                raise CoronaryMGMError(reply.cause)
            return reply
        if self.process and (status := self.process.poll()) is not None:
            log = self._exchange_directory / _LOG
            last_log_lines = (
                log.read_text(errors="replace").strip().splitlines()[-1:] if log.exists() else []
            )
            self.stop()
            cause = "; ".join([f"exit status {status}", *last_log_lines])
            raise CoronaryMGMError(
                f"the background process stopped unexpectedly ({cause}); try again"
            )
        return None

    def stop(self) -> None:
        """Cancel the current job, if any. The process ends within a second; this does not wait."""
        if self.process:
            self.process.stdin.close()  # type: ignore[union-attr]
            self._stopping_processes = [
                process
                for process in (*self._stopping_processes, self.process)
                if process.poll() is None
            ]
            shutil.rmtree(self._exchange_directory, ignore_errors=True)
            self.process = None
