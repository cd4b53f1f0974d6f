from dataclasses import replace

import numpy as np
import pytest

from CoronaryMGMLib.matching.temporal import link_consecutive_frames
from CoronaryMGMLib.phantom.beating import beating_phantom
from CoronaryMGMLib.pipeline.label_propagation import propagate_labels
from CoronaryMGMLib.pipeline.segmentation_stage import FrameRequest
from Testing.helpers import ARTERY_OF


@pytest.fixture(scope="module")
def frames(labeller):
    batches = [[FrameRequest(frame.angiogram)] for frame in beating_phantom(0, 4)]
    return labeller.namer.trace_batches(lambda: batches)


@pytest.fixture
def matched_graphs(labeller, monkeypatch):
    graphs, match_queries = [], labeller.namer.matcher.match_queries

    def record_queries(queries, m):
        graphs.extend(query.graph for query in queries)
        return match_queries(queries, m)

    monkeypatch.setattr(labeller.namer.matcher, "match_queries", record_queries)
    return graphs


def link_frames(frames):
    return link_consecutive_frames([frame.frame_graph.nodes for frame in frames])


def test_frames_between_anchors_inherit_labels_and_template_nodes(labeller, frames, matched_graphs):
    named = propagate_labels(labeller.namer, frames, link_frames(frames))
    assert [*map(id, matched_graphs)] == [id(frames[index].query.graph) for index in (0, 3)]
    for index in (1, 2):
        actual, lengths = named[index].match_result, frames[index].query.graph.lengths
        (expected,) = labeller.namer.match_queries([frames[index].query])
        arteries = ARTERY_OF[actual.labels]
        assert np.average(arteries == ARTERY_OF[expected.labels], weights=lengths) > 0.8
        match = actual.template_matches[0]
        is_same = ARTERY_OF[match.template.graph.labels[match.node_indices]] == arteries
        assert np.average(is_same, weights=lengths * (match.node_indices >= 0)) > 0.7


def test_a_frame_that_its_neighbour_does_not_cover_is_matched(labeller, frames, matched_graphs):
    links = link_frames(frames)
    links[0] = replace(links[0], forward=0 * links[0].forward, backward=0 * links[0].backward)
    propagate_labels(labeller.namer, frames, links)
    assert [*map(id, matched_graphs)] == [id(frames[index].query.graph) for index in (0, 1, 3)]
