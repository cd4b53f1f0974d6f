"""A reader's decisions on a study. Each function returns the study's new `StudyDecisions`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..anatomy import BY_SYNTAX, find_segment
from ..errors import CoronaryMGMError
from .decisions import Confirmation, LesionDecision, StudyDecisions
from .dominance import DOMINANCES
from .lesions import LesionObservation, StudyLesion, sort_segments
from .study import Study
from .syntax import FeatureValue, check_feature_value


def _get_decision(lesion: StudyLesion) -> LesionDecision:
    """Return the lesion's decision, on all its observations.

    It keeps the keys of runs that are absent for now, such as an excluded one.
    """
    decision = lesion.decision or LesionDecision()
    keys = [observation.key for observation in lesion.observations]
    present = {key.pixels for key in keys}
    absent = [key for key in decision.observations if key.pixels not in present]
    return replace(decision, observations=(*keys, *absent))


def _replace_decisions(
    study: Study, lesions: Sequence[StudyLesion], *decisions: LesionDecision
) -> StudyDecisions:
    others = [x for x in study.decisions.lesions if all(x is not y.decision for y in lesions)]
    return replace(study.decisions, lesions=(*others, *decisions))


def _update_lesion(study: Study, lesion: StudyLesion, **changes: Any) -> StudyDecisions:
    return _replace_decisions(study, [lesion], replace(_get_decision(lesion), **changes))


def _parse_segments(names: Sequence[str]) -> tuple[str, ...]:
    numbers = set()
    for name in [names] if isinstance(names, str) else names:
        if not (segment := find_segment(str(name))) or not segment.syntax:
            raise CoronaryMGMError(f"segment is {name!r}; expected one of {', '.join(BY_SYNTAX)}")
        numbers.add(segment.syntax)
    return sort_segments(numbers)


def set_dominance(study: Study, dominance: str | None) -> StudyDecisions:
    if dominance not in (None, *DOMINANCES):
        raise CoronaryMGMError(f"dominance is {dominance!r}; expected None or one of {DOMINANCES}")
    return replace(study.decisions, dominance=dominance)


def join_lesions(study: Study, first: StudyLesion, second: StudyLesion) -> StudyDecisions:
    """Where the reader has set a value on both, that of `first` stays."""
    if first.number == second.number:
        raise CoronaryMGMError(f"lesion {first.number} cannot be joined with itself")
    if {first.segment.side, second.segment.side} == {"left", "right"}:
        raise CoronaryMGMError(f"lesions {first.number} and {second.number} are in different trees")
    a, b = _get_decision(first), _get_decision(second)
    joined = LesionDecision(
        a.observations + b.observations,
        a.primary or b.primary,
        a.segments or b.segments,
        b.visual_percent if a.visual_percent is None else a.visual_percent,
        {**b.features, **a.features},
    )
    return _replace_decisions(study, [first, second], joined)


def split_lesion(
    study: Study, lesion: StudyLesion, observation: LesionObservation
) -> StudyDecisions:
    """Make `observation` a lesion of its own. The reader's values stay with the rest."""
    if len(lesion.observations) < 2:
        raise CoronaryMGMError(f"lesion {lesion.number} has only one observation")
    decision = _get_decision(lesion)
    remainder = replace(
        decision,
        observations=tuple(key for key in decision.observations if key != observation.key),
        primary=None if lesion.selected is observation else decision.primary,
    )
    return _replace_decisions(study, [lesion], remainder, LesionDecision((observation.key,)))


def select_observation(
    study: Study, lesion: StudyLesion, observation: LesionObservation | None
) -> StudyDecisions:
    return _update_lesion(study, lesion, primary=observation.key if observation else None)


def set_lesion_segments(
    study: Study, lesion: StudyLesion, names: Sequence[str] | None
) -> StudyDecisions:
    numbers = _parse_segments(names or ())
    if len({BY_SYNTAX[number].side for number in numbers}) > 1:
        raise CoronaryMGMError(f"segments {', '.join(numbers)} are in different trees")
    return _update_lesion(study, lesion, segments=numbers or None)


def set_visual_percent(study: Study, lesion: StudyLesion, percent: int | None) -> StudyDecisions:
    if percent is not None and percent not in range(101):
        raise CoronaryMGMError(f"percent is {percent!r}; expected a whole number from 0 to 100")
    return _update_lesion(study, lesion, visual_percent=None if percent is None else int(percent))


def set_syntax_feature(
    study: Study, lesion: StudyLesion, name: str, value: FeatureValue | None
) -> StudyDecisions:
    """Set it on each lesion that the score counts as one with `lesion`. None clears it."""
    value = None if value is None else check_feature_value(name, value)
    if not (entry := study.syntax.find_entry(lesion.number)):
        reason = study.syntax.omissions[lesion.number]
        raise CoronaryMGMError(f"lesion {lesion.number} is not in the SYNTAX score: {reason}")
    members = [study.get_lesion(number) for number in entry.lesion.lesion_numbers]
    decisions = []
    for decision in map(_get_decision, members):
        features = {k: v for k, v in {**decision.features, name: value}.items() if v is not None}
        decisions.append(replace(decision, features=features))
    return _replace_decisions(study, members, *decisions)


def set_diffuse_segments(study: Study, names: Sequence[str]) -> StudyDecisions:
    return replace(study.decisions, diffuse_segments=_parse_segments(names))


def confirm_syntax(study: Study, signature: str, reader: str, time: str) -> StudyDecisions:
    """`signature` is that of the sheet that the reader saw.

    A subtotal can be confirmed if the other tree was not filmed.
    """
    score = study.syntax.score
    if signature != study.syntax.signature:
        raise CoronaryMGMError("the SYNTAX score has changed since it was shown; check it again")
    if undecided := study.undecided_observations:
        titles = ", ".join(observation.title for observation in undecided)
        raise CoronaryMGMError(f"accept or reject these candidates first: {titles}")
    if any(getattr(score, side) is None for side in study.filmed_sides):
        raise CoronaryMGMError(f"the SYNTAX score is unknown: {'; '.join(score.reasons)}")
    return replace(study.decisions, confirmation=Confirmation(signature, reader, time))
