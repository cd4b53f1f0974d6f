"""The controls that label a directory, and review its results."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..errors import CoronaryMGMError
from ..results.log import get_default_reader
from ..results.worklist import CaseSummary
from ..scene import display, tasks
from ..scene.result import Result
from ..scene.review import Review
from ..scene.tasks import Task
from ..study.lesions import LesionObservation
from ..writing.formatting import describe_doubt
from .host import Host
from .lesions import LesionControls
from .tables import fill_table, get_selected_row, select_row

_VERDICT_PROMPT = "press Accept (Y) or Reject (X)."


def _format_case_cells(case: CaseSummary) -> tuple[str, ...]:
    study = ", ".join(filter(None, (case.subject, case.visit))) or case.study[:7]
    confidence = "unknown" if case.confidence is None else f"{min(case.confidence, 0.99):.0%}"
    undecided_count = sum(row.verdict == "candidate" for _, row in case.lesions)
    return case.name, study, confidence, str(undecided_count or ""), case.state


def _describe_progress(review: Review) -> str:
    reader = f"Reader: {review.reader}" + (", blind." if review.is_blind else ".")
    if not (study := review.study):
        return f"{review.current.name} is excluded from its study. {reader}"
    reviewed_count = sum(case.reviewed for case in study.cases)
    return (
        f"{study.title}. Reviewed runs: {reviewed_count} of {len(study.cases)}. "
        f"Undecided candidates: {len(review.undecided)}. {reader}"
    )


class ReviewControls:
    def __init__(self, panel: Host, lesions: LesionControls) -> None:
        self._panel, self._ui, self._lesions = panel, panel.ui, lesions
        self.review: Review | None = None
        self._listed_rows: list[tuple[str, ...]] = []
        panel.connect_buttons(
            {
                "batch": self._label_directory,
                "review": self._start,
                "next": partial(self._open_adjacent_case, 1),
                "previous": partial(self._open_adjacent_case, -1),
                "nextCandidate": self._show_next_candidate,
                "accept": self._approve_and_advance,
                "closeReview": self._close,
            }
        )
        self._ui.worklist.connect(
            "itemSelectionChanged()", panel.wrap_slot(self._open_selected_row)
        )
        self._ui.reviewedCheck.connect("clicked(bool)", panel.wrap_slot(self._store_reviewed))
        self._ui.excludedCheck.connect("clicked(bool)", panel.wrap_slot(self._store_excluded))
        self._ui.readerEdit.placeholderText = get_default_reader()
        self._ui.readerEdit.connect("textChanged(QString)", panel.wrap_slot(self._set_reader))

    def update(self) -> None:
        ui, review, is_idle = self._ui, self.review, not self._panel.busy
        ui.batchButton.enabled = ui.reviewButton.enabled = ui.reviewSection.enabled = is_idle
        ui.reviewSection.visible = bool(review)
        ui.readerEdit.enabled = ui.blindCheck.enabled = not review
        if (
            rows := [*map(_format_case_cells, review.cases if review else ())]
        ) != self._listed_rows:
            self._listed_rows = rows
            fill_table(ui.worklist, rows)
        if review and review.index >= 0:
            select_row(ui.worklist, review.index)
            ui.reviewedCheck.checked = review.current.reviewed
            ui.excludedCheck.checked = review.current.excluded
            ui.patientText.text = _describe_progress(review)

    def save(self) -> Task[None]:
        if self.review:
            yield from self.review.save_case()

    def abandon(self) -> None:
        """End the review without waiting for a result, because the scene or the panel closes."""
        review, self.review = self.review, None
        if review:
            review.save_corrections()

    def _set_reader(self) -> None:
        self._panel.logic.setReader(self._ui.readerEdit.text)

    def _label_directory(self) -> Task[None]:
        panel, all_frames = self._panel, self._ui.batchFramesCheck.checked
        input_directory = panel.ask_directory("Folder of angiograms")
        if not (
            output_directory := input_directory and panel.ask_directory("Folder for the results")
        ):
            return
        outcome = yield from tasks.label_directory(
            input_directory,
            output_directory,
            all_frames,
            self._ui.subjectsPath.currentPath,
            panel.form.arguments,
        )
        failures, superseded_count = outcome["failures"], outcome["superseded"]
        messages = failures | dict.fromkeys(
            outcome["without_subject"], "the table gives no subject"
        )
        self._ui.batchLog.plainText = "\n".join(
            f"{path}: {text}" for path, text in messages.items()
        )
        sentences = (
            f"Labelled {outcome['labelled']} files into {output_directory};",
            f"{len(failures)} failed.",
            superseded_count
            and f"Replaced {superseded_count} results of another release or model.",
            outcome["passed_over"],
        )
        panel.set_status(" ".join(filter(None, sentences)))

    def require_review(self) -> Review:
        if not self.review:
            raise CoronaryMGMError("open a result folder first")
        return self.review

    def _start(self) -> Task[None]:
        panel = self._panel
        result_directory = panel.ask_directory("Folder of results")
        if input_directory := result_directory and panel.ask_directory(
            "Folder of their angiograms"
        ):
            yield from self._close()
            ui, arguments = self._ui, panel.form.device_arguments
            self.review = panel.logic.review(
                result_directory, input_directory, blind=ui.blindCheck.checked, **arguments
            )
            ui.batchSection.collapsed = ui.resultsSection.collapsed = True
            yield from self._show_case(self.review.open_case(0))

    def _show_case(self, open_case: Task[Result]) -> Task[None]:
        review = self.require_review()
        try:
            result = yield from open_case
        finally:
            self._ui.inputSelector.setCurrentNode(review.case and review.case.volume)
        if self._ui.studySection.collapsed:  # otherwise its controls would move away
            self._ui.measuresSection.collapsed = False
        position = f"{review.current.name}, {review.index + 1} of {len(review.cases)}."
        self._panel.set_status(f"{position} {describe_doubt(result.require_labelling())}")

    def _open_selected_row(self) -> Task[None]:
        review, row = self.require_review(), get_selected_row(self._ui.worklist)
        if row is not None and row != review.index:
            yield from self._show_case(review.open_case(row))

    def _open_adjacent_case(self, offset: int) -> Task[None]:
        return self._show_case(self.require_review().open_adjacent_case(offset))

    def show_observation(self, observation: LesionObservation) -> Task[None]:
        """Open the observation's case if need be, and zoom to its lesion."""
        review = self.require_review()
        if observation.case.name != review.current.name or not review.result:
            yield from self._show_case(review.open_case(observation.case.name))
        if case := review.case:
            self._ui.inputSelector.setCurrentNode(case.volume)
            display.show_frame(case.volume, observation.frame)
            self._panel.update_controls()
            self._lesions.select_lesion(observation.row.lesion)

    def _show_next_candidate(self) -> Task[None]:
        """Go on from the selected lesion, so that a candidate can be left for later."""
        review, selected = self.require_review(), self._lesions.selected_lesion
        yield from review.save_case()
        if not (candidates := review.undecided):
            self._lesions.show_whole_frame()
            self._panel.set_status("Every candidate of this study is decided.")
            return
        later = (
            candidate
            for candidate in candidates
            if candidate.case.name != review.current.name
            or not selected
            or candidate.row.lesion > selected.number
        )
        yield from self.show_observation(candidate := next(later, candidates[0]))
        self._panel.set_status(f"Candidate {candidate.title}: {_VERDICT_PROMPT}")

    def _approve(self) -> Task[bool]:
        """Mark the case as reviewed, or show its first undecided candidate and return False."""
        review = self.require_review()
        yield from review.save_case()
        if candidates := [x for x in review.undecided if x.case.name == review.current.name]:
            yield from self.show_observation(candidates[0])
            self._panel.set_status(
                f"Not yet marked as reviewed. Undecided candidates in this run: {len(candidates)}. "
                f"This one is {candidates[0].title}: {_VERDICT_PROMPT}"
            )
            return False
        yield from review.mark_case(reviewed=True)
        return True

    def _approve_and_advance(self) -> Task[None]:
        """After the last run of a study, stop once, so that its SYNTAX score is checked."""
        review = self.require_review()
        was_reviewed = review.current.reviewed
        if not (yield from self._approve()):
            return
        study, index = review.study, review.find_unreviewed_case()
        has_score = study and study.id and (len(study.cases) > 1 or study.lesions)
        is_complete = study and has_score and study.basis == "accepted" and not was_reviewed
        if study and is_complete and study.syntax_status != "confirmed":
            self._ui.measuresSection.collapsed, self._ui.studySection.collapsed = True, False
            self._lesions.show_whole_frame()
            reasons = "; ".join(study.syntax.score.reasons)
            warning = f" Its total score is unknown: {reasons}." if reasons else ""
            self._panel.set_status(
                f"{study.title} is reviewed.{warning} Check its lesions under Study and confirm "
                "the SYNTAX score, or press Reviewed, next again to go on."
            )
        elif index is None:
            self._panel.set_status("Every case is reviewed. All is saved.")
        else:
            self._ui.studySection.collapsed = True
            yield from self._show_case(review.open_case(index))

    def _store_reviewed(self) -> Task[Any]:
        if self._ui.reviewedCheck.checked:
            return self._approve()
        return self.require_review().mark_case(reviewed=False)

    def _store_excluded(self) -> Task[None]:
        return self.require_review().mark_case(excluded=self._ui.excludedCheck.checked)

    def _close(self) -> Task[None]:
        if self.review:
            yield from self.review.close_case()
        self.review = None
