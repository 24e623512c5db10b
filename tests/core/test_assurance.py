"""Thresholds that keep their constraints on new rows."""

import numpy as np
import pytest
from scipy import stats

import scoreline
from tests.helpers import codes, refused


def assured(positives, limit, metric="recall", negatives=100, assurance=0.95, **more):
    """The positives score 1, 2, 3 and so on, and the negatives fall in between."""
    scores = [*range(1, positives + 1), *np.linspace(0.5, positives + 0.5, negatives)]
    limits = [{"metric": metric, "min" if metric == "recall" else "max": limit}]
    rows = {"y_true": [1] * positives + [0] * negatives, "y_score": scores, "max_points": 0}
    return scoreline.threshold(**rows, objective="fpr", constraints=limits, assurance=assurance, **more)


@pytest.mark.parametrize(("positives", "rank"), [(59, 1), (100, 2), (230, 6), (1000, 39)])
def test_recall_is_cut_at_the_order_statistic(positives, rank):
    assert stats.binom.sf(rank - 1, positives, 0.05) >= 0.95 > stats.binom.sf(rank, positives, 0.05)
    answer = assured(positives, 0.95)
    assert (answer["threshold"], answer["rows_needed"], codes(answer)) == (rank, None, [])
    assert assured(positives, 0.05, "fnr")["threshold"] == rank


@pytest.mark.parametrize("seed", range(20))
def test_the_rank_is_the_binomial_one_at_any_size_and_assurance(seed):
    random = np.random.default_rng(seed)
    positives, limit = int(random.integers(60, 900)), random.choice([0.5, 0.8, 0.9])
    assurance = random.choice([0.8, 0.9, 0.99])
    rank = np.count_nonzero(stats.binom.sf(np.arange(positives), positives, 1 - limit) >= assurance)
    assert assured(positives, limit, assurance=assurance)["threshold"] == rank


@pytest.mark.parametrize(("limit", "fewest"), [(0.9, 29), (0.95, 59), (0.99, 299)])
def test_too_few_rows_say_how_many_would_do(limit, fewest):
    assert (assured(fewest - 1, limit)["feasible"], assured(fewest, limit)["feasible"]) == (False, True)
    answer = assured(20, limit, negatives=60)
    assert (answer["threshold"], answer["rows_needed"], codes(answer)) == (
        None,
        4 * fewest,
        ["no_feasible_threshold"],
    )
    assert f"{4 * fewest:,} rows" in str(answer)


def test_no_number_of_rows_assures_what_these_rows_break():
    limits = [{"metric": "precision", "min": 0.9}]
    answer = scoreline.threshold(y_true=[1, 0], y_score=[0.2, 0.8], constraints=limits, assurance=0.9)
    assert (answer["feasible"], answer["rows_needed"]) == (False, None)


def test_an_assurance_needs_a_constraint():
    body = {"y_true": [1, 0], "y_score": [0.8, 0.2], "assurance": 0.95}
    assert refused("/v1/binary/threshold", body)["loc"] == ["body", "assurance"]


def test_precision_and_recall_together_hold_in_the_population():
    """Normal classes three deviations apart, so the true values at a cut are known."""
    limits, held = [{"metric": "precision", "min": 0.8}, {"metric": "recall", "min": 0.6}], []
    for seed in range(25):
        random = np.random.default_rng(seed)
        truth = random.random(1500) < 0.2
        rows = {"y_true": truth, "y_score": random.normal(size=1500) + 3 * truth, "max_points": 0}
        cut = scoreline.threshold(**rows, objective="recall", constraints=limits, assurance=0.95)["threshold"]
        caught, false = 0.2 * stats.norm.sf(cut - 3), 0.8 * stats.norm.sf(cut)
        held.append(0.8 <= caught / (caught + false) < 0.95)
    assert sum(held) >= 24


def test_rows_left_out_bear_out_an_assured_cut():
    assert assured(400, 0.9, bootstrap=200)["out_of_bag"]["feasible_share"] > 0.8


def test_resamples_keep_an_assured_cut_that_is_far_from_the_next_score():
    rows = {"y_true": [1, 0, 1, 0, 0], "y_score": [3, 3, 2, 2, 1], "count": [500, 5, 500, 400, 9595]}
    limits = [{"metric": "fpr", "max": 0.01}]
    answer = scoreline.threshold(**rows, objective="recall", constraints=limits, assurance=0.9, bootstrap=100)
    assert answer["threshold_interval"] == {"ci_low": 3, "ci_high": 3}
    assert answer["out_of_bag"]["metrics"]["recall"] == pytest.approx(0.5, abs=0.02)
