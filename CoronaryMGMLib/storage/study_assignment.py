"""The study of each input: by its header, or by its directory. A stored id stays if it can."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from ..reading.sources import Source
from ..reading.study_ids import get_uid_part
from .case_index import IndexedCase


class StudyMember(NamedTuple):
    """An input. If it cannot be read, `case_name` is empty and `hash` is that of its files."""

    source: Source
    case_name: str
    hash: str
    header_study: str


def _map_header_studies(
    members: Sequence[StudyMember], stored: Collection[IndexedCase]
) -> dict[str, str]:
    """Return each header's id, or the id of release 0.3.0 if one patient has that here."""
    requested = {member.header_study for member in members}
    owners: dict[str, set[str]] = defaultdict(set)
    for case in stored:
        if case.study and case.study == get_uid_part(case.study):
            owners[case.study].update(filter(None, [case.header_study]))
    claimants = defaultdict(set)
    for study in requested:
        claimants[get_uid_part(study)].add(study)
    studies = {study: study for study in requested}
    for old_id, old_owners in owners.items():
        if len(candidates := old_owners or claimants[old_id]) == 1:
            studies[min(candidates)] = old_id
    return studies


def _group_by_directory(members: Sequence[StudyMember]) -> Iterator[list[int]]:
    """Join the members that share a header's study, or a directory, patient and date.

    A file with no header joins the DICOM files of its directory if those are of one visit.
    """
    visit_keys: dict[Path, set[str]] = defaultdict(set)
    for member in members:
        visit_keys[member.source.path.parent].update(filter(None, [member.source.visit_key]))
    groups = DisjointSet(range(len(members)))
    first_indices: dict[Hashable, int] = {}
    for index, (source, _, _, header_study) in enumerate(members):
        directory = source.path.parent
        visit_key = (
            min(visit_keys[directory]) if len(visit_keys[directory]) == 1 else source.visit_key
        )
        for key in ((directory, visit_key), header_study):
            if key:
                groups.merge(index, first_indices.setdefault(key, index))
    return map(sorted, groups.subsets())


def assign_studies(
    members: Sequence[StudyMember], stored: Collection[IndexedCase], by_directory: bool
) -> list[str]:
    """Return the study id of each of `members`, independent of their paths and their order."""
    header_studies = _map_header_studies(members, stored)
    studies = [header_studies[member.header_study] for member in members]
    if not by_directory:
        return studies
    groups = list(_group_by_directory(members))
    stored_studies = {case.name: case.study for case in stored if case.study}
    votes = Counter(
        (stored_studies[members[index].case_name], group_index)
        for group_index, group in enumerate(groups)
        for index in group
        if members[index].case_name in stored_studies
    )
    # A stored id goes to the group that holds most of its cases.
    group_studies: dict[int, str] = {}
    taken = set()
    for study, group_index in sorted(votes, key=lambda key: (-votes[key], key)):
        if group_index not in group_studies and study not in taken:
            group_studies[group_index] = study
            taken.add(study)
    for group_index, group in enumerate(groups):
        candidates = sorted({studies[index] for index in group} - taken - {""})
        hashes = sorted(members[index].hash for index in group if members[index].hash)
        candidates += [study for value in hashes if (study := f"s{value[:12]}-folder") not in taken]
        study = group_studies.get(group_index) or next(iter(candidates), "")
        for index in group:
            studies[index] = study
    return studies
