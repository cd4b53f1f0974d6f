"""Trains one method on one fold, and tests it."""

from copy import deepcopy

import numpy as np
import torch

from CoronaryMGMLib.anatomy import ARTERIES
from CoronaryMGMLib.matching.graphs import GraphBatch
from CoronaryMGMLib.training.evaluation import COLUMNS

from .data import RANKS, group_comparable_graphs

_BATCH_SIZE, _STEPS_PER_VALIDATION, _MAX_STALLED_VALIDATIONS, _MAX_PLATEAUS = 4, 40, 3, 2


def _build_validation_batches(validation, training):
    """Fixed batches of a held-out graph and two training graphs of its kind."""
    training = group_comparable_graphs(training)
    return [
        GraphBatch.from_graphs([*graphs, *training[kind][:2]])
        for kind, graphs in group_comparable_graphs(validation).items()
        if training[kind]
    ]


def train_method(method, graphs, validation, learning_rate=1e-3, max_validations=100):
    """Adam on batches of one kind, until the held-out loss stops falling by a hundredth.

    Each time that it has stalled, the best weights return and the rate falls to a third.
    """
    rng, optimiser = (
        np.random.default_rng(0),
        torch.optim.Adam(method.parameters(), learning_rate, fused=True),
    )
    groups = [group for group in group_comparable_graphs(graphs).values() if len(group) > 1]
    sizes, validation_batches = (
        np.array([len(group) for group in groups]),
        _build_validation_batches(validation, graphs),
    )
    best_state, min_loss, stalled_count = None, np.inf, 0
    for _ in range(max_validations):
        method.train()
        for _ in range(_STEPS_PER_VALIDATION):
            group = groups[rng.choice(len(groups), p=sizes / sizes.sum())]
            optimiser.zero_grad()
            method.compute_loss(
                GraphBatch.from_graphs(
                    [group[i] for i in rng.permutation(len(group))[:_BATCH_SIZE]]
                )
            ).backward()
            torch.nn.utils.clip_grad_norm_(method.parameters(), 1)
            optimiser.step()
        with torch.no_grad():
            loss = sum(
                method.eval().compute_loss(batch) * len(batch.labels)
                for batch in validation_batches
            )
        if loss < 0.99 * min_loss:
            best_state, min_loss = deepcopy(method.state_dict()), loss
            stalled_count -= stalled_count % _MAX_STALLED_VALIDATIONS
        elif (stalled_count := stalled_count + 1) % _MAX_STALLED_VALIDATIONS == 0:
            method.load_state_dict(best_state)
            optimiser.param_groups[0]["lr"] /= 3
            if stalled_count == _MAX_STALLED_VALIDATIONS * _MAX_PLATEAUS:
                break
    method.load_state_dict(best_state)
    return method.eval()


@torch.no_grad()
def evaluate_method(method, graphs, templates, m, same_diameter=False, min_templates=0):
    """Return the confusion counts and the fraction of cases with m - 1 comparable templates."""
    counts, covered_count = np.zeros((len(ARTERIES), len(COLUMNS)), int), 0
    template_groups = group_comparable_graphs(templates, same_diameter)
    for kind, cases in group_comparable_graphs(graphs, same_diameter).items():
        for case in cases if len(template_groups[kind]) >= max(m - 1, min_templates) else ():
            votes = method.compute_votes(GraphBatch.from_graphs([case, *template_groups[kind]]), m)
            np.add.at(counts, (case.labels // RANKS, votes.argmax(1).numpy()), 1)
            covered_count += 1
    return counts, covered_count / len(graphs)
