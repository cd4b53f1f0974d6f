"""`coronary-mgm key`: which file is which case. It changes nothing."""

from __future__ import annotations

import csv
import sys
from argparse import Namespace

from ..errors import format_error
from ..reading.sources import Inventory
from ..reading.subjects import match_subjects
from ..storage.input_plan import plan_inputs
from ..storage.result_store import ResultStore
from ..writing.tables import format_cell


def run(arguments: Namespace) -> int:
    sources = Inventory.from_paths(arguments.inputs, skip=[arguments.out]).sources
    rows = match_subjects(arguments.subjects, sources) if arguments.subjects else {}
    plan = plan_inputs(
        sources,
        ResultStore(arguments.out),
        arguments.folder_studies,
        subject_rows=rows,
        dry_run=True,
    )
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["case", "study", "path", "subject", "visit"])
    for planned in plan:
        if planned.error:
            print(f"{planned.source.path}: {format_error(planned.error)}", file=sys.stderr)
        elif case := planned.case:
            cells = case.name, case.study, str(planned.source.path), case.subject, case.visit
            table.writerow(map(format_cell, cells))
    return int(any(planned.error for planned in plan))
