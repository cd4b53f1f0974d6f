"""The review status of a result directory's cases, in one small file for each."""

from __future__ import annotations

import json
from pathlib import Path

from ..errors import check_version
from ..results.codec import decode, encode
from ..results.worklist import ReviewStatus
from .atomic import write_bytes_atomically

FORMAT_VERSION = 1
STATUS_DIRECTORY = Path("corrections", "marks")


def read_review_status(directory: Path, case_name: str) -> ReviewStatus:
    path = directory / STATUS_DIRECTORY / f"{case_name}.json"
    if not path.exists():
        return ReviewStatus()
    data = json.loads(path.read_bytes())
    check_version(data["format_version"], FORMAT_VERSION, f"the review status of {case_name} is")
    status: ReviewStatus = decode(ReviewStatus, data)
    return status


def write_review_status(directory: Path, case_name: str, status: ReviewStatus) -> None:
    data = {"format_version": FORMAT_VERSION, "case": case_name, **encode(status)}
    write_bytes_atomically(
        directory / STATUS_DIRECTORY / f"{case_name}.json", json.dumps(data).encode()
    )
