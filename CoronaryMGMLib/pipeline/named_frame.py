"""A frame's named graph, and the result that it becomes in the input's pixel grid."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..angiogram import Angiogram
from ..graph.features import get_node_endpoints
from ..imaging.pose import get_stored_pose
from ..matching.matcher import MatchResult, TemplateMatch
from ..measuring.candidates import Candidate
from ..results.corrections import Corrections
from ..results.labelling import UNCERTAIN_BELOW, Labelling, NamedNode, Provenance, Vote
from ..results.lesions import Lesion
from .graph_extraction import FrameGraph
from .lesion_tracks import LesionDetection
from .measurement import create_lesion


@dataclass(frozen=True)
class NamedFrame:
    frame_graph: FrameGraph
    match_result: MatchResult
    corrections: Corrections | None

    @cached_property
    def nodes(self) -> tuple[NamedNode, ...]:
        graph, match = self.frame_graph, self.match_result
        scale, pins = float(np.sqrt(graph.grid.scale.prod())), graph.pins
        confidences = match.confidences * graph.orientation_confidence
        confidences[list(pins)] = 1
        return tuple(
            NamedNode(
                graph.grid.to_input(node.points),
                node.radii * scale,
                int(match.parents[index]),
                int(match.labels[index]),
                float(confidences[index, 0]),
                float(confidences[index, 1]),
                index in pins,
                *graph.measurement.sizes[index] * scale,
            )
            for index, node in enumerate(graph.nodes)
        )

    @property
    def lesion_detections(self) -> list[LesionDetection]:
        candidates = self.frame_graph.measurement.candidates
        return [(candidate, partial(self._create_lesion, candidate)) for candidate in candidates]

    def _create_lesion(self, candidate: Candidate) -> Lesion:
        return create_lesion(candidate, self.frame_graph.grid, self.nodes)

    def _list_remarks(self, angiogram: Angiogram, is_filled: bool) -> Iterator[str]:
        grid = self.frame_graph.grid
        if grid.inverted:
            yield "the picture seems to be white on black"
        if grid.pose != get_stored_pose(angiogram.placement):
            yield (
                f"the picture seems to be {grid.pose}"
                if str(grid.pose)
                else "the picture's stored orientation seems wrong"
            )
        if self.frame_graph.orientation_confidence < UNCERTAIN_BELOW:
            yield "the view is unusual, or the picture is not upright"
        if not is_filled:
            yield "too little contrast to look for lesions"
        yield from angiogram.remarks

    def create_labelling(
        self,
        provenance: Provenance,
        lesions: tuple[Lesion, ...],
        is_filled: bool,
        angiogram: Angiogram,
    ) -> Labelling:
        match, corrections = self.match_result, self.corrections
        labels = self.frame_graph.render_label_map(match.labels)
        labelling = Labelling(
            np.where(corrections.pins > 0, corrections.pins, labels) if corrections else labels,
            self.nodes,
            tuple(map(_create_vote, match.template_matches)),
            angiogram.frame,
            angiogram.view,
            angiogram.spacing,
            provenance,
            (),
            round(match.trunk_confidence * self.frame_graph.orientation_confidence, 3),
            (*self._list_remarks(angiogram, is_filled), *match.tree.list_warnings()),
        )
        return labelling.with_lesions(lesions)


def _create_vote(match: TemplateMatch) -> Vote:
    template = match.template
    ends = get_node_endpoints(template.graph.descriptors)
    return Vote(
        template.id, template.origin, match.weight, ends, template.graph.labels, match.node_indices
    )
