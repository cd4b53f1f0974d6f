"""Turns a study's lesions into those of the SYNTAX score, with the features of the graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from scipy.cluster.hierarchy import DisjointSet

from ..anatomy import BY_SYNTAX, get_ancestors
from ..results.lesion_geometry import BifurcationContact
from .geometry import BIFURCATIONS
from .lesions import LesionObservation, StudyLesion
from .syntax import (
    ACUTE_ANGLE_DEGREES,
    LONG_LESION_MM,
    MAX_TANDEM_GAP,
    MIN_VESSEL_MM,
    OSTIAL_MM,
    SIGNIFICANT_PERCENT,
    FeatureValue,
    SyntaxLesion,
)

READER_ORIGIN = "set by the reader"


@dataclass(frozen=True)
class SyntaxSelection:
    """The `lesions` that the score counts. `omissions` says why each of the others does not.

    `unmeasured` are those that might count, but have no percentage.
    """

    lesions: tuple[SyntaxLesion, ...]
    omissions: dict[int, str]
    unmeasured: tuple[StudyLesion, ...]


def _is_beyond(lesion: StudyLesion, occlusion: StudyLesion) -> bool:
    if lesion.has_user_segments or occlusion.has_user_segments:
        return occlusion.segment in get_ancestors(lesion.segment)
    return occlusion.primary.geometry.position.is_upstream_of(lesion.primary.geometry.position)


def _explain_omission(lesion: StudyLesion, occlusions: Sequence[StudyLesion]) -> str:
    reference_mm = lesion.primary.row.reference_diameter_mm
    if not lesion.segments:
        return "its vessel is no SYNTAX segment"
    if any(_is_beyond(lesion, occlusion) for occlusion in occlusions):
        return "it lies beyond an occlusion"
    if lesion.percent is not None and not lesion.is_significant:
        return f"it is under {SIGNIFICANT_PERCENT} %"
    if reference_mm and reference_mm < MIN_VESSEL_MM:
        return f"its vessel is {reference_mm:.2f} mm wide, under {MIN_VESSEL_MM} mm"
    return ""


def _is_tandem(first: LesionObservation, second: LesionObservation) -> bool:
    """Whether one frame shows both on one route, under three reference diameters apart."""
    if (first.case.name, first.frame) != (second.case.name, second.frame):
        return False
    reference_px = first.row.reference_diameter_px or second.row.reference_diameter_px or 0
    max_gap_mm = MAX_TANDEM_GAP * reference_px * first.case.frames[first.frame].approximate_pixel_mm
    return first.geometry.measure_gap(second.geometry) < max_gap_mm


def _find_contact(lesion: StudyLesion) -> tuple[LesionObservation, BifurcationContact] | None:
    """Return the bifurcation of the view that counts, or else one that half of the views show."""
    observations = [x for x in (lesion.primary, *lesion.observations) if x.geometry.bifurcation]
    if lesion.is_occlusion or not observations:
        return None
    if observations[0] is not lesion.primary and 2 * len(observations) < len(lesion.observations):
        return None
    assert observations[0].geometry.bifurcation
    return observations[0], observations[0].geometry.bifurcation


def _is_one_lesion(first: StudyLesion, second: StudyLesion) -> bool:
    side_branches = [
        contact[1].side_branch for x in (first, second) if (contact := _find_contact(x))
    ]
    if len(side_branches) == 2 and len(set(side_branches)) == 1:
        return True
    return any(_is_tandem(*pair) for pair in product(first.observations, second.observations))


def _measure_length(group: Sequence[StudyLesion]) -> tuple[float, str] | None:
    """Return the span of `group` in the calibrated frame that shows it longest, and the run."""
    spans: dict[tuple[str, int], list[float]] = {}
    for observation in (x for lesion in group for x in lesion.observations if x.case.key.spacing):
        ends = observation.geometry.start_mm, observation.geometry.end_mm
        spans.setdefault((observation.case.name, observation.frame), []).extend(ends)
    return max(((max(x) - min(x), name) for (name, _), x in spans.items()), default=None)


def _prefill_bifurcation(group: Sequence[StudyLesion]) -> Iterator[tuple[str, FeatureValue, str]]:
    if not (contacts := [*filter(None, map(_find_contact, group))]):
        return
    observation, contact = contacts[0]
    limbs = {limb for _, x in contacts if x.side_branch == contact.side_branch for limb in x.limbs}
    origin = f"at {'/'.join(BIFURCATIONS[contact.side_branch])} in {observation.case.name}"
    if contact.is_trifurcation:
        yield "trifurcation", len(limbs), origin
        return
    yield "medina", "".join(str(int(limb in limbs)) for limb in range(3)), origin
    angle, name = max(
        (x.geometry.bifurcation.angle_degrees, x.case.name)
        for lesion in group
        for x in lesion.observations
        if x.geometry.bifurcation and x.geometry.bifurcation.side_branch == contact.side_branch
    )
    yield "acute_angle", angle < ACUTE_ANGLE_DEGREES, f"{angle:.0f}° at its widest, in {name}"


def _prefill_features(group: Sequence[StudyLesion]) -> Iterator[tuple[str, FeatureValue, str]]:
    """Yield the name, value and origin of each feature that the graph can tell."""
    first = group[0]
    geometry, name = first.primary.geometry, first.primary.case.name
    if first.segments[0] in ("1", "5"):
        origin = f"starts {geometry.start_mm:.0f} mm from the ostium in {name}"
        yield "aorto_ostial", geometry.start_mm <= OSTIAL_MM, origin
    # Foreshortening sharpens bends, so one view is no proof while another shows a smooth approach.
    bent_count = sum(x.geometry.is_tortuous for x in first.observations)
    origin = f"bends before it in {bent_count} of {len(first.observations)} views"
    yield "tortuosity", bent_count == len(first.observations), origin
    yield from _prefill_bifurcation(group)
    if any(lesion.is_occlusion for lesion in group):
        yield "old_occlusion", True, "its age is unknown"
    elif length := _measure_length(group):
        yield "long", length[0] > LONG_LESION_MM, f"{length[0]:.0f} mm in {length[1]}"
    else:
        yield "long", False, "not calibrated, so its length is unknown"


def _combine_lesions(group: Sequence[StudyLesion]) -> SyntaxLesion:
    """An occlusion counts only in the segment where it starts."""
    scored = [lesion for lesion in group if lesion.is_occlusion][:1] or group
    prefilled = list(_prefill_features(group))
    features = {name: value for name, value, _ in prefilled}
    origins = {name: origin for name, _, origin in prefilled}
    origins["segments"] = "; ".join(
        f"{lesion.percent:.0f} % "
        + ("by eye" if lesion.visual_percent is not None else f"in {lesion.primary.case.name}")
        + (f", segments {READER_ORIGIN}" if lesion.has_user_segments else "")
        for lesion in scored
    )
    for decision in (lesion.decision for lesion in reversed(group) if lesion.decision):
        features |= decision.features
        origins |= dict.fromkeys(decision.features, READER_ORIGIN)
    return SyntaxLesion(
        tuple(dict.fromkeys(number for lesion in scored for number in lesion.segments)),
        scored[0].is_occlusion,
        features,
        origins,
        tuple(lesion.number for lesion in group),
    )


def select_syntax_lesions(lesions: Sequence[StudyLesion]) -> SyntaxSelection:
    occlusions = [lesion for lesion in lesions if lesion.is_occlusion and lesion.segments]
    reasons = {lesion.number: _explain_omission(lesion, occlusions) for lesion in lesions}
    eligible = [lesion for lesion in lesions if not reasons[lesion.number]]
    scored = [lesion for lesion in eligible if lesion.percent is not None]
    groups = DisjointSet(range(len(scored)))
    for first, second in combinations(range(len(scored)), 2):
        is_same_tree = len({BY_SYNTAX[scored[i].segments[0]].side for i in (first, second)}) == 1
        if is_same_tree and _is_one_lesion(scored[first], scored[second]):
            groups.merge(first, second)
    return SyntaxSelection(
        tuple(_combine_lesions([scored[i] for i in sorted(group)]) for group in groups.subsets()),
        {number: reason for number, reason in reasons.items() if reason},
        tuple(lesion for lesion in eligible if lesion.percent is None),
    )
