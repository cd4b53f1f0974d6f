from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from CoronaryMGMLib.matching.assignment import solve_assignments
from CoronaryMGMLib.matching.matcher import match_tuples
from CoronaryMGMLib.matching.network import normalize_sinkhorn
from CoronaryMGMLib.matching.synchronise import build_joint_matrix, match_eig, round_matches
from CoronaryMGMLib.training.matcher import compute_matching_loss

seeds, sizes = st.integers(0, 9999), st.integers(1, 9)


@given(seeds, st.integers(1, 5), st.integers(1, 5), st.booleans())
def test_hungarian_is_optimal(seed, rows, columns, ties):
    profit = np.random.default_rng(seed).normal(0.5, 1, (6, rows, columns)).astype(np.float32)
    profit = profit.round() if ties else profit
    matches = solve_assignments(torch.tensor(profit)).numpy()
    assert max(matches.sum(1).max(), matches.sum(2).max()) <= 1
    for matrix, match in zip(profit, matches, strict=True):
        padded = np.pad(matrix.clip(0), ((0, 5 - rows), (0, 5 - columns)))
        best = padded[range(5), [*permutations(range(5))]].sum(1).max()
        assert (matrix * match).sum() == pytest.approx(best, abs=1e-4)


@given(seeds, sizes, sizes, st.sampled_from([1, 100]))
def test_sinkhorn_is_substochastic_symmetric_and_invariant_to_padding(seed, rows, columns, scale):
    scores = torch.randn(1, 9, 9, generator=torch.manual_seed(seed)) * scale
    node_mask = torch.arange(9)[None] < rows, torch.arange(9)[None] < columns
    match = normalize_sinkhorn(scores, *node_mask)
    assert max(match.sum(1).max(), match.sum(2).max()) <= 1 + 1e-5
    torch.testing.assert_close(normalize_sinkhorn(scores.mT, *node_mask[::-1]), match.mT)
    unpadded = normalize_sinkhorn(
        scores[:, :rows, :columns], node_mask[0][:, :rows], node_mask[1][:, :columns]
    )
    torch.testing.assert_close(match[:, :rows, :columns], unpadded)


def test_sinkhorn_nears_a_doubly_stochastic_matrix_when_slack_is_costly():
    node_mask = torch.ones(1, 5, dtype=torch.bool)
    match = normalize_sinkhorn(
        torch.randn(1, 5, 5, generator=torch.manual_seed(0)) + 20, node_mask, node_mask
    )
    torch.testing.assert_close(
        torch.cat([match.sum(1), match.sum(2)]), torch.ones(2, 5), atol=0.01, rtol=0
    )


def make_consistent_blocks(seed, m, n):
    orders = torch.stack(
        [torch.eye(n)[np.random.default_rng([seed, i]).permutation(n)] for i in range(m)]
    )
    return orders[:, None] @ orders[None].mT


def synchronise_blocks(blocks):
    m = len(blocks)
    return match_eig(build_joint_matrix(blocks[None], torch.arange(m)[None]), m)


@given(seeds, st.integers(2, 6), sizes)
def test_consistent_matches_come_back_unchanged(seed, m, n):
    """Here the top eigenvalue is repeated n times."""
    blocks = make_consistent_blocks(seed, m, n)
    torch.testing.assert_close(synchronise_blocks(blocks)[0], blocks[0, 1:], atol=0.01, rtol=0)


@given(seeds, st.integers(5, 6))
def test_the_other_graphs_repair_one_wrong_pair(seed, m):
    """Through the matcher's own solver. Pairwise matching, which is m = 2, keeps the fault."""
    truth = make_consistent_blocks(seed, m, 6)
    blocks = truth.clone()
    blocks[0, 1] = truth[0, 1][[1, 0, 2, 3, 4, 5]]
    blocks[1, 0] = blocks[0, 1].T
    assert torch.equal(match_tuples(blocks[None], m)[2][0, 0], truth[0, 1:])
    assert torch.equal(match_tuples(blocks[None], 2)[2][0, 0, 0], blocks[0, 1])


@given(seeds)
def test_at_the_default_m_a_third_graph_overrules_an_uncertain_wrong_pair(seed):
    truth = make_consistent_blocks(seed, 3, 6)
    blocks = truth.clone()
    blocks[0, 1] = 0.4 * truth[0, 1] + 0.6 * truth[0, 1][[1, 0, 2, 3, 4, 5]]
    blocks[1, 0] = blocks[0, 1].T
    assert torch.equal(match_tuples(blocks[None], 3)[2][0, 0], truth[0, 1:])
    assert not torch.equal(round_matches(blocks[:1, 1])[0], truth[0, 1])


def test_the_loss_is_equation_7():
    match = torch.tensor([[[0.9, 0.1], [0.2, 0.6]]])
    expected = -np.log([0.9, 0.9, 0.8, 0.6]).sum() / 2
    assert compute_matching_loss(match, torch.eye(2)[None], torch.ones(1, 2)) == pytest.approx(
        expected
    )
