"""The record of who made which decision, and when."""

from __future__ import annotations

import getpass
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any


def get_default_reader() -> str:
    """Return the login name."""
    return getpass.getuser()


def get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class LogEntry:
    """One edit or verdict. `time` is ISO 8601 in UTC, and `details` is JSON data."""

    time: str
    reader: str
    action: str
    case: str = ""
    study: str = ""
    frame: int | None = None
    details: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def create(reader: str, action: str, **fields: Any) -> LogEntry:
        """Return an entry with the current time."""
        return LogEntry(get_timestamp(), reader, action, **fields)
