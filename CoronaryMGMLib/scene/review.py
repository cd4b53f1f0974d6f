"""Reviewing a result directory, with one case in the scene at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..case.session import CaseSession
from ..case.study_session import StudySession
from ..errors import CoronaryMGMError
from ..results.log import get_default_reader
from ..results.worklist import CaseSummary, group_by_study
from ..study.lesions import LesionObservation
from ..study.study import Study
from . import display, volumes
from .case import SceneCase
from .nodes import is_in_scene
from .packages import FOR_FILES, ensure_packages
from .result import Result
from .tasks import Arguments, Task, run_task, save_case, update_result

if TYPE_CHECKING:
    from ..storage.case_store import CaseStore


class Review:
    """`cases` keep the order in which they were first listed. `index` is the current one's.

    The methods named `..._case` are tasks for the panel; their short namesakes block.
    """

    def __init__(
        self,
        result_directory: Path,
        input_paths: Sequence[Path],
        arguments: Arguments,
        reader: str | None = None,
        is_blind: bool = False,
    ) -> None:
        ensure_packages(FOR_FILES)
        from ..storage.input_finder import InputFinder
        from ..storage.result_store import ResultStore

        self.reader = reader or SceneCase.default_reader or get_default_reader()
        self.is_blind, self.index, self._arguments = is_blind, -1, arguments
        root = ResultStore(result_directory)
        self.store = root.get_reader_store(self.reader) if is_blind else root
        self._open_case: tuple[SceneCase, CaseStore] | None = None
        self._study_session: StudySession | None = None
        self._tabulated_state: object = None  # of the current case, when the tables were written
        studies = group_by_study(self.store.list_worklist())
        self.cases = [case for study in studies for case in study]
        if not self.cases:
            raise CoronaryMGMError(f"{result_directory} holds no results")
        self.store.open()
        self._input_finder = InputFinder(root, input_paths)

    @property
    def current(self) -> CaseSummary:
        if self.index < 0:
            raise CoronaryMGMError("no case is open")
        return self.cases[self.index]

    @property
    def case(self) -> SceneCase | None:
        """None if the current case could not be opened, or has been removed from the scene."""
        case = self._open_case[0] if self._open_case else None
        return case if case and is_in_scene(case.node) and case.volume else None

    @property
    def result(self) -> Result | None:
        """The current case's result for the whole cine, or else for its key frame."""
        if not (self.case and (case_result := self.case.session.result)):
            return None
        results = [Result(view) for view in self.case.views if view.exists]
        results.sort(key=lambda result: (not result.is_run, result.frame != case_result.key_frame))
        return results[0] if results else None

    @property
    def study_session(self) -> StudySession:
        """It stores decisions on the current case's study. `save` then updates the tables."""
        if not self._study_session:
            raise CoronaryMGMError("no case is open")
        return self._study_session

    @property
    def study(self) -> Study | None:
        """The current case's study as last saved. None if that case is excluded."""
        return self._study_session.study if self._study_session else None

    @property
    def undecided(self) -> list[LesionObservation]:
        """The study's candidates without a verdict, in worklist order from the current case."""
        names = [case.name for case in (*self.cases[self.index :], *self.cases[: self.index])]
        observations = self.study.undecided_observations if self.study else []
        observations = [x for x in observations if x.case.name in names]  # others came later
        return sorted(observations, key=lambda x: (names.index(x.case.name), x.row.lesion))

    def find_unreviewed_case(self) -> int | None:
        """Return the index of the next case to review, in the current study if it has one."""
        indices = [*range(self.index + 1, len(self.cases)), *range(self.index)]
        indices.sort(
            key=lambda index: (
                not self.current.study or self.cases[index].study != self.current.study
            )
        )
        return next(
            (i for i in indices if not (self.cases[i].reviewed or self.cases[i].excluded)), None
        )

    def save_corrections(self) -> None:
        """Store the corrections without a new result, when there is no time to compute one."""
        if self._open_case and (case := self.case) and case.views:
            with case.modify() as session:
                session.save_corrections(self._open_case[1])

    def save_case(self) -> Task[None]:
        """Write the current case if it has changed, and the directory's tables."""
        if self._open_case and (case := self.case) and case.views:
            yield from save_case(case, self._open_case[1], self._arguments)
        if self._study_session:
            self._reload_summary()
            if self._state != self._tabulated_state:
                self.store.update_tables()
                self._tabulated_state = self._state

    def mark_case(self, reviewed: bool | None = None, excluded: bool | None = None) -> Task[None]:
        """Save the current case, and set those parts of its review status that are given."""
        yield from self.save_case()
        if reviewed and not self.result:
            raise CoronaryMGMError("a case that is not displayed cannot be marked as reviewed")
        displayed_signature = self.current.signature
        self._reload_summary()
        status = self.current.review_status
        if reviewed is not None:
            status = replace(status, reviewed=displayed_signature if reviewed else "")
        if excluded is not None:
            status = replace(status, excluded=excluded)
        self.store.set_review_status(self.current.name, status, self.reader)
        self._reload_summary()
        self._tabulated_state = self._state

    def open_adjacent_case(self, offset: int) -> Task[Result]:
        if not 0 <= self.index + offset < len(self.cases):
            yield from self.save_case()
            raise CoronaryMGMError(
                f"this is the {'last' if offset > 0 else 'first'} case; it is saved"
            )
        return (yield from self.open_case(self.index + offset))

    def open_case(self, index_or_name: int | str) -> Task[Result]:
        """Save the current case, and replace it in the scene."""
        from ..storage.case_store import CaseStore

        names = [case.name for case in self.cases]
        if index_or_name not in (*names, *range(len(names))):
            raise CoronaryMGMError(f"there is no case {index_or_name!r} in {self.store.path}")
        yield from self.close_case()
        self.index = names.index(index_or_name) if isinstance(index_or_name, str) else index_or_name
        self._study_session = StudySession(self.store, self.current.name, self.reader)
        self.cases[self.index] = self.store.read_case(self.current.name)
        self._tabulated_state = self._state
        source = self._input_finder.find(self.current)
        store = CaseStore.from_input(self.store, source)
        session = CaseSession.open(source.cine, store, self.reader)
        volume, metadata = volumes.load_cine(source.cine, self.current.name, source.path)
        session.cine = volumes.create_cine(volume, metadata)
        case = SceneCase.create(volume, metadata, volumes.compute_fingerprint(volume))
        self._open_case = case, store
        case.start_review(session)
        if not session.result:  # a blind reader's case, for which no automatic result is stored
            yield from update_result(case, self._arguments)
            yield from self.save_case()
        for view in case.views:
            display.apply_style(Result(view))
        display.show_frame(volume, self.current.key_frame)
        if not (result := self.result):
            raise CoronaryMGMError(f"{self.store.path} holds no result of {self.current.name}")
        return result

    def close_case(self) -> Task[None]:
        """Save the current case, and remove it from the scene."""
        yield from self.save_case()
        if case := self.case:
            volume = case.volume
            case.remove()
            volumes.unload_cine(volume)
        self._open_case = None

    def _reload_summary(self) -> None:
        self.cases[self.index] = self.store.read_case(self.current.name)
        self.study_session.refresh()

    @property
    def _state(self) -> object:
        return self.current, self.study and self.study.decisions

    def save(self) -> None:
        run_task(self.save_case())

    def mark(self, reviewed: bool | None = None, excluded: bool | None = None) -> None:
        run_task(self.mark_case(reviewed, excluded))

    def next(self) -> Result:
        return run_task(self.open_adjacent_case(1))

    def previous(self) -> Result:
        return run_task(self.open_adjacent_case(-1))

    def open(self, case: int | str) -> Result:
        return run_task(self.open_case(case))

    def close(self) -> None:
        run_task(self.close_case())
