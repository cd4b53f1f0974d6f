"""The readings of a result directory that `coronary-mgm agreement` can compare."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import CoronaryMGMError
from ..study.agreement import Reading
from ..study.study import group_studies
from .cases import normalize_case_name
from .result_store import AUTOMATIC, ResultStore

MAIN = "main"  # whoever has read the main store


def _read_automatic(store: ResultStore) -> Reading:
    """Leave out a study if one of its cases has no stored automatic result."""
    cases = store.list_automatic_cases()
    names = {case.name for case in cases}
    incomplete = {case.study for case in store.list_cases() if case.name not in names} - {""}
    studies = [study for study in group_studies(cases) if study.id not in incomplete]
    return Reading(AUTOMATIC, cases, studies, store.read_labelling)


def _read_reader(store: ResultStore, name: str) -> Reading:
    """A case is read if it is reviewed or corrected, or if its study's score is confirmed."""
    cases, studies = [], []
    for study in store.list_studies():
        is_confirmed = study.syntax_status == "confirmed"
        read_cases = [x for x in study.cases if is_confirmed or x.reviewed or not x.key.automatic]
        cases += read_cases
        if len(read_cases) == len(study.cases):
            studies.append(study)
    return Reading(name, cases, studies, store.read_labelling)


def read_readings(store: ResultStore, names: Sequence[str] | None = None) -> list[Reading]:
    """Return the readings of two `names`.

    The default is the main reading with the blind reader's, or else with the automatic result.
    """
    blind_readers = store.list_readers()
    main_readers = sorted({entry.reader for entry in store.read_log()})
    # None stands for the automatic result. A blind reader may also have worked in the main store.
    stores: dict[str, ResultStore | None] = dict.fromkeys([MAIN, *main_readers], store)
    stores |= {name: store.get_reader_store(name) for name in blind_readers} | {AUTOMATIC: None}
    choices = ", ".join(stores)
    if not names and len(blind_readers) > 1:
        raise CoronaryMGMError(f"give --readers two of: {choices}")
    by_normalized_name = {normalize_case_name(name): name for name in stores}
    selected = []
    for name in names or (MAIN, *(blind_readers or [AUTOMATIC])):
        if normalize_case_name(name) not in by_normalized_name:
            raise CoronaryMGMError(
                f"{store.path} has no reader {name!r}; expected one of: {choices}"
            )
        selected.append(by_normalized_name[normalize_case_name(name)])
    if stores[selected[0]] is stores[selected[1]]:
        raise CoronaryMGMError(
            f"{' and '.join(selected)} share one reading; a second reader must read blind"
        )
    return [
        _read_reader(reader_store, name)
        if (reader_store := stores[name])
        else _read_automatic(store)
        for name in selected
    ]
