"""A study's scores, as subtotals for each tree. A score is unknown rather than guessed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from hashlib import sha256

from ..anatomy import BY_SYNTAX, Segment
from .decisions import StudyDecisions
from .dominance import Dominance
from .gensini import score_gensini_lesion
from .lesions import StudyLesion
from .syntax import ScoreItem, SyntaxLesion, itemize_lesion, score_lesion
from .syntax_prefill import READER_ORIGIN, select_syntax_lesions

SIDES = ("left", "right")
_TERRITORIES = {"LMA": ("LAD", "LCX"), "LAD": ("LAD",), "D": ("LAD",)}


@dataclass(frozen=True)
class Score:
    """The subtotal of each tree, or None for one of the `reasons`."""

    left: float | None
    right: float | None
    reasons: tuple[str, ...] = ()

    @property
    def total(self) -> float | None:
        return None if self.left is None or self.right is None else self.left + self.right


def _sum_by_tree(
    score_tree: Callable[[str, str], float],
    filmed_sides: Collection[str],
    unmeasured: Sequence[StudyLesion],
    dominance: Dominance,
) -> Score:
    """`score_tree` takes a side and "right" or "left" dominance."""
    subtotals, reasons = dict[str, float](), list[str]()
    for side in SIDES:
        values = {score_tree(side, variant) for variant in dominance.score_variants}
        if side not in filmed_sides:
            reasons.append(f"no run shows the {side} tree")
        elif numbers := [x.number for x in unmeasured if x.segment.side == side]:
            reasons += [f"lesion {number} has no percentage" for number in numbers]
        elif len(values) > 1:
            reasons.append("it depends on the dominance, which is unknown")
        else:
            subtotals[side] = values.pop()
    return Score(subtotals.get("left"), subtotals.get("right"), tuple(dict.fromkeys(reasons)))


def compute_gensini_points(lesion: StudyLesion, dominance: Dominance) -> float | None:
    """None if it has no percentage, or if its factor depends on an unknown dominance."""
    if not lesion.segments:
        return 0.0
    if (percent := lesion.percent) is None:
        return None
    values = {score_gensini_lesion(lesion.segments, percent, x) for x in dominance.score_variants}
    return values.pop() if len(values) == 1 else None


def compute_gensini_score(
    lesions: Sequence[StudyLesion], filmed_sides: Collection[str], dominance: Dominance
) -> Score:
    def score_tree(side: str, variant: str) -> float:
        in_tree = (lesion for lesion in lesions if lesion.segment.side == side)
        return float(
            sum(score_gensini_lesion(x.segments, x.percent or 0, variant) for x in in_tree)
        )

    unmeasured = [lesion for lesion in lesions if lesion.percent is None]
    return _sum_by_tree(score_tree, filmed_sides, unmeasured, dominance)


def _get_territories(segment: Segment) -> tuple[str, ...]:
    return _TERRITORIES.get(segment.artery, ("LCX" if segment.side == "left" else "RCA",))


def count_diseased_vessels(
    lesions: Sequence[StudyLesion], filmed_sides: Collection[str]
) -> int | None:
    """Count the left main as two. None if a tree is missing or an unmeasured lesion may add one."""
    diseased, uncertain = set[str](), set[str]()
    for lesion in (x for x in lesions if x.is_significant or x.percent is None):
        territories = (x for number in lesion.segments for x in _get_territories(BY_SYNTAX[number]))
        (diseased if lesion.is_significant else uncertain).update(territories)
    return len(diseased) if uncertain <= diseased and set(SIDES) <= set(filmed_sides) else None


@dataclass(frozen=True)
class SyntaxEntry:
    """One lesion of the score sheet. `points` is None if it depends on an unknown dominance."""

    lesion: SyntaxLesion
    items: tuple[ScoreItem, ...]
    points: float | None


@dataclass(frozen=True)
class SyntaxSheet:
    """Every point of the SYNTAX score. `omissions` says why a lesion, by number, adds none."""

    score: Score
    entries: tuple[SyntaxEntry, ...]
    diffuse_items: tuple[ScoreItem, ...]
    omissions: dict[int, str]
    unmeasured: tuple[StudyLesion, ...]

    @property
    def signature(self) -> str:
        """A hash of the items and their points, to which a reader's confirmation refers."""
        items = [*(x for entry in self.entries for x in entry.items), *self.diffuse_items]
        content = self.score.left, self.score.right, sorted(item[:2] for item in items)
        return sha256(repr(content).encode()).hexdigest()[:16]

    def find_entry(self, lesion_number: int) -> SyntaxEntry | None:
        return next((x for x in self.entries if lesion_number in x.lesion.lesion_numbers), None)


def compute_syntax_sheet(
    lesions: Sequence[StudyLesion],
    filmed_sides: Collection[str],
    dominance: Dominance,
    decisions: StudyDecisions,
) -> SyntaxSheet:
    selection, diffuse_segments = select_syntax_lesions(lesions), decisions.diffuse_segments

    def score_tree(side: str, variant: str) -> float:
        in_tree = (x for x in selection.lesions if BY_SYNTAX[x.segments[0]].side == side)
        diffuse_count = sum(BY_SYNTAX[number].side == side for number in diffuse_segments)
        return float(sum(score_lesion(lesion, variant) for lesion in in_tree) + diffuse_count)

    def create_entry(lesion: SyntaxLesion) -> SyntaxEntry:
        values = {score_lesion(lesion, variant) for variant in dominance.score_variants}
        items = tuple(itemize_lesion(lesion, dominance.score_variants[0]))
        return SyntaxEntry(lesion, items, values.pop() if len(values) == 1 else None)

    return SyntaxSheet(
        _sum_by_tree(score_tree, filmed_sides, selection.unmeasured, dominance),
        tuple(map(create_entry, selection.lesions)),
        tuple(
            ScoreItem(f"Segment {number} diffusely diseased or small", 1, READER_ORIGIN)
            for number in diffuse_segments
        ),
        selection.omissions | {x.number: "it has no percentage" for x in selection.unmeasured},
        selection.unmeasured,
    )
