"""The controls for the reviewed case's study: its lesions, dominance and SYNTAX score."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import qt

from ..case.study_session import StudySession
from ..errors import CoronaryMGMError
from ..scene.tasks import Task
from ..study.lesions import StudyLesion
from ..study.study import Study
from ..study.syntax import FEATURES
from ..writing.formatting import (
    describe_stenosis,
    describe_study,
    format_study_cells,
    format_study_lesion_cells,
)
from .host import Host
from .review import ReviewControls
from .tables import block_signals, fill_table, select_row

_DOMINANCE_CHOICES = None, "right", "left", "balanced"


def _parse_segments(text: str) -> list[str]:
    return [name.strip() for name in re.split("[,;]", text) if name.strip()]


def _describe_points(study: Study, lesion: StudyLesion) -> str:
    if not (entry := study.syntax.find_entry(lesion.number)):
        reason = study.syntax.omissions.get(lesion.number, "it is not scored")
        return f"Lesion {lesion.number} adds no SYNTAX points: {reason}."
    numbers = " and ".join(map(str, entry.lesion.lesion_numbers))
    total = "depend on the dominance" if entry.points is None else f"{entry.points:g}"
    lines = (f"+{item.points:g}  {item.description} ({item.origin})" for item in entry.items)
    return "\n".join([f"SYNTAX points of lesion {numbers}: {total}", *lines])


class StudyControls:
    """Each decision is stored at once. Its control returns to the automatic value, not Undo."""

    def __init__(self, panel: Host, reviews: ReviewControls) -> None:
        self._panel, self._ui, self._reviews = panel, panel.ui, reviews
        self._study: Study | None = None
        self.feature_widgets = {name: self._add_feature_widget(name) for name in FEATURES}
        panel.connect_buttons(
            {
                "showObservation": self._show_observation,
                "selectObservation": partial(self._decide, self._select_observation),
                "split": partial(self._decide, self._split),
                "join": partial(self._decide, self._join),
                "grade": partial(self._decide, self._grade),
                "diffuse": partial(self._decide, self._set_diffuse_segments),
                "confirmSyntax": self._confirm_syntax,
                "studyPage": self._open_study_page,
            }
        )
        set_dominance = panel.wrap_slot(partial(self._decide, self._set_dominance))
        self._ui.dominanceBox.connect("activated(int)", set_dominance)
        self._ui.observationBox.connect("activated(int)", panel.wrap_slot(panel.update_controls))
        self._ui.studyLesionsTable.connect(
            "itemSelectionChanged()", panel.wrap_slot(self._show_lesion)
        )

    def _add_feature_widget(self, name: str) -> Any:
        feature = FEATURES[name]
        slot = self._panel.wrap_slot(partial(self._decide, partial(self._set_feature, name)))
        if isinstance(feature.default, bool):
            widget = qt.QCheckBox(feature.title)
            widget.connect("clicked(bool)", slot)
        else:
            widget = qt.QComboBox()
            for value in feature.points:
                widget.addItem(f"{feature.title}: {value or 'none'}")
            widget.connect("activated(int)", slot)
        self._ui.featuresWidget.layout().addWidget(widget)
        return widget

    @property
    def _selected_lesions(self) -> list[StudyLesion]:
        rows = sorted({item.row() for item in self._ui.studyLesionsTable.selectedItems()})
        return [self._study.lesions[row] for row in rows] if self._study else []

    @property
    def _selected_lesion(self) -> StudyLesion | None:
        lesions = self._selected_lesions
        return lesions[0] if len(lesions) == 1 else None

    def update(self) -> None:
        ui, review = self._ui, self._reviews.review
        study = review.study if review else None
        ui.studySection.visible, ui.studySection.enabled = bool(study), not self._panel.busy
        if study is not self._study:
            self._show_study(study)
        lesion = self._selected_lesion
        for widget in (ui.observationBox, ui.showObservationButton, ui.selectObservationButton):
            widget.enabled = bool(lesion)
        for widget in (ui.visualSpin, ui.lesionSegmentsEdit, ui.gradeButton):
            widget.enabled = bool(lesion)
        ui.splitButton.enabled = bool(lesion and len(lesion.observations) > 1)
        ui.joinButton.enabled = len(self._selected_lesions) == 2
        observation = lesion and lesion.observations[ui.observationBox.currentIndex]
        ui.selectObservationButton.checked = bool(lesion and lesion.selected is observation)

    def _show_study(self, study: Study | None) -> None:
        """The selection follows its lesion, whose number may change."""
        ui, previous = self._ui, self._selected_lesions[:1]
        self._study, lesions = study, study.lesions if study else []
        colours = [lesion.segment.colour for lesion in lesions]
        fill_table(ui.studyLesionsTable, [*map(format_study_lesion_cells, lesions)], colours)
        for row, lesion in enumerate(lesions):
            if previous and previous[0].primary.title in (x.title for x in lesion.observations):
                select_row(ui.studyLesionsTable, row)
        if study:
            ui.studyLabel.text = describe_study(study)
            ui.dominanceBox.currentIndex = _DOMINANCE_CHOICES.index(study.decisions.dominance)
            ui.dominanceText.text = (
                f"Dominance is {study.dominance.value}: {study.dominance.reason}."
            )
            ui.dominanceText.toolTip = "\n".join(study.dominance.evidence)
            ui.diffuseEdit.text = ", ".join(study.decisions.diffuse_segments)
            segments = (x for x in study.segments.values() if x.views or x.lesions)
            fill_table(ui.studyTable, [*map(format_study_cells, segments)])
        self._show_lesion()

    def _show_lesion(self) -> None:
        ui, study, lesion = self._ui, self._study, self._selected_lesion
        with block_signals(ui.observationBox):
            ui.observationBox.clear()
            for observation in lesion.observations if lesion else ():
                percent = describe_stenosis(observation.row.percent_diameter)
                ui.observationBox.addItem(f"{observation.title}: {percent}")
            if lesion:
                ui.observationBox.currentIndex = lesion.observations.index(lesion.primary)
        is_graded = lesion and lesion.visual_percent is not None
        ui.visualSpin.value = lesion.visual_percent if lesion and is_graded else -1
        ui.lesionSegmentsEdit.text = ", ".join(
            lesion.segments if lesion and lesion.has_user_segments else ()
        )
        hint = "Choose a lesion to check its SYNTAX points."
        ui.syntaxText.text = _describe_points(study, lesion) if study and lesion else hint
        entry = study.syntax.find_entry(lesion.number) if study and lesion else None
        for name, widget in self.feature_widgets.items():
            widget.visible = bool(entry and entry.lesion.is_applicable(name))
            value = entry.lesion.get_value(name) if entry else FEATURES[name].default
            if isinstance(value, bool):
                widget.checked = value
            else:
                widget.currentIndex = list(FEATURES[name].points).index(value)

    def _decide(self, decide: Callable[[StudySession], None]) -> Task[None]:
        """Store a decision, and update the tables. After a refusal, the controls are reset."""
        review = self._reviews.require_review()
        try:
            decide(review.study_session)
        except CoronaryMGMError:
            self._show_study(review.study)
            raise
        yield from review.save_case()
        self._panel.set_status("Your decision is saved.")

    def _require_lesion(self) -> StudyLesion:
        if not self._selected_lesion:
            raise CoronaryMGMError("choose one of the study's lesions")
        return self._selected_lesion

    def _show_observation(self) -> Task[None]:
        observation = self._require_lesion().observations[self._ui.observationBox.currentIndex]
        return self._reviews.show_observation(observation)

    def _set_dominance(self, session: StudySession) -> None:
        session.set_dominance(_DOMINANCE_CHOICES[self._ui.dominanceBox.currentIndex])

    def _select_observation(self, session: StudySession) -> None:
        is_selected, index = (
            self._ui.selectObservationButton.checked,
            self._ui.observationBox.currentIndex,
        )
        session.select_observation(self._require_lesion().number, index if is_selected else None)

    def _split(self, session: StudySession) -> None:
        session.split_lesion(self._require_lesion().number, self._ui.observationBox.currentIndex)

    def _join(self, session: StudySession) -> None:
        first, second = self._selected_lesions
        session.join_lesions(first.number, second.number)

    def _grade(self, session: StudySession) -> None:
        """A lesion's number depends on its position, which neither value changes."""
        lesion, percent = self._require_lesion(), self._ui.visualSpin.value
        names = _parse_segments(self._ui.lesionSegmentsEdit.text)
        session.set_lesion_segments(lesion.number, names or None)
        session.set_visual_percent(lesion.number, None if percent < 0 else percent)

    def _set_feature(self, name: str, session: StudySession) -> None:
        widget, feature = self.feature_widgets[name], FEATURES[name]
        index = widget.checked if isinstance(feature.default, bool) else widget.currentIndex
        session.set_syntax_feature(self._require_lesion().number, name, list(feature.points)[index])

    def _set_diffuse_segments(self, session: StudySession) -> None:
        session.set_diffuse_segments(_parse_segments(self._ui.diffuseEdit.text))

    def _confirm_syntax(self) -> Task[None]:
        yield from self._decide(StudySession.confirm_syntax)
        if study := self._reviews.require_review().study:
            self._panel.set_status(f"{study.title}: the SYNTAX score is confirmed.")

    def _open_study_page(self) -> Task[None]:
        review = self._reviews.require_review()
        yield from review.save_case()
        stem = f"study_{review.current.study}" if review.current.study else "index"
        path = next(path for path in review.store.update_tables() if path.name.startswith(stem))
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
