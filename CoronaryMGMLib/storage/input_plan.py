"""The case and the study of every input of a command, decided before any is labelled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from ..errors import CoronaryMGMError, DecodingError, format_error
from ..imaging.cine import Cine
from ..reading.sources import OpenedSource, Source
from ..reading.subjects import SubjectRow
from ..results.worklist import ReviewStatus
from .cases import CaseId, CaseResolver, normalize_case_name
from .inputs import Input, compute_content_hash, get_requested_name, identify_input
from .result_store import AUTOMATIC, ResultStore
from .review_status import read_review_status
from .split_cines import merge_fragments
from .study_assignment import StudyMember, assign_studies
from .subject_assignment import assign_subject_studies


@dataclass(frozen=True)
class PlannedInput:
    """`case` is None if `source` cannot be read, and `error` then gives the cause.

    `is_duplicate` means that another input of the command is labelled as that case. `twin` names
    another case that has the same pixels.
    """

    source: Source
    content_hash: str = ""
    case: CaseId | None = None
    error: CoronaryMGMError | None = None
    has_spacing: bool = False
    is_duplicate: bool = False
    twin: str = ""

    @property
    def requested_case(self) -> CaseId:
        """The case under the file's stem."""
        assert self.case
        return replace(self.case, name=get_requested_name(self.source.path))

    def open(self) -> Input:
        if self.error:
            raise self.error
        assert self.case
        opened = OpenedSource(self.source)
        if compute_content_hash(opened) != self.content_hash:
            raise CoronaryMGMError("the file changed while the command ran; run it again")
        return Input(opened, self.content_hash, self.case)


def _inspect_source(source: Source, directory: Path, remember: bool) -> PlannedInput:
    try:
        opened = identify_input(source, ResultStore(directory), remember)
        has_spacing = opened.cine.read_first_intact_frame().spacing is not None
        return PlannedInput(source, opened.file_hash, opened.case, has_spacing=has_spacing)
    except CoronaryMGMError as error:
        failed = PlannedInput(source, error=error)
    except Exception as error:  # whatever one input does, the others are planned
        failed = PlannedInput(source, error=DecodingError("the file", format_error(error)))
    with suppress(CoronaryMGMError, OSError):
        return replace(failed, content_hash=compute_content_hash(OpenedSource(source)))
    return failed


def _resolve_case(
    planned: PlannedInput, resolver: CaseResolver, store: ResultStore | None, taken: set[str]
) -> PlannedInput:
    """With a `store`, a new case also inherits the review of the cases that it repeats."""
    if not planned.case:
        return planned
    open_source = cache(partial(OpenedSource, planned.source))

    def open_cine() -> Cine:
        return open_source().cine

    previous = resolver.list_with_pixels(planned.case.pixels)
    case = resolver.resolve(planned.case, planned.source.identifiers, open_cine, taken)
    if store and not previous and len(planned.source.files) > 1:
        merge_fragments(store, resolver, case, planned.source, open_cine)
    if not previous or any(other.name == case.name for other in previous):
        return replace(planned, case=case)
    if store and any(read_review_status(store.path, other.name).excluded for other in previous):
        store.write_review_status(case.name, ReviewStatus(excluded=True), AUTOMATIC)
    return replace(planned, case=case, twin=previous[0].name)


def _resolve_cases(
    plan: list[PlannedInput], resolver: CaseResolver, store: ResultStore | None, by_directory: bool
) -> Iterator[PlannedInput]:
    """Resolve `plan` in order.

    An input with no study does not take the case of another stem that the command also gives, nor
    one whose header it would replace.
    """
    owners: dict[str, dict[str, str]] = defaultdict(dict)  # by pixels and case name: the stem
    requests = [
        planned.case if planned.case and not (by_directory or planned.case.study) else None
        for planned in plan
    ]
    pixels_with_header = {x.case.pixels for x in plan if x.case and x.case.study}
    for case in filter(None, requests):
        if case.pixels not in pixels_with_header:
            for stored in resolver.list_with_pixels(case.pixels):
                if stored.has_header:
                    owners[case.pixels].setdefault(stored.name, normalize_case_name(stored.name))
        stem = normalize_case_name(case.name)
        owners[case.pixels] |= {case.name: stem, case.long_name: stem}
    for planned, request in zip(plan, requests, strict=True):
        names, stem = (
            (owners[request.pixels], normalize_case_name(request.name)) if request else ({}, "")
        )
        taken = {name for name, owner in names.items() if owner != stem}
        yield (resolved := _resolve_case(planned, resolver, store, taken))
        if resolved.case:
            names[resolved.case.name] = stem


