"""Where a lesion lies in the tree, in terms that can be compared between views."""

from __future__ import annotations

from dataclasses import dataclass

_LEFT_MAIN = "LMA"


@dataclass(frozen=True)
class TreePosition:
    """A point of the tree, by the `trunk` that carries it or that its `branch` leaves.

    `trunk_mm` is the projected distance along the trunk from its origin; it is negative in the left
    main, which counts back from its bifurcation. `normalized_mm` is the same distance once each
    segment is scaled to its typical length, which cancels foreshortening between bifurcations.
    `branch` is the SYNTAX number of the side branch, "?" for an unnamed one, and empty on a trunk.
    """

    trunk: str
    trunk_mm: float
    normalized_mm: float
    branch: str = ""
    branch_mm: float = 0.0

    def is_upstream_of(self, other: TreePosition) -> bool:
        if self.branch:
            return self.branch == other.branch and self.branch_mm < other.branch_mm
        is_on_route = self.trunk == other.trunk or (
            self.trunk == _LEFT_MAIN and other.trunk != "RCA"
        )
        return is_on_route and self.trunk_mm < other.trunk_mm


@dataclass(frozen=True)
class BifurcationContact:
    """A bifurcation that a lesion touches, and the `limbs` in which it does.

    `side_branch` is the SYNTAX number that identifies it. Limbs are 0 for the proximal vessel, 1
    for the distal main vessel, 2 for the side branch and 3 for the third branch of a trifurcation.
    """

    side_branch: str
    limbs: tuple[int, ...]
    angle_degrees: float
    is_trifurcation: bool = False


@dataclass(frozen=True)
class LesionGeometry:
    """`start_mm` and `end_mm` bound the stretch that is narrowed by 50 % or more.

    They are projected distances from the ostium along `route`, the indices of the graph's nodes up
    to the lesion's. `segments` are the SYNTAX numbers in that stretch.
    """

    position: TreePosition
    route: tuple[int, ...]
    start_mm: float
    end_mm: float
    segments: tuple[str, ...] = ()
    bifurcation: BifurcationContact | None = None
    is_tortuous: bool = False

    def measure_gap(self, other: LesionGeometry) -> float:
        """Return the millimetres between two stretches of one frame, if one feeds the other."""
        upstream, downstream = sorted((self, other), key=lambda x: (len(x.route), x.start_mm))
        if upstream.route[-1] not in downstream.route:
            return float("inf")
        return max(self.start_mm, other.start_mm) - min(self.end_mm, other.end_mm)
