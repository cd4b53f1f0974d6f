"""`CaseSession`: the only owner of one case's corrections, undo history and result."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import CoronaryMGMError, CorrectionsChangedError, NoTreeError
from ..imaging.cine import Cine
from ..results.case_result import CaseOptions, CaseRequest, CaseResult
from ..results.corrections import CaseCorrections, Corrections
from ..results.labelling import Labelling
from ..results.lesions import Lesion, Point
from ..results.log import LogEntry, get_default_reader
from .edits import AddFrame, Edit, EditContext, SetKeyFrame
from .jobs import LabelJob, Progress, compute_case_result, ignore_progress
from .lesion_edits import LesionEdit

if TYPE_CHECKING:
    from ..storage.case_store import CaseStore

_MAX_UNDO_STEPS = 100
_MAX_CACHED_RESULTS = 8


@dataclass(frozen=True)
class Baseline:
    """The last synchronisation with one store.

    `corrections` is what the store held, the base of the next three-way merge. `log_count` is the
    number of the session's log entries that were appended to it.
    """

    corrections: CaseCorrections = field(default_factory=CaseCorrections)
    log_count: int = 0


@dataclass(frozen=True)
class SessionState:
    """The part of a session that a scene saves. `baselines` is keyed by `CaseStore.id`."""

    corrections: CaseCorrections = field(default_factory=CaseCorrections)
    options: CaseOptions = field(default_factory=CaseOptions)
    result: CaseResult | None = None
    log: tuple[LogEntry, ...] = ()
    baselines: Mapping[str, Baseline] = field(default_factory=dict)

    @cached_property
    def request(self) -> CaseRequest:
        return CaseRequest(self.corrections, self.options)


@dataclass(frozen=True)
class _Step:
    """One undo step, with the log entries of its edits."""

    before: CaseCorrections
    after: CaseCorrections
    entries: tuple[LogEntry, ...]


class CaseSession:
    """Applies edits to a case, computes its result from the pixels, and saves both.

    Properties and `get_` methods have no side effects.
    """

    def __init__(
        self, cine: Cine, state: SessionState | None = None, reader: str | None = None
    ) -> None:
        self.cine, self._reader, self._state = cine, reader, state or SessionState()
        self._undo_steps: deque[_Step] = deque(maxlen=_MAX_UNDO_STEPS)
        self._redo_steps: list[_Step] = []
        self._cached_results: deque[CaseResult] = deque(maxlen=_MAX_CACHED_RESULTS)

    @staticmethod
    def open(cine: Cine, store: CaseStore, reader: str | None = None) -> CaseSession:
        """Return a session with the corrections, options and result that `store` holds."""
        corrections = store.read_corrections()
        options, result = store.read_result(corrections)
        state = SessionState(corrections, options, result, (), {store.id: Baseline(corrections)})
        return CaseSession(cine, state, reader)

    @property
    def reader(self) -> str:
        return self._reader or get_default_reader()

    @reader.setter
    def reader(self, name: str | None) -> None:
        self._reader = name

    @property
    def state(self) -> SessionState:
        return self._state

    @property
    def corrections(self) -> CaseCorrections:
        return self._state.corrections

    @property
    def options(self) -> CaseOptions:
        return self._state.options

    @property
    def request(self) -> CaseRequest:
        return self._state.request

    @property
    def result(self) -> CaseResult | None:
        """The last computed result, which may be outdated."""
        return self._state.result

    @property
    def is_outdated(self) -> bool:
        """Whether there is no result for the current corrections and options."""
        return not self.result or self.result.request_id != self.request.id

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_steps)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_steps)

    def get_labelling(self, frame: int) -> Labelling | None:
        return self._labellings.get(frame)

    def get_lesion(self, frame: int, number: int) -> Lesion:
        if not (labelling := self.get_labelling(frame)):
            raise CoronaryMGMError(f"frame {frame} is not labelled")
        return labelling.get_lesion(number)

    def get_frame_corrections(self, frame: int) -> Corrections:
        """Return the corrections that apply to `frame`, including the names in a given mask."""
        corrections = self.request.frame_corrections.get(frame)
        return corrections or Corrections.create_empty(self.cine.read_frame(frame).pixels.shape)

    def set_options(self, options: CaseOptions) -> None:
        self._update(options=options)

    def apply_edit(self, *edits: Edit) -> Point | None:
        """Apply `edits` as one undo step. If one is invalid, raise and change nothing.

        Each edit refers to its frame as last computed; an unlabelled frame is labelled first.
        Return the key of the last edit's lesion annotation, or None if it has none.
        """
        corrections, options, key = self.corrections, self.options, None
        get_labelling, entries = cache(self._get_or_compute_labelling), []
        for edit in edits:
            context = EditContext(self.cine, corrections, self._labellings, get_labelling)
            corrections = edit.apply(context)
            key = edit.create_annotation(context)[0] if isinstance(edit, LesionEdit) else None
            if isinstance(edit, SetKeyFrame):
                options = replace(options, frame=None)
            if edit.is_undoable and _has_changed(context.corrections, corrections):
                frame, details = getattr(edit, "frame", None), edit.get_log_details(context)
                entries.append(
                    LogEntry.create(self.reader, type(edit).__name__, frame=frame, details=details)
                )
        if entries:
            self._undo_steps.append(_Step(self.corrections, corrections, tuple(entries)))
            self._redo_steps.clear()
        self._update(corrections=corrections, options=options, log=(*self._state.log, *entries))
        return key

    def undo(self) -> None:
        """Revert this session's last edit. Changes merged from other sessions are kept."""
        if not self._undo_steps:
            raise CoronaryMGMError("there is nothing to undo")
        self._redo_steps.append(step := self._undo_steps.pop())
        self._replay("Undo", step, step.after, step.before)

    def redo(self) -> None:
        if not self._redo_steps:
            raise CoronaryMGMError("there is nothing to redo")
        self._undo_steps.append(step := self._redo_steps.pop())
        self._replay("Redo", step, step.before, step.after)

    def compute_result(self, progress: Progress = ignore_progress) -> CaseResult:
        """Label the case from its pixels, corrections and options, in this process."""
        self.set_result(result := compute_case_result(self.cine, self.request, progress))
        return result

    def create_job(self) -> LabelJob:
        """Return the work of `compute_result` as a value. Pass its output to `set_result`."""
        return LabelJob.from_cine(self.cine, self.request)

    def set_result(self, result: CaseResult) -> bool:
        """Adopt `result`. Return False, and change nothing, if it is for an earlier request."""
        if result.request_id != self.request.id:
            return False
        if self.result:
            self._cached_results.appendleft(self.result)
        self._update(result=result)
        return True

    def merge_from(self, store: CaseStore) -> None:
        """Merge the corrections that others have stored. This session's changes win conflicts."""
        baseline, stored = self._get_baseline(store), store.read_corrections()
        merged = self.corrections.merge_onto(stored, baseline.corrections)
        self._synchronise(store, merged, replace(baseline, corrections=stored))

    def save_corrections(self, store: CaseStore) -> None:
        """Merge with the stored corrections, store the outcome, and append to the store's log."""
        baseline, log = self._get_baseline(store), self._state.log
        merged = store.merge_corrections(
            self.corrections, baseline.corrections, log[baseline.log_count :]
        )
        self._synchronise(store, merged, Baseline(merged, len(log)))

    def save(self, store: CaseStore) -> list[Path]:
        """Store the corrections, then an up-to-date result. Return the paths of the case's files.

        The corrections stay stored even if computing or writing the result fails.
        """
        while True:
            self.save_corrections(store)
            result = self.result if self.result and not self.is_outdated else self.compute_result()
            with suppress(CorrectionsChangedError):
                return store.write_result(self.cine, self.request, result)

    @property
    def _labellings(self) -> Mapping[int, Labelling]:
        return self.result.labellings if self.result else {}

    def _update(self, **changes: Any) -> None:
        self._state = replace(self._state, **changes)

    def _get_baseline(self, store: CaseStore) -> Baseline:
        """Deleting a store's corrections file does not delete this session's corrections."""
        baseline = self._state.baselines.get(store.id)
        return baseline if baseline and store.has_corrections else Baseline()

    def _synchronise(
        self, store: CaseStore, corrections: CaseCorrections, baseline: Baseline
    ) -> None:
        self._update(
            corrections=corrections, baselines={**self._state.baselines, store.id: baseline}
        )

    def _get_or_compute_labelling(self, frame: int) -> Labelling:
        if labelling := self.get_labelling(frame):
            return labelling
        context = EditContext(
            self.cine, self.corrections, self._labellings, self._get_or_compute_labelling
        )
        request = CaseRequest(AddFrame(frame).apply(context), self.options)
        if labelling := compute_case_result(self.cine, request).labellings.get(frame):
            return labelling
        raise NoTreeError(f"no coronary tree found in frame {frame}")

    def _replay(
        self, action: str, step: _Step, start: CaseCorrections, end: CaseCorrections
    ) -> None:
        """Change the corrections from `start` to `end`, except for values changed since `start`."""
        entries = (
            LogEntry.create(
                self.reader,
                action,
                frame=entry.frame,
                details={"edit": entry.action, **entry.details},
            )
            for entry in step.entries
        )
        self._update(
            corrections=self.corrections.merge_onto(end, start), log=(*self._state.log, *entries)
        )
        for result in list(self._cached_results):
            if self.is_outdated:
                self.set_result(result)


def _has_changed(before: CaseCorrections, after: CaseCorrections) -> bool:
    return before.without_frame_selection != after.without_frame_selection
