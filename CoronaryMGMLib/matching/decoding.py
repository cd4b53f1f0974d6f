"""Decodes votes to the labels of least cost on a tree, by dynamic programming."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..anatomy import BY_SYNTAX, LABEL_COUNT, OTHER, SAME_ARTERY, SEGMENTS, TRUNKS, can_feed
from .library import AttributedGraph, Template

_FORBIDDEN = 1e4
CUT_COST = 1.5  # of treating a bifurcation as a crossing, or of a fork in a trunk
_PIN_CONFLICT = 1e3
_CHANGE_COST = 0.3  # of different labels on a parent and its child
_MIN_VOTE_PROBABILITY = 1e-3
# (voted, supported). An artery's votes are split among its segments, so each backs the others too.
_SUPPORT = np.eye(LABEL_COUNT) + 0.5 * np.pad(SAME_ARTERY, (1, 0))
_CAN_FEED = np.pad([[can_feed(a, b) for b in SEGMENTS] for a in SEGMENTS], (1, 0))
# A trunk does not fork into two of itself, so a child claims its trunk's bit in the parent's state.
_TRUNK_BIT = np.array(
    [0, *(1 << TRUNKS.index(s.artery) if s.artery in TRUNKS else 0 for s in SEGMENTS)]
)
# The left main ends where it gives off a trunk, so it claims their bits too.
_LEFT_MAIN = BY_SYNTAX["5"].label
_CLAIMED_BITS = _TRUNK_BIT.copy()
_CLAIMED_BITS[_LEFT_MAIN] |= _TRUNK_BIT[BY_SYNTAX["6"].label] | _TRUNK_BIT[BY_SYNTAX["11"].label]
_CLAIMS = np.unique(_CLAIMED_BITS)
_STATES = np.arange(1 << len(TRUNKS))
_PREVIOUS_STATE = _STATES[:, None] & ~_CLAIMS  # (state after a child, its claim) -> state before
_CLAIM_COST = np.where((_STATES[:, None] & _CLAIMS) == _CLAIMS, 0, np.inf)


def _compute_allowed_transitions(
    weighted_templates: Sequence[tuple[Template, float]],
) -> np.ndarray:
    """Return a (parent, child) mask: the anatomy, plus pairs in heavily weighted user templates."""
    transition_votes = np.zeros((LABEL_COUNT, LABEL_COUNT))
    for template, weight in weighted_templates:
        labels, parents = template.graph.labels, template.graph.parents
        transition_votes[labels[parents[parents >= 0]], labels[parents >= 0]] += (
            weight * template.is_user_template
        )
    transition_votes[OTHER.label] = 0
    return np.asarray(_CAN_FEED | (transition_votes > 0.35))


def get_label_mask(templates: Iterable[Template]) -> np.ndarray:
    """Return a (LABEL_COUNT,) mask of the labels that occur in any of `templates`."""
    return np.isin(
        np.arange(LABEL_COUNT), np.concatenate([template.graph.labels for template in templates])
    )


def compute_label_costs(vote_probabilities: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the (nodes, LABEL_COUNT) negative log-likelihoods, weighted by the nodes' lengths."""
    weights = lengths.astype(float).clip(4, 200)[:, None] / 40
    min_probabilities = _MIN_VOTE_PROBABILITY * (1 + (np.arange(LABEL_COUNT) == OTHER.label))
    return np.asarray(-np.log(vote_probabilities @ _SUPPORT + min_probabilities) * weights)


