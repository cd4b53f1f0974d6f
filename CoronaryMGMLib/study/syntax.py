"""The rules of the SYNTAX score: Sianos et al., EuroIntervention 1:219 (2005)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import CoronaryMGMError

SIGNIFICANT_PERCENT = 50
MIN_VESSEL_MM = 1.5
MAX_TANDEM_GAP = 3  # reference diameters between two stenoses of one lesion
LONG_LESION_MM = 20
OSTIAL_MM = 3
ACUTE_ANGLE_DEGREES = 70

_COMMON_WEIGHTS = {"6": 3.5, "7": 2.5, "10": 0.5, "10a": 0.5} | dict.fromkeys(
    ("8", "9", "9a", "12", "12a", "12b"), 1.0
)
# A segment that is missing from a table does not exist under that dominance.
SEGMENT_WEIGHTS = {
    "right": _COMMON_WEIGHTS
    | {"5": 5.0, "11": 1.5}
    | dict.fromkeys(("1", "2", "3", "4"), 1.0)
    | dict.fromkeys(("13", "14", "14a", "14b", "16", "16a", "16b", "16c"), 0.5),
    "left": _COMMON_WEIGHTS
    | {"5": 6.0, "11": 2.5, "13": 1.5}
    | dict.fromkeys(("1", "2", "3"), 0.0)
    | dict.fromkeys(("14", "14a", "14b", "15"), 1.0),
}

FeatureValue = bool | int | str
_FLAG_POINTS: Mapping[FeatureValue, int] = {False: 0, True: 1}
_DOUBLE_FLAG_POINTS: Mapping[FeatureValue, int] = {False: 0, True: 2}
_MEDINA_POINTS: Mapping[FeatureValue, int] = {
    "": 0, "100": 1, "010": 1, "110": 1, "111": 2, "001": 2, "101": 2, "011": 2,
}  # fmt: skip


class Feature(NamedTuple):
    """An adverse characteristic. `points` maps each valid value; the first means "absent"."""

    title: str
    points: Mapping[FeatureValue, int]
    requires_occlusion: bool = False

    @property
    def default(self) -> FeatureValue:
        return next(iter(self.points))


FEATURES = {
    "old_occlusion": Feature("Older than three months, or of unknown age", _FLAG_POINTS, True),
    "blunt_stump": Feature("Blunt stump", _FLAG_POINTS, True),
    "bridging": Feature("Bridging collaterals", _FLAG_POINTS, True),
    "invisible_segments": Feature(
        "Segments not seen beyond the occlusion", {count: count for count in range(6)}, True
    ),
    "side_branch": Feature("Side branch at the occlusion", _FLAG_POINTS, True),
    "trifurcation": Feature("Trifurcation, diseased segments", {0: 0, 1: 3, 2: 4, 3: 5, 4: 6}),
    "medina": Feature("Bifurcation, Medina class", _MEDINA_POINTS),
    "acute_angle": Feature(f"Bifurcation angle under {ACUTE_ANGLE_DEGREES}°", _FLAG_POINTS),
    "aorto_ostial": Feature("Aorto-ostial", _FLAG_POINTS),
    "tortuosity": Feature("Severe tortuosity", _DOUBLE_FLAG_POINTS),
    "long": Feature(f"Longer than {LONG_LESION_MM} mm", _FLAG_POINTS),
    "calcification": Feature("Heavy calcification", _DOUBLE_FLAG_POINTS),
    "thrombus": Feature("Thrombus", _FLAG_POINTS),
}


@dataclass(frozen=True)
class SyntaxLesion:
    """A lesion as the score counts it. `segments` are SYNTAX numbers, the most proximal first.

    `origins` says where a value came from, by feature name or under "segments".
    `lesion_numbers` are the study's lesions that it comprises.
    """

    segments: tuple[str, ...]
    is_occlusion: bool = False
    features: Mapping[str, FeatureValue] = field(default_factory=dict)
    origins: Mapping[str, str] = field(default_factory=dict)
    lesion_numbers: tuple[int, ...] = ()

    def get_value(self, feature_name: str) -> FeatureValue:
        return self.features.get(feature_name, FEATURES[feature_name].default)

    def is_applicable(self, feature_name: str) -> bool:
        """Whether the score asks for this feature, given the lesion's other features."""
        if feature_name == "medina":
            return not self.get_value("trifurcation")
        if feature_name == "acute_angle":
            return self.is_applicable("medina") and bool(self.get_value("medina"))
        return self.is_occlusion or not FEATURES[feature_name].requires_occlusion


class ScoreItem(NamedTuple):
    description: str
    points: float
    origin: str


def check_feature_value(feature_name: str, value: FeatureValue) -> FeatureValue:
    """Return the valid value that equals `value`, such as True for 1."""
    if feature_name not in FEATURES:
        raise CoronaryMGMError(f"feature is {feature_name!r}; expected one of {list(FEATURES)}")
    if value not in (choices := list(FEATURES[feature_name].points)):
        raise CoronaryMGMError(f"{feature_name} is {value!r}; expected one of {choices}")
    return choices[choices.index(value)]


def itemize_lesion(lesion: SyntaxLesion, dominance: str) -> Iterator[ScoreItem]:
    """Yield the points of `lesion` under `dominance`, which is "right" or "left"."""
    weights, origin = SEGMENT_WEIGHTS[dominance], lesion.origins.get("segments", "")
    kind, factor = ("occluded", 5) if lesion.is_occlusion else ("stenosed", 2)
    for number in lesion.segments[:1] if lesion.is_occlusion else lesion.segments:
        if number in weights:
            description = f"Segment {number} {kind}: {weights[number]:g} × {factor}"  # noqa: RUF001
            yield ScoreItem(description, weights[number] * factor, origin)
        else:
            yield ScoreItem(f"Segment {number} is not scored if {dominance} dominant", 0, origin)
    if not any(weights.get(number) for number in lesion.segments):
        return  # the score ignores a non-dominant artery, whatever its features
    for name, feature in FEATURES.items():
        if (value := lesion.get_value(name)) and lesion.is_applicable(name):
            description = feature.title if value is True else f"{feature.title}: {value}"
            yield ScoreItem(description, feature.points[value], lesion.origins.get(name, ""))


def score_lesion(lesion: SyntaxLesion, dominance: str) -> float:
    return float(sum(item.points for item in itemize_lesion(lesion, dominance)))


def classify_score(score: float) -> str:
    """Return the tertile of the SYNTAX trial."""
    return "low" if score <= 22 else "high" if score >= 33 else "intermediate"
