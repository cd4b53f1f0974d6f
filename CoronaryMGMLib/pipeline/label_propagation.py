"""Matches a cine's anchor frames, and propagates their votes to the others along the motion."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..anatomy import LABEL_COUNT
from ..matching.decoding import get_label_mask
from ..matching.matcher import MatchResult, Query, TemplateMatch
from ..matching.temporal import POOLED_CUT_COST, FrameLink, pool_votes
from .frame_namer import FrameNamer, TracedFrame
from .named_frame import NamedFrame

_ANCHOR_INTERVAL = 3  # frames, so that every frame is an anchor or next to one
_MIN_LINKED_FRACTION = 0.6  # of a frame's centreline; less follows a pan or a gap in time
_CONSENSUS_ITERATIONS = 2
_MIN_NODE_OVERLAP = 0.5  # for a node to inherit a neighbouring frame's template nodes


def propagate_labels(
    namer: FrameNamer, frames: Sequence[NamedFrame | TracedFrame], links: Sequence[FrameLink]
) -> list[NamedFrame]:
    """Decode each of `frames` from the pooled votes of the anchors. `links` join the frames."""
    anchors, graphs = _match_anchors(namer, frames, links), [frame.frame_graph for frame in frames]
    has_traced_frames = any(isinstance(frame, TracedFrame) for frame in frames)
    if not links:
        return [NamedFrame(graphs[0], anchors[0], frames[0].corrections)]
    votes = [
        anchors[index].vote_probabilities
        if index in anchors
        else np.zeros((len(graph.nodes), LABEL_COUNT))
        for index, graph in enumerate(graphs)
    ]
    is_pinned = [graph.graph.labels > 0 for graph in graphs]
    votes = pool_votes(links, votes, is_pinned, len(frames) / len(anchors))
    matches = [_get_template_matches(index, anchors, links) for index in range(len(frames))]
    label_mask = get_label_mask(match.template for group in matches for match in group)
    label_mask[[label for graph in graphs for label in graph.pins.values()]] = True

    def decode(index: int, decoding_votes: np.ndarray | None = None) -> MatchResult:
        graph, pins = graphs[index].graph, graphs[index].pins
        return namer.matcher.decode_labels(
            graph, votes[index], matches[index], pins, label_mask, POOLED_CUT_COST, decoding_votes
        )

    results = [decode(index) for index in range(len(frames))]
    # Each frame's graph decodes a close vote differently, so the frames vote again with their
    # labels. A key frame has too few companions for a majority to be better than their votes.
    for _ in range(_CONSENSUS_ITERATIONS if has_traced_frames else 0):
        one_hot = [np.eye(LABEL_COUNT)[result.labels] for result in results]
        consensus = [pooled**2 for pooled in pool_votes(links, one_hot, is_pinned)]
        results = [
            decode(index, squared / squared.sum(1, keepdims=True))
            for index, squared in enumerate(consensus)
        ]
    return [
        NamedFrame(frame.frame_graph, result, frame.corrections)
        for frame, result in zip(frames, results, strict=True)
    ]


def _match_anchors(
    namer: FrameNamer, frames: Sequence[NamedFrame | TracedFrame], links: Sequence[FrameLink]
) -> dict[int, MatchResult]:
    """Return each anchor's result by index, as the majority's side unless the anchor has pins.

    Anchors are the frames at `_ANCHOR_INTERVAL`, the last, those already named, those with
    corrections, and those that a neighbour covers by under `_MIN_LINKED_FRACTION`.
    """
    anchors, queries = dict[int, MatchResult](), dict[int, Query]()
    for index, frame in enumerate(frames):
        if isinstance(frame, NamedFrame):
            anchors[index] = frame.match_result
        elif (
            index % _ANCHOR_INTERVAL == 0
            or index == len(frames) - 1
            or frame.corrections
            or min(
                np.average(overlaps.sum(1), weights=frame.query.graph.lengths.astype(float))
                for overlaps in (links[index - 1].backward, links[index].forward)
            )
            < _MIN_LINKED_FRACTION
        ):
            queries[index] = frame.query
    anchors |= zip(queries, namer.match_queries([*queries.values()]), strict=True)
    side = max(("left", "right"), key=[result.side for result in anchors.values()].count)
    queries = {
        index: Query(frames[index].frame_graph.graph, side=side)
        for index, result in anchors.items()
        if result.side != side and not frames[index].frame_graph.pins
    }
    return anchors | dict(zip(queries, namer.match_queries([*queries.values()]), strict=True))


def _get_template_matches(
    index: int, anchors: Mapping[int, MatchResult], links: Sequence[FrameLink]
) -> tuple[TemplateMatch, ...]:
    """Return the matches of frame `index`: an anchor's, composed with the link to it if need be."""
    if index in anchors:
        return anchors[index].template_matches
    if index - 1 in anchors:
        anchor, overlaps = anchors[index - 1], links[index - 1].backward
    else:
        anchor, overlaps = anchors[index + 1], links[index].forward
    anchor_nodes = np.where(overlaps.max(1) > _MIN_NODE_OVERLAP, overlaps.argmax(1), -1)
    return tuple(
        replace(match, node_indices=np.r_[match.node_indices, -1][anchor_nodes])
        for match in anchor.template_matches
    )
