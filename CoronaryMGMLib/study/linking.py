"""Groups the observations of one lesion across the views of a study."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from statistics import fmean

from ..results.lesion_geometry import LesionGeometry, TreePosition

# Foreshortening and errors in naming add up along a vessel, so the tolerance grows with distance.
_TOLERANCE_MM, _RELATIVE_TOLERANCE = 16, 0.3
_MAX_OVERLAP_GAP_MM = 3  # between two narrow stretches of one frame that are one stenosis


@dataclass(frozen=True)
class LinkItem:
    """An observation in `frame` of `run`. The reader has fixed its group if it has a `group_id`."""

    run: str
    frame: int
    geometry: LesionGeometry
    group_id: int | None = None


def _compute_tolerance(first_mm: float, second_mm: float) -> float:
    return _TOLERANCE_MM + _RELATIVE_TOLERANCE * (abs(first_mm) + abs(second_mm)) / 2


def compute_link_cost(first: TreePosition, second: TreePosition) -> float:
    """Return the path length between two positions, in units of the tolerance for one lesion."""
    trunks = {first.trunk, second.trunk}
    if len(trunks) > 1 and "RCA" in trunks:
        return float("inf")
    sign = -1 if trunks == {"LAD", "LCX"} else 1
    along_trunk = (
        abs(first.trunk_mm - sign * second.trunk_mm)
        + abs(first.normalized_mm - sign * second.normalized_mm)
    ) / 2
    # Both terminal branches of the RCA leave at the crux, so only their names tell them apart.
    is_same_branch = len(trunks) == 1 and (first.branch == "4") == (second.branch == "4")
    along_branches = abs(first.branch_mm + (-1 if is_same_branch else 1) * second.branch_mm)
    trunk_cost = along_trunk / _compute_tolerance(first.trunk_mm, second.trunk_mm)
    return trunk_cost + along_branches / _compute_tolerance(first.branch_mm, second.branch_mm)


def _compute_item_cost(first: LinkItem, second: LinkItem) -> float:
    if None not in (first.group_id, second.group_id):
        return float("inf")
    if first.run != second.run:
        return compute_link_cost(first.geometry.position, second.geometry.position)
    vessels = {
        (x.frame, x.geometry.position.trunk, x.geometry.position.branch) for x in (first, second)
    }
    gap_mm = first.geometry.measure_gap(second.geometry)
    return 0 if len(vessels) == 1 and gap_mm <= _MAX_OVERLAP_GAP_MM else float("inf")


def link_observations(items: Sequence[LinkItem]) -> list[list[int]]:
    """Return groups of indices into `items`, by average-linkage clustering.

    Two observations of one run are different lesions unless they meet in one vessel. Two of
    the reader's groups always are.
    """
    groups_by_key: dict[tuple[bool, int], list[int]] = {}
    for index, item in enumerate(items):
        key = (False, index) if item.group_id is None else (True, item.group_id)
        groups_by_key.setdefault(key, []).append(index)
    groups = list(groups_by_key.values())
    costs = [[_compute_item_cost(first, second) for second in items] for first in items]

    def compute_group_cost(pair: tuple[list[int], list[int]]) -> float:
        return fmean(costs[a][b] for a, b in product(*pair))

    while len(groups) > 1:
        closest = first, second = min(combinations(groups, 2), key=compute_group_cost)
        if compute_group_cost(closest) > 1:
            break
        groups.remove(second)
        first.extend(second)
    return [sorted(group) for group in groups]
