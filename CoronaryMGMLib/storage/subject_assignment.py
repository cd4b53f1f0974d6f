"""Makes each visit of a subject one study, whatever the headers of its inputs say."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..results.codec import compute_json_hash
from .case_index import IndexedCase
from .cases import CaseId


def _get_visit_key(case: CaseId | IndexedCase) -> tuple[str, str, str]:
    """Without a visit, a subject's studies stay apart."""
    return case.subject, case.visit, "" if case.visit else case.study


def assign_subject_studies(cases: Sequence[CaseId], stored: Iterable[IndexedCase]) -> list[CaseId]:
    """Return `cases` with one study id for each visit.

    A visit keeps its stored id, or else takes the id of one of its cases if no other visit has it,
    so that a reader's decisions on the study remain valid. A case with no subject is unchanged.
    """
    requests = {case.name: case for case in cases}
    studies: dict[tuple[str, str, str], str] = {}
    for stored_case in stored:
        case = requests.get(stored_case.name) or stored_case
        if case.subject and (case.subject, case.visit) == (stored_case.subject, stored_case.visit):
            studies[_get_visit_key(case)] = stored_case.study
    used_ids = {"", *studies.values()}
    for case in sorted(
        cases, key=lambda case: (not case.study, case.study, case.subject, case.visit)
    ):
        if case.subject and (key := _get_visit_key(case)) not in studies:
            is_used = case.study in used_ids
            studies[key] = f"s{compute_json_hash(key)[:12]}-subject" if is_used else case.study
            used_ids.add(studies[key])
    return [
        replace(case, study=studies[_get_visit_key(case)]) if case.subject else case
        for case in cases
    ]
