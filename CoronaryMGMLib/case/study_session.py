"""A reader's work on one study of a result directory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..errors import CoronaryMGMError
from ..results.log import LogEntry, get_default_reader, get_timestamp
from ..study import edits
from ..study.decisions import StudyDecisions
from ..study.lesions import LesionObservation, StudyLesion, find_observation
from ..study.study import Study
from ..study.syntax import FeatureValue

if TYPE_CHECKING:
    from ..storage.result_store import ResultStore


class StudySession:
    """Stores and logs each decision at once. None restores an automatic value.

    `study` is a snapshot of the study that holds the case `case_name`, or None if that case is
    excluded. Lesion numbers and observation indices refer to it, whatever others have stored since.
    """

    def __init__(self, store: ResultStore, case_name: str, reader: str | None = None) -> None:
        self._store, self._case_name = store, case_name
        self.reader = reader or get_default_reader()
        self.study = self._read_study()

    def refresh(self) -> None:
        self.study = self._read_study()

    def set_dominance(self, dominance: str | None) -> None:
        self._apply("SetDominance", edits.set_dominance, [], dominance=dominance)

    def join_lesions(self, number: int, other_number: int) -> None:
        self._apply("JoinLesions", edits.join_lesions, [number, other_number])

    def split_lesion(self, number: int, observation_index: int) -> None:
        observation = self._get_observation(number, observation_index)
        self._apply("SplitLesion", edits.split_lesion, [number], observation=observation)

    def select_observation(self, number: int, observation_index: int | None) -> None:
        """Choose the view that counts."""
        index = observation_index
        observation = None if index is None else self._get_observation(number, index)
        self._apply(
            "SelectObservation", edits.select_observation, [number], observation=observation
        )

    def set_lesion_segments(self, number: int, names: Sequence[str] | None) -> None:
        self._apply("SetLesionSegments", edits.set_lesion_segments, [number], names=names)

    def set_visual_percent(self, number: int, percent: int | None) -> None:
        self._apply("SetVisualPercent", edits.set_visual_percent, [number], percent=percent)

    def set_syntax_feature(self, number: int, name: str, value: FeatureValue | None) -> None:
        self._apply("SetSyntaxFeature", edits.set_syntax_feature, [number], name=name, value=value)

    def set_diffuse_segments(self, names: Sequence[str]) -> None:
        self._apply("SetDiffuseSegments", edits.set_diffuse_segments, [], names=names)

    def confirm_syntax(self) -> None:
        """Confirm the score sheet of `study`. Raise if the stored one has changed since."""
        sheet = self._require_study().syntax

        def confirm(study: Study, score: float | None) -> StudyDecisions:
            return edits.confirm_syntax(study, sheet.signature, self.reader, get_timestamp())

        self._apply("ConfirmSyntax", confirm, [], score=sheet.score.total)

    def _read_study(self) -> Study | None:
        return self._store.read_study(self._case_name)

    def _require_study(self) -> Study:
        if not self.study:
            raise CoronaryMGMError(f"case {self._case_name} is excluded, so it is in no study")
        return self.study

    def _get_observation(self, number: int, index: int) -> LesionObservation:
        observations = self._require_study().get_lesion(number).observations
        if index not in range(len(observations)):
            raise CoronaryMGMError(
                f"observation_index is {index!r}; lesion {number} has {len(observations)} of them"
            )
        return observations[index]

    def _apply(
        self, action: str, edit: Callable[..., StudyDecisions], numbers: list[int], **values: Any
    ) -> None:
        """Call `edit` on the stored study, with its counterparts of the lesions `numbers`."""
        displayed = [self._require_study().get_lesion(number) for number in numbers]
        details = {"lesions": [[x.title for x in lesion.observations] for lesion in displayed]}
        details = (details if displayed else {}) | values
        observation = values.get("observation")
        with self._store.lock():
            self.refresh()
            study = self._require_study()
            lesions = [_locate(study, observation or lesion.primary)[0] for lesion in displayed]
            if observation:
                values["observation"] = _locate(study, observation)[1]
                details["observation"] = observation.title
            edited = replace(study, decisions=edit(study, *lesions, **values))
            if edited.decisions != study.decisions:
                entry = LogEntry.create(self.reader, action, study=study.key, details=details)
                self._store.write_study_decisions(edited, entry)
        self.study = edited


def _locate(study: Study, observation: LesionObservation) -> tuple[StudyLesion, LesionObservation]:
    """Return the counterpart of `observation` in a later state of its `study`, with its lesion."""
    lesions = {x: lesion for lesion in study.lesions for x in lesion.observations}
    if not (counterpart := find_observation(lesions, observation.key)):
        raise CoronaryMGMError(f"lesion {observation.title} is no longer in the study")
    return lesions[counterpart], counterpart
