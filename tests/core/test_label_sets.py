"""Sparse label sets against plain matrices of flags."""

import numpy as np
import pytest

from scoreline.core.accumulators import MetricOptions, accumulate
from scoreline.core.accumulators.counts import Confusion
from scoreline.core.label_sets import sets_of_lists, sets_of_matrices
from scoreline.core.rows import Rows


def matrices(seed):
    random = np.random.default_rng(seed)
    labels = random.choice([1, 3, 9, 70, 300])
    shares = random.choice([0, 0.02, 0.5, 1], labels, p=[0.4, 0.4, 0.1, 0.1])
    return random.random((2, random.integers(1, 60), labels)) < shares


@pytest.mark.parametrize("seed", range(20))
def test_lists_and_matrices_give_the_distinct_rows_in_dictionary_order(seed):
    flags = matrices(seed)
    _, rows, labels = flags.shape
    distinct, expected = np.unique(flags.reshape(-1, labels), axis=0, return_inverse=True)
    repeated = [tuple(np.tile(part, 2)[::-1] for part in matrix.nonzero()) for matrix in flags]
    for sets, codes in sets_of_matrices(flags), sets_of_lists(repeated, rows, labels):
        assert codes.ravel().tolist() == expected.tolist()
        assert sets.dense(np.arange(len(sets))).tolist() == distinct.tolist()
        assert sets.holds(codes[1], labels - 1).tolist() == flags[1][:, -1].tolist()


@pytest.mark.parametrize("seed", range(20))
def test_marked_cells_count_as_the_matrices_do(seed):
    random, (truth, predicted) = np.random.default_rng(seed), matrices(seed)
    sets, codes = sets_of_matrices([truth, predicted])
    rows, labels = truth.shape
    accumulator = accumulate(Rows("multilabel", *codes, classes=labels, sets=sets), MetricOptions())
    cells = np.array([~truth & ~predicted, ~truth & predicted, truth & ~predicted, truth & predicted])
    for weights in None, random.integers(0, 3, (2, rows)), 10.0 ** random.uniform(-60, 60, (2, rows)):
        expected = (np.ones(rows) if weights is None else weights) @ cells
        np.testing.assert_allclose(accumulator.reweighted(weights).classes.in_order, expected, rtol=1e-12)
    assert accumulator.outcome_of_rows.tolist() == cells[[3, 1, 2]].sum(-1).T.tolist()
    tn, fp, fn, tp = values = random.normal(size=(4, labels))
    expected = (cells * values[:, None]).sum((0, 2))
    np.testing.assert_allclose(accumulator.sum_over_cells(Confusion(tp, fp, fn, tn)), expected, atol=1e-12)
