"""The messages between Slicer and the worker process. They are files, and use no pickle."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..angiogram import Angiogram
from ..case.jobs import LabelJob
from ..options import Options
from ..results.case_result import CaseResult
from ..results.codec import decode, encode
from ..storage.atomic import atomic_output_path

JOB, REPLY, PROGRESS = "job", "reply", "progress.jsonl"


@dataclass(frozen=True)
class TemplateJob:
    """Add a labelled frame to the library at the path `library`. The reply is the template's id."""

    options: Options
    angiogram: Angiogram
    labels: np.ndarray
    library: str


@dataclass(frozen=True)
class BatchJob:
    """Label every input in a directory. The reply is a dict of counts and failures."""

    options: Options
    input_directory: str
    output_directory: str
    all_frames: bool = False
    subjects: Path | None = None


@dataclass(frozen=True)
class Failure:
    cause: str


Job = LabelJob | TemplateJob | BatchJob
_Message = Job | CaseResult | Failure | str | dict[str, Any]


def write_message(message: _Message, path: Path) -> None:
    """Write one line of JSON, followed by the bytes of the message's arrays."""
    arrays: list[np.ndarray] = []
    header = encode(message, _Message, arrays), [array.nbytes for array in arrays]
    with atomic_output_path(path) as temporary_path, open(temporary_path, "wb") as file:
        file.write(json.dumps(header).encode() + b"\n")
        file.writelines(array.tobytes() for array in arrays)


def read_message(path: Path) -> Any:
    with open(path, "rb") as file:
        data, sizes = json.loads(file.readline())
        return decode(_Message, data, [bytearray(file.read(size)) for size in sizes])
