"""A reader's decisions on the studies of a result directory, in one small file for each.

A study's key changes when its runs are grouped anew. So each case also has a file that names the
key under which it was last decided, and a study with no file of its own inherits from those.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import CoronaryMGMError, check_version, format_error
from ..results.codec import decode, encode
from ..results.worklist import CaseSummary
from ..study.decisions import StudyDecisions
from ..study.study import Study, get_study_key
from .atomic import write_bytes_atomically

FORMAT_VERSION = 1
DECISIONS_DIRECTORY = Path("corrections", "studies")
_KEYS_DIRECTORY = DECISIONS_DIRECTORY / "keys"


@dataclass(frozen=True)
class _Record:
    """`cases` are the pixel hashes of the study that the `decisions` were made on."""

    decisions: StudyDecisions
    cases: tuple[str, ...] = ()


def _read_record(directory: Path, key: str) -> _Record | None:
    if not (path := directory / DECISIONS_DIRECTORY / f"{key}.json").exists():
        return None
    try:
        data = json.loads(path.read_bytes())
        check_version(data["format_version"], FORMAT_VERSION, f"the decisions in {path} are")
        record: _Record = decode(_Record, data | {"decisions": data})
    except (ValueError, KeyError, TypeError) as error:
        raise CoronaryMGMError(f"{path} is damaged ({format_error(error)})") from error
    return record


def _inherit_decisions(directory: Path, pixel_hashes: Collection[str]) -> StudyDecisions:
    """Decisions on lesions follow their cases. The others follow only a study that stays whole."""
    paths = (directory / _KEYS_DIRECTORY / pixel_hash for pixel_hash in pixel_hashes)
    keys = sorted({path.read_text() for path in paths if path.exists()})
    records = [record for key in keys if (record := _read_record(directory, key))]
    whole = [record.decisions for record in records if set(record.cases) <= set(pixel_hashes)]
    return replace(
        whole[0] if whole else StudyDecisions(),
        dominance=next((x.dominance for x in whole if x.dominance), None),
        diffuse_segments=tuple(dict.fromkeys(n for x in whole for n in x.diffuse_segments)),
        lesions=tuple(lesion for record in records for lesion in record.decisions.lesions),
    )


def read_study_decisions(
    directory: Path, cases: Iterable[CaseSummary]
) -> dict[str, StudyDecisions]:
    """Return the decisions on the studies of `cases`, by study key."""
    pixel_hashes: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        pixel_hashes[get_study_key(case)] += filter(None, [case.key.pixels])
    return {
        key: record.decisions
        if (record := _read_record(directory, key))
        else _inherit_decisions(directory, hashes)
        for key, hashes in pixel_hashes.items()
    }


def write_study_decisions(directory: Path, study: Study) -> None:
    pixel_hashes = [case.key.pixels for case in study.cases if case.key.pixels]
    data = {"format_version": FORMAT_VERSION, "cases": pixel_hashes, **encode(study.decisions)}
    path = directory / DECISIONS_DIRECTORY / f"{study.key}.json"
    write_bytes_atomically(path, json.dumps(data).encode())
    for pixel_hash in pixel_hashes:
        write_bytes_atomically(directory / _KEYS_DIRECTORY / pixel_hash, study.key.encode())