def decode_tree(
    vote_probabilities: np.ndarray,
    graph: AttributedGraph,
    side: str,
    weighted_templates: Sequence[tuple[Template, float]],
    pins: Mapping[int, int],
    label_mask: np.ndarray | None = None,
    cut_cost: float = CUT_COST,
    excluded: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (nodes,) labels and parents of least cost for `vote_probabilities`.

    Labels are `OTHER`, or those of `side` in `label_mask`, which defaults to the templates' labels.
    `excluded` (nodes, LABEL_COUNT) forbids labels per node. The graph is unreliable where vessels
    overlap, so at a bifurcation `cut_cost` buys a fork in a trunk, or detaches a child that cannot
    follow its parent.
    """
    is_allowed = np.array([False, *(segment.side == side for segment in SEGMENTS)])
    if weighted_templates:
        is_allowed &= (
            get_label_mask(template for template, _ in weighted_templates)
            if label_mask is None
            else label_mask
        )
    is_allowed[OTHER.label] = True
    costs = compute_label_costs(vote_probabilities, graph.lengths) + _FORBIDDEN * ~is_allowed
    if excluded is not None:
        costs += _FORBIDDEN * excluded
    for node, label in pins.items():
        costs[node] = np.where(np.arange(LABEL_COUNT) == label, 0, 100 * _FORBIDDEN)
    is_transition_allowed, change_costs = (
        _compute_allowed_transitions(weighted_templates),
        _CHANGE_COST * (1 - np.eye(LABEL_COUNT)),
    )
    # No cut or fork may start a trunk that is pinned elsewhere, and no cut a left main.
    pinned_trunks = np.bitwise_or.reduce(_TRUNK_BIT[[0, *pins.values()]])
    fork_costs, ostium_fork_costs = (
        np.where(bits & pinned_trunks, _FORBIDDEN, cut_cost) for bits in (_CLAIMED_BITS, _TRUNK_BIT)
    )
    cut_costs = np.where(_TRUNK_BIT[_LEFT_MAIN] == _TRUNK_BIT, _FORBIDDEN, fork_costs)
    sibling_counts = np.bincount(graph.parents + 1)[graph.parents + 1] - 1

    # child_costs[node][state, label]: the minimum cost of the children so far, claiming only
    # `state`
    child_costs = np.zeros((len(costs), len(_STATES), LABEL_COUNT))
    choices = {}
    for node in reversed(range(len(costs))):
        costs[node] += child_costs[node, -1]
        if (parent := graph.parents[node]) < 0:
            continue
        # Pins may contradict the anatomy or each other.
        is_pinned = node in pins or parent in pins
        violation_costs = (
            _PIN_CONFLICT if is_pinned else cut_costs if sibling_counts[node] else _FORBIDDEN
        )
        total = np.where(is_transition_allowed, 0, violation_costs) + change_costs + costs[node]
        costs_by_claim = np.where(_CLAIMS[:, None, None] == _CLAIMED_BITS, total, 1e3 * _FORBIDDEN)
        # The left main may run both ways from an ostium that lies within it.
        fork_cost = ostium_fork_costs if parent == 0 and graph.lengths[0] <= 1 else fork_costs
        costs_by_claim[0] = np.minimum(
            costs_by_claim[0], total + (_PIN_CONFLICT if node in pins else fork_cost)
        )
        options = (
            child_costs[parent][_PREVIOUS_STATE] + costs_by_claim.min(2) + _CLAIM_COST[..., None]
        )
        child_costs[parent], choices[node] = (
            options.min(1),
            (options.argmin(1), costs_by_claim.argmin(2)),
        )

    # Only the component that gains most from the left main may contain it.
    roots = np.flatnonzero(graph.parents < 0)
    gains = np.delete(costs[roots], _LEFT_MAIN, 1).min(1) - costs[roots, _LEFT_MAIN]
    costs[np.delete(roots, gains.argmax()), _LEFT_MAIN] += _FORBIDDEN
    labels, states = costs.argmin(1), np.full(len(costs), _STATES[-1])
    parents = graph.parents.copy()
    for node in sorted(choices):
        parent, (best_claims, best_labels) = graph.parents[node], choices[node]
        claim = best_claims[states[parent], labels[parent]]
        labels[node], states[parent] = (
            best_labels[claim, labels[parent]],
            _PREVIOUS_STATE[states[parent], claim],
        )
        if not (
            is_transition_allowed[labels[parent], labels[node]] or node in pins or parent in pins
        ):
            parents[node] = -1
    return labels, parents
