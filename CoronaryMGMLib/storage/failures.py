"""The inputs that gave no result, for the directory's overview. No record holds a path."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from ..errors import CoronaryMGMError, DecodingError, format_error
from ..reading.identifiers import contains_identifier, is_generic_name
from ..reading.inputs import DICOM_SUFFIXES, get_stem, get_suffix
from ..reading.sources import Source
from ..reading.study_ids import migrate_study_id
from ..results.worklist import InputFailure
from .atomic import read_json_cache, write_bytes_atomically
from .transactions import HIDDEN

_FILE = Path(HIDDEN, "failures.json")
_HIDDEN_NAME = "(name withheld)"


class Attempt(NamedTuple):
    """The labelling of an input. `case_name` is empty if it is unreadable."""

    source: Source
    case_name: str
    content_hash: str
    failure: InputFailure | None


def get_safe_name(source: Source) -> str:
    """Return the stem of an unreadable input, unless it may identify the patient."""
    name = get_stem(source.path)
    has_unread_header = not source.identifiers and get_suffix(source.path) in ("", *DICOM_SUFFIXES)
    if has_unread_header:
        return name if is_generic_name(name) else _HIDDEN_NAME
    return _HIDDEN_NAME if contains_identifier(name, source.identifiers) else name


def describe_failure(
    error: Exception, source: Source, name: str, directories: Iterable[Path]
) -> str:
    """Return the cause without any library's message, and with `name` for the input's stem.

    Our own messages may name `directories`, which are removed too.
    """
    if isinstance(error, DecodingError):
        cause = f"cannot read {error.subject}: it is damaged, or its format is not supported"
    elif isinstance(error, CoronaryMGMError):
        cause = format_error(error)
    elif isinstance(error, OSError) and error.errno:
        cause = os.strerror(error.errno)
    else:
        cause = type(error).__name__
    paths = {" ".join(str(x).split()) for x in (source.path.parent, *directories) if x.name}
    for path in sorted(paths, key=len, reverse=True):
        is_word = path.isalnum()  # such as "masks", which messages also use
        pattern = rf"(?<![^\s'\"]){re.escape(path)}" + (r"(?=[/\\]|$)" if is_word else "")
        cause = re.sub(pattern, "...", cause)
    stem = " ".join(get_stem(source.path).split())
    return re.sub(rf"(?<!\w){re.escape(stem)}(?=[.;-])", lambda _: name, cause)


def _read_records(directory: Path) -> dict[str, InputFailure]:
    records = dict(read_json_cache(directory / _FILE) or {})
    failures = {key: InputFailure(*record) for key, record in records.items()}
    return {key: x._replace(study=migrate_study_id(x.study)) for key, x in failures.items()}


def read_failures(directory: Path) -> list[InputFailure]:
    return sorted(_read_records(directory).values())


def record_failures(directory: Path, attempts: Iterable[Attempt]) -> None:
    """Replace the records of `attempts`. Needs the lock.

    A record is keyed by its case, or else by its files' contents. An unreadable input's record
    ends when an input of the same name and study is attempted, which is its repaired copy.
    """
    stored, new_records, replaced_keys, replaced_names = _read_records(directory), {}, set(), set()
    for source, case_name, content_hash, failure in attempts:
        name = get_safe_name(source)
        key = f"case {case_name}" if case_name else f"file {content_hash or name}"
        path_key = sha256(os.fsencode(source.path.absolute())).hexdigest()[:8]  # release 0.3.0's
        replaced_keys |= {key, path_key, f"file {content_hash}"}
        replaced_names |= {(x, study) for x in (name, _HIDDEN_NAME) for study in ("", source.study)}
        if failure:
            new_records[key] = failure
    records = {
        key: failure
        for key, failure in stored.items()
        if key not in replaced_keys
        and not (key.startswith("file ") and (failure.name, failure.study) in replaced_names)
    } | new_records
    if records != stored:
        write_bytes_atomically(directory / _FILE, json.dumps(records).encode())