def _mark_duplicates(plan: list[PlannedInput]) -> list[PlannedInput]:
    """Of the inputs of one case, keep the one with the fullest header, whatever their order."""
    indices_by_name = defaultdict(list)
    for index, planned in enumerate(plan):
        if planned.case:
            indices_by_name[normalize_case_name(planned.case.name)].append(index)

    def rank(index: int) -> tuple:
        planned = plan[index]
        assert planned.case
        has_name = planned.requested_case.name == planned.case.name
        return bool(planned.source.study), planned.has_spacing, has_name, planned.content_hash

    marked = list(plan)
    for indices in indices_by_name.values():
        selected = max(indices, key=rank)
        for index in indices:
            # The last resolution has the header of every input.
            case = plan[indices[-1]].case
            marked[index] = replace(plan[index], case=case, is_duplicate=index != selected)
    return marked


def _assign_studies(
    plan: list[PlannedInput], resolver: CaseResolver, by_directory: bool
) -> list[PlannedInput]:
    members = [
        StudyMember(
            planned.source, planned.case.name, planned.case.pixels, planned.case.header_study
        )
        if planned.case
        else StudyMember(planned.source, "", planned.content_hash, planned.source.study)
        for planned in plan
    ]
    studies = assign_studies(members, resolver.stored.values(), by_directory)
    case_studies = {
        x.case: study for x, study in zip(plan, studies, strict=True) if not x.is_duplicate
    }
    return [
        replace(
            planned,
            source=replace(planned.source, study=study),
            case=planned.case and replace(planned.case, study=case_studies[planned.case]),
        )
        for planned, study in zip(plan, studies, strict=True)
    ]


def _assign_subjects(
    plan: list[PlannedInput], resolver: CaseResolver, rows: Mapping[Source, SubjectRow]
) -> list[PlannedInput]:
    """A case that `rows` omits keeps its stored subject and visit."""
    case_rows: dict[str, SubjectRow] = {}
    for planned in plan:
        if planned.case and (row := rows.get(planned.source)):
            first = case_rows.setdefault(planned.case.name, row)
            if (first.subject, first.visit) != (row.subject, row.visit):
                raise CoronaryMGMError(
                    f"lines {first.line} and {row.line} of the subject table give different "
                    f"subjects or visits to copies of one case, such as {planned.source.path}"
                )
    cases = []
    for planned in plan:
        case = planned.case or CaseId("", "", planned.source.study)
        row = case_rows.get(case.name) or rows.get(planned.source)
        cases.append(replace(case, subject=row.subject, visit=row.visit) if row else case)
    return [
        replace(
            planned, source=replace(planned.source, study=case.study), case=planned.case and case
        )
        if case.subject
        else planned
        for planned, case in zip(
            plan, assign_subject_studies(cases, resolver.stored.values()), strict=True
        )
    ]


def plan_inputs(
    sources: Sequence[Source],
    store: ResultStore,
    by_directory: bool = False,
    map_function: Callable[..., Iterable[PlannedInput]] = map,
    *,
    subject_rows: Mapping[Source, SubjectRow] | None = None,
    dry_run: bool = False,
) -> list[PlannedInput]:
    """Return each source's case, and register it in `store` unless `dry_run`.

    With `by_directory`, the inputs of one directory and patient are one study. So are those to
    which `subject_rows` gives one subject and visit.
    """
    inspect = partial(_inspect_source, directory=store.path, remember=not dry_run)
    plan = list(map_function(inspect, sources))

    def resolve_all() -> list[PlannedInput]:
        resolver = store.names.create_resolver()
        resolved = list(_resolve_cases(plan, resolver, None if dry_run else store, by_directory))
        assigned = _assign_studies(_mark_duplicates(resolved), resolver, by_directory)
        rows = {
            planned.source: row
            for source, planned in zip(sources, assigned, strict=True)
            if (row := (subject_rows or {}).get(source))
        }
        return _assign_subjects(assigned, resolver, rows)

    if dry_run:
        return resolve_all()
    with store.lock():
        for planned in (plan := resolve_all()):
            if planned.case:
                store.names.register(planned.case)
    return plan
