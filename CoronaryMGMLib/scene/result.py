"""The console's handle on one labelled frame, or on a whole labelled cine."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..anatomy import BY_LABEL
from ..errors import CoronaryMGMError
from ..results.labelling import Labelling
from .case import SceneCase, list_result_nodes
from .migrations import enable_migrations
from .nodes import Node, is_in_scene
from .result_nodes import CineNodes, FrameNodes, ResultNodes
from .volumes import Plane


def _create_reference_property(role: str) -> Any:
    return property(lambda self: self.anchor.GetNodeReference(role))


class Result:
    """Iterating yields the nodes. No property changes the scene or the case."""

    source = _create_reference_property("Volume")  # the volume that was labelled
    # Of one frame:
    ostium = _create_reference_property("Ostium")
    forks = _create_reference_property("Forks")
    table = _create_reference_property("Table")
    lesions = _create_reference_property("Lesions")
    lesion_table = _create_reference_property("LesionTable")
    # Of a whole cine:
    browser = _create_reference_property("Browser")
    sequence = _create_reference_property("Arteries")

    def __init__(self, nodes: ResultNodes) -> None:
        self.nodes, self.anchor = nodes, nodes.anchor
        self._case = SceneCase(self.anchor.GetNodeReference("Case"))

    @staticmethod
    def list_all() -> list[Result]:
        """Return the results whose nodes exist, oldest first."""
        return [Result(nodes) for nodes in list_result_nodes() if nodes.exists]

    @staticmethod
    def list_for_frames(volume: Node) -> list[Result]:
        """Return the results of single frames of `volume`."""
        results = Result.list_all()
        return [result for result in results if result.source is volume and not result.is_run]

    @staticmethod
    def find(volume: Node) -> Result | None:
        """Return the newest result of the whole cine of `volume`."""
        enable_migrations()  # a script may call this before it has created a logic
        results = [Result(nodes) for nodes in list_result_nodes() if isinstance(nodes, CineNodes)]
        return next((x for x in reversed(results) if volume in (x.source, x.volume)), None)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    @property
    def is_run(self) -> bool:
        """Whether this is the result of a whole cine."""
        return isinstance(self.nodes, CineNodes)

    @property
    def exists(self) -> bool:
        return self.nodes.exists

    @property
    def case(self) -> SceneCase:
        if not (is_in_scene(self.anchor) and self.source):
            raise CoronaryMGMError("the result or its angiogram has been removed from the scene")
        return self._case

    @property
    def volume(self) -> Node:
        """The volume that shows the frame, or the frames in turn."""
        return self.nodes.volume

    @property
    def segmentation(self) -> Node:
        return self.nodes.segmentation

    @property
    def folder(self) -> int:
        """The subject hierarchy item that holds the nodes, or 0."""
        return self.nodes.folder_item if isinstance(self.nodes, FrameNodes) else 0

    @property
    def curves(self) -> list[Node]:
        curves = (self.anchor.GetNodeReference(f"Curve{label}") for label in BY_LABEL)
        return list(filter(None, curves))

    @property
    def frame(self) -> int:
        """The labelled frame or, for a whole cine, the displayed one."""
        return self.nodes.frame

    @property
    def frames(self) -> list[int]:
        """The labelled frames."""
        return sorted(self._labellings) if self.is_run else [self.frame]

    @property
    def plane(self) -> Plane:
        return Plane.from_volume(self.volume, self.frame)

    @property
    def _labellings(self) -> Mapping[int, Labelling]:
        """They stay readable after a review has removed the case from the scene."""
        result = self._case.session.result
        return result.labellings if result else {}

    @property
    def frame_labelling(self) -> Labelling | None:
        """The labelling of `frame`, or None if that is not labelled."""
        return self._labellings.get(self.frame)

    @property
    def labelling(self) -> Any:
        """The frame's `Labelling`. For a whole cine, a function from a frame to that or None."""
        return self._labellings.get if self.is_run else self.frame_labelling

    def require_labelling(self) -> Labelling:
        if not (labelling := self.frame_labelling):
            raise CoronaryMGMError(f"frame {self.frame} is not labelled")
        return labelling
