"""Algorithm 1: choose templates, match them in tuples of m graphs, and count their votes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import comb

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.nn import functional as F

from ..anatomy import LABEL_COUNT, OTHER, get_main_side
from ..angiogram import View
from ..errors import CoronaryMGMError
from ..graph.features import PROBABILITIES
from ..tensors import to_array, to_tensor
from .confidence import compute_confidence_features
from .decoding import CUT_COST
from .graphs import GraphBatch
from .library import AttributedGraph, Template
from .network import MatchNetwork
from .quality_checks import NamedTree
from .synchronise import build_joint_matrix, match_eig, round_matches
from .template_index import TemplateIndex, select_matched_nodes
from .unique_lad import decode_with_unique_lad

MAX_TEMPLATES = 10
MAX_TUPLES = 130
SOFT_VOTE_WEIGHT = 0.3  # lets a node vote that the Hungarian step leaves unmatched
_WEIGHT_EXPONENT = 3  # a template's weight is its distance to the power of minus this
_USER_DISTANCE_FACTOR = 0.6  # makes a user's templates outvote the bundled ones
_SAME_VIEW_DEGREES = 20
# Templates have many unnamed nodes, which absorb the unmatched nodes of an artery.
OTHER_WEIGHT = 0.2


@dataclass(frozen=True)
class TemplateMatch:
    """A template that voted. `node_indices` holds its node for each node of the case, or -1."""

    template: Template
    weight: float
    node_indices: np.ndarray


@dataclass(frozen=True)
class MatchResult:
    labels: np.ndarray  # (nodes,)
    # (nodes,): the graph's, or -1 where the labels show a bifurcation to be a crossing
    parents: np.ndarray
    vote_probabilities: np.ndarray  # (nodes, LABEL_COUNT)
    template_matches: tuple[TemplateMatch, ...]
    confidence_features: np.ndarray  # (nodes, 2, features): see `compute_confidence_features`
    # (nodes, 2): the probability that the artery, and the segment, is right
    confidences: np.ndarray
    tree: NamedTree
    trunk_confidence: float  # the probability that all its trunks are right

    @property
    def side(self) -> str:
        return self.template_matches[0].template.side


@dataclass(frozen=True)
class Query:
    """A graph to label. `pins` maps nodes to labels that the user has set.

    The templates are of the pins' side, else of `side`, else of the nearest templates' side.
    """

    graph: AttributedGraph
    view: View | None = None
    pins: Mapping[int, int] = field(default_factory=dict)
    side: str = ""


def match_tuples(blocks: Tensor, m: int) -> tuple[Tensor, Tensor, Tensor]:
    """Eq. 4-6 for graph 0 of each of F cases with each combination of m - 1 others.

    Returns the others (T, m - 1), and graph 0's soft and hard matches (F, T, m - 1, n, n).
    """
    others = torch.combinations(torch.arange(1, blocks.shape[1], device=blocks.device), m - 1)
    soft = match_eig(build_joint_matrix(blocks, F.pad(others, (1, 0))), m).unflatten(
        0, (len(blocks), -1)
    )
    return others, soft, round_matches(soft)


def count_votes(others: Tensor, soft: Tensor, hard: Tensor, labels: Tensor) -> Tensor:
    """(F, G - 1, n, LABEL_COUNT + n): each template's votes, then how often each pair matched.

    A match votes with its strength, so that a forced one counts for little.
    """

    def sum_per_template(matches: Tensor) -> Tensor:
        totals = matches.new_zeros(*labels.shape, labels.shape[2])
        return totals.index_add_(1, others.flatten() - 1, matches.flatten(1, 2))

    one_hot = labels[..., None] == torch.arange(LABEL_COUNT, device=labels.device)
    return torch.cat(
        [
            sum_per_template(soft * (hard + SOFT_VOTE_WEIGHT)) @ one_hot.float(),
            sum_per_template(hard),
        ],
        3,
    )


class Matcher:
    """Labels graphs against a library, whose templates it embeds once."""

    def __init__(
        self,
        network: MatchNetwork,
        templates: Sequence[Template],
        max_templates: int = MAX_TEMPLATES,
    ) -> None:
        if not templates:
            raise CoronaryMGMError("the template library is empty")
        self.network, self.device, self._max_templates = (
            network,
            network.centre.device,
            max_templates,
        )
        self.templates = sorted(
            templates, key=lambda template: (len(template.graph.labels), template.id)
        )
        self.index = TemplateIndex(network, [template.graph for template in self.templates])
        # The descriptor columns that the network reads. It scales the others to 0.
        self.used_columns = np.isfinite(to_array(network.spread))
        self.calibration = to_array(network.calibration)
        self.trunk_calibration = to_array(network.trunk_calibration)
        self.distance_factors = np.array(
            [
                _USER_DISTANCE_FACTOR if template.is_user_template else 1
                for template in self.templates
            ]
        )
        self.is_left = np.array([template.side == "left" for template in self.templates])
        self.beam_directions = np.array(
            [
                template.view.axes[2] if template.view else np.full(3, np.nan)
                for template in self.templates
            ]
        )

    def _select_templates(
        self, scores: np.ndarray, query: Query, m: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and weights of the nearest templates of one side, by view too."""
        distances, view = (1.01 - scores) * self.distance_factors, query.view
        if side := get_main_side(query.pins.values()) or query.side:
            is_left = side == "left"
        else:
            nearest = np.argsort(distances, kind="stable")[:5]
            is_left = (
                np.average(self.is_left[nearest], weights=distances[nearest] ** -_WEIGHT_EXPONENT)
                >= 0.5
            )
        if view is not None:
            degrees = np.degrees(np.arccos(np.clip(self.beam_directions @ view.axes[2], -1, 1)))
            distances = distances + np.nan_to_num(degrees - _SAME_VIEW_DEGREES).clip(0) / 30
        order = np.argsort(distances, kind="stable")
        same_side = order[self.is_left[order] == is_left]
        max_tuples = max(MAX_TUPLES, comb(self._max_templates, 2))
        template_count = max(
            count for count in range(self._max_templates + 1) if comb(count, m - 1) <= max_tuples
        )
        selected = np.sort((same_side if len(same_side) else order)[:template_count])
        weights = distances[selected] ** -_WEIGHT_EXPONENT
        return selected, weights / weights.sum()

    def match_graph(
        self,
        graph: AttributedGraph,
        view: View | None = None,
        m: int = 3,
        pins: Mapping[int, int] | None = None,
    ) -> MatchResult:
        return self.match_queries([Query(graph, view, pins or {})], m)[0]

    @torch.no_grad()
    def match_queries(self, queries: Sequence[Query], m: int = 3) -> list[MatchResult]:
        """Label `queries` in one batch. With under m - 1 templates of a side, m is reduced."""
        graphs = GraphBatch.from_graphs([query.graph for query in queries], self.device)
        nodes = self.network.embed(graphs)
        scores = to_array(self.index.compute_similarity(nodes, graphs.lengths)).astype(float)
        selections = [
            self._select_templates(*arguments, m) for arguments in zip(scores, queries, strict=True)
        ]
        results = {}
        for template_count in {len(selected) for selected, _ in selections}:
            group = [
                index
                for index, (selected, _) in enumerate(selections)
                if len(selected) == template_count
            ]
            selected = np.array([selections[index][0] for index in group])
            matched = [select_matched_nodes(queries[index].graph) for index in group]
            rows = np.full((len(group), max(map(len, matched))), -1)
            pins = np.zeros_like(rows)
            for row, row_pins, indices, index in zip(rows, pins, matched, group, strict=True):
                row[: len(indices)] = indices
                row_pins[: len(indices)] = [
                    queries[index].pins.get(node, 0) for node in indices.tolist()
                ]
            cases, node_indices = (
                to_tensor(x, self.device) for x in (np.array(group)[:, None], rows)
            )
            blocks, labels = self.index.compute_match_blocks(
                nodes[cases, node_indices], node_indices >= 0, selected, pins
            )
            tallies = to_array(
                count_votes(*match_tuples(blocks, min(m, template_count + 1)), labels)
            )
            for index, indices, tally in zip(group, matched, tallies, strict=True):
                full_tally = np.zeros(
                    (template_count, len(queries[index].graph.labels), tally.shape[2]), np.float32
                )
                full_tally[:, indices] = tally[:, : len(indices)]
                results[index] = self._aggregate_votes(
                    queries[index], *selections[index], full_tally
                )
        return [results[index] for index in range(len(queries))]

    def _aggregate_votes(
        self, query: Query, selected: np.ndarray, weights: np.ndarray, tally: np.ndarray
    ) -> MatchResult:
        template_votes, match_counts = np.split(tally, [LABEL_COUNT], 2)
        votes = np.tensordot(weights, template_votes, 1)
        votes[:, 0] = 0
        votes[:, OTHER.label] *= OTHER_WEIGHT
        node_indices = np.where(match_counts.any(2), match_counts.argmax(2), -1)
        template_matches = tuple(
            TemplateMatch(
                self.templates[template_index],
                float(weights[index]),
                np.r_[self.index.matched[template_index], -1][node_indices[index]],
            )
            for index in np.argsort(-weights, kind="stable")
            for template_index in [selected[index]]
        )
        vote_probabilities = votes / (votes.sum(1, keepdims=True) + 1e-4)
        return self.decode_labels(query.graph, vote_probabilities, template_matches, query.pins)

    def decode_labels(
        self,
        graph: AttributedGraph,
        vote_probabilities: np.ndarray,
        template_matches: tuple[TemplateMatch, ...],
        pins: Mapping[int, int],
        label_mask: np.ndarray | None = None,
        cut_cost: float = CUT_COST,
        decoding_votes: np.ndarray | None = None,
    ) -> MatchResult:
        """Decode `vote_probabilities` to labels in `label_mask`; by default, the templates'.

        Any `decoding_votes` decide the labels instead, but not the confidences.
        """
        vote_probabilities[list(pins)] = np.eye(LABEL_COUNT)[list(pins.values())]
        weighted_templates = [(match.template, match.weight) for match in template_matches]
        labels, parents = decode_with_unique_lad(
            vote_probabilities if decoding_votes is None else decoding_votes,
            graph,
            template_matches[0].template.side,
            weighted_templates,
            pins,
            label_mask,
            cut_cost,
        )
        features = compute_confidence_features(vote_probabilities, labels, parents, graph)[
            ..., : self.calibration.shape[1]
        ]
        confidences = expit((features * self.calibration).sum(2))
        confidences[list(pins)] = 1
        network_probabilities = graph.descriptors[:, PROBABILITIES].astype(float)
        network_probabilities[list(pins)] = vote_probabilities[list(pins), 1:]
        tree = NamedTree(
            labels, parents, graph.lengths.astype(float), confidences[:, 0], network_probabilities
        )
        trunk_confidence = float(expit(tree.confidence_features @ self.trunk_calibration))
        return MatchResult(
            labels,
            parents,
            vote_probabilities,
            template_matches,
            features,
            confidences,
            tree,
            trunk_confidence,
        )
