"""`coronary-mgm agreement`: how well two readers, or one and the automatic result, agree."""

from __future__ import annotations

import re
from argparse import Namespace
from itertools import count
from pathlib import Path

from ..errors import CoronaryMGMError
from ..storage.atomic import write_bytes_atomically
from ..storage.readings import read_readings
from ..storage.result_store import ResultStore
from ..study.agreement import compare_readings
from ..writing.agreement_report import (
    AGREEMENT_COLUMNS,
    format_estimate,
    list_agreement_rows,
    render_agreement_page,
)
from ..writing.tables import format_cell, to_csv


def _write_files(stem: Path, contents: dict[str, bytes]) -> list[Path]:
    """Write `contents` by suffix. A file with other contents stays, and ours take a number."""
    for number in count(1):
        name = stem.name if number == 1 else f"{stem.name}-{number}"
        files = {stem.with_name(name + suffix): content for suffix, content in contents.items()}
        if all(not path.exists() or path.read_bytes() == files[path] for path in files):
            break
    for path in (path for path in files if not path.exists()):
        write_bytes_atomically(path, files[path])
    return list(files)


def run(arguments: Namespace) -> int:
    store = ResultStore(arguments.directory)
    if not store.list_cases():
        raise CoronaryMGMError(f"{store.path} holds no results")
    agreement = compare_readings(*read_readings(store, arguments.readers))
    first, second = agreement.readers
    if not agreement.case_count:
        raise CoronaryMGMError(f"no case was reviewed or corrected in both {first} and {second}")
    print(f"{first} and {second}: {agreement.case_count} cases, {agreement.study_count} studies")
    for item in agreement.categorical:
        print(
            f"{item.title:28}{len(item.pairs):6} {item.unit:9} kappa {format_estimate(item.kappa)}"
        )
    for measure in agreement.numeric:
        print(
            f"{measure.title:28}{len(measure.pairs):6} {measure.unit:9} "
            f"ICC {format_estimate(measure.icc)}, bias {format_estimate(measure.limits)}"
        )
    rows = (map(format_cell, row) for row in (AGREEMENT_COLUMNS, *list_agreement_rows(agreement)))
    stem = store.path / "agreement" / re.sub(r"\W", "_", f"{first}_{second}")
    paths = _write_files(stem, {".csv": to_csv(rows), ".html": render_agreement_page(agreement)})
    print("Wrote", " and ".join(map(str, paths)))
    return 0
