"""Gains, gaps, unchanged models, the rows that would settle a check, and the verdicts of pairs."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

import scoreline
from tests.helpers import codes, random_request, refused, span


def check(limit, **fields):
    return scoreline.gate(checks=[limit], **fields)["checks"][0]


def recalls(caught, missed):
    return {
        "y_true": [1, 1, 0],
        "count": [caught, missed, caught + missed],
        "candidate": {"y_pred": [1, 0, 0]},
    }


@pytest.mark.parametrize("metric", ["recall", "fnr"])
@pytest.mark.parametrize(("gain", "verdict"), [(0.05, "pass"), (0.1, "inconclusive"), (0.15, "fail")])
def test_a_gain_of_ten_points(metric, gain, verdict):
    models = {"candidate": {"y_pred": [1, 1, 0]}, "incumbent": {"y_pred": [1, 0, 0]}}
    row = check({"metric": metric, "min_gain": gain}, y_true=[1, 1, 1], count=[800, 100, 100], **models)
    assert (row["verdict"], abs(row["difference"])) == (verdict, pytest.approx(0.1))
    assert f"at least {gain} better" in row["message"]


SAME = {"y_score": [0.9, 0.2, 0.6, 0.1]}


@pytest.mark.parametrize(
    ("limit", "candidate", "incumbent", "verdict", "identical"),
    [
        ({"margin": 0}, SAME, SAME, "pass", True),
        ({"margin": 0.01, "by": "site"}, SAME, SAME, "pass", True),
        ({"min_gain": 0.01}, SAME, SAME, "fail", True),
        ({"margin": 0.01}, SAME | {"threshold": 0.55}, SAME, "inconclusive", False),
        ({"margin": 0.01}, SAME | {"y_pred": [1, 1, 1, 0]}, SAME, "inconclusive", False),
        ({"metric": "roc_auc", "margin": 0}, SAME | {"threshold": 0.7}, SAME, "pass", True),
        ({"metric": "brier", "margin": 0}, SAME | {"y_pred": [1, 1, 1, 0]}, SAME, "pass", True),
        ({"margin": 0, "at": {"metric": "fpr", "max": 0.5}}, SAME | {"threshold": 0.7}, SAME, "pass", True),
        ({"margin": 0.01}, *[{"y_score": [1, 0, 1, 0]}] * 2, "inconclusive", False),
        ({"margin": 0.01}, *[{"y_pred": [1, 0, 1, 0]}] * 2, "inconclusive", False),
    ],
)
def test_an_unchanged_model(limit, candidate, incumbent, verdict, identical):
    rows = {"y_true": [1, 1, 0, 0], "groups": {"site": ["a", "a", "a", "b"]}}
    answer = scoreline.gate(
        **rows, candidate=candidate, incumbent=incumbent, checks=[{"metric": "recall", **limit}]
    )
    assert {(row["verdict"], row["method"] == "identical") for row in answer["checks"]} == {
        (verdict, identical)
    }
    assert ("same scores" in str(answer)) == identical


def sliced(*slices):
    return {
        "y_true": [1, 1] * len(slices),
        "count": [count for counts in slices for count in counts],
        "candidate": {"y_pred": [1, 0] * len(slices)},
        "groups": {"site": [f"s{index}" for index in range(len(slices)) for _ in range(2)]},
    }


def gap(limit, *slices):
    return check({"metric": "recall", "max_gap": limit, "by": "site"}, **sliced(*slices))


def test_the_gap_of_two_slices_is_near_newcombes_interval():
    row = gap(0.1, (900, 100), (800, 200))
    assert (row["verdict"], row["candidate"]) == ("inconclusive", pytest.approx(0.1))
    assert (row["lowest"], row["highest"]) == ({"group": "s1", "value": 0.8}, {"group": "s0", "value": 0.9})
    assert span(row) == pytest.approx(
        confint_proportions_2indep(900, 1000, 800, 1000, method="newcomb"), abs=0.002
    )
    assert [gap(limit, (900, 100), (800, 200))["verdict"] for limit in (0.05, 0.15)] == ["fail", "pass"]


def test_a_gap_allows_for_picking_the_extremes_and_needs_every_slice():
    assert gap(0.01, (900, 100), (855, 145))["verdict"] == "fail"
    assert gap(0.01, (900, 100), (855, 145), *[(880, 120)] * 18)["verdict"] == "inconclusive"
    assert gap(0.1, (900, 100))["undefined"] == "one_slice"
    rows = sliced((900, 100), (900, 100)) | {"y_true": [1, 1, 0, 0]}
    row = check({"metric": "recall", "max_gap": 0.1, "by": "site"}, **rows)
    assert (row["verdict"], row["group"], row["undefined"]) == ("inconclusive", "s1", "no_actual_positives")


@pytest.mark.parametrize(
    ("limit", "loc"),
    [
        ({"max_gap": 0.1}, ["by"]),
        ({"max_gap": 5, "by": "site"}, ["max_gap"]),
        ({"min_gain": 0.1}, ["min_gain"]),
        ({"min_gain": 0.1, "margin": 0.1}, []),
    ],
)
def test_refusals(limit, loc):
    body = sliced((9, 1), (8, 2)) | {"checks": [{"metric": "recall", **limit}]}
    assert refused("/v1/binary/gate", body)["loc"] == ["body", "checks", 0, *loc]


@pytest.mark.parametrize(
    ("caught", "missed", "limit"), [(93, 7, 0.9), (45, 5, 0.85), (17, 3, 0.9), (560, 440, 0.55)]
)
def test_the_rows_needed_settle_four_checks_in_five(caught, missed, limit):
    row = check({"metric": "recall", "min": limit}, **recalls(caught, missed))
    assert f"{row['rows_needed']:,} rows" in row["message"]
    # Exact binomial power, with Clopper and Pearson's interval.
    positives = row["rows_needed"] // 2
    hits = np.arange(positives + 1)
    tails = stats.binom.sf(hits - 1, positives, limit), stats.binom.cdf(hits, positives, limit)
    settled = np.minimum(*tails) <= 0.025
    assert 0.7 < stats.binom.pmf(hits, positives, caught / (caught + missed)) @ settled < 0.9


def test_no_rows_settle_a_value_on_its_limit_and_a_settled_check_needs_none():
    on_it, settled = (check({"metric": "recall", "min": limit}, **recalls(90, 10)) for limit in (0.9, 0.5))
    assert (on_it["verdict"], on_it["rows_needed"], settled["rows_needed"]) == ("inconclusive", None, None)


@pytest.mark.parametrize("faulty", ["candidate", "incumbent"])
def test_an_infinite_loss_is_blamed_on_its_model(faulty):
    models = {
        "candidate": {"y_score": [0.9, 0.2]},
        "incumbent": {"y_score": [0.8, 0.2]},
        faulty: {"y_score": [0, 0.2]},
    }
    message = check({"metric": "log_loss", "margin": 0.1}, y_true=[1, 0], **models)["message"]
    assert (f"the {faulty} gives" in message, "Give rows" in message) == (True, False)


def pair(only_a, only_b, metric="accuracy"):
    models = [{"y_pred": [1, 0, 1]}, {"y_pred": [0, 1, 1]}]
    return scoreline.compare(y_true=[1, 1, 1], count=[only_a, only_b, 16], models=models, metrics=[metric])[
        "pairs"
    ][0]


def test_a_pairs_verdict_follows_its_test_and_its_metrics_direction():
    verdicts = [
        pair(*each)["verdict"]
        for each in [(30, 2), (2, 30), (30, 2, "fnr"), (5, 4), (30, 2, "selection_rate")]
    ]
    assert verdicts == ["a_better", "b_better", "a_better", "no_clear_difference", "no_clear_difference"]
    assert pair(2, 30)["message"].startswith('On accuracy, "model_2" is better')


def test_a_pair_says_which_to_believe_when_its_interval_and_its_test_differ():
    found = pair(13, 4)
    assert found["p_value"] == pytest.approx(stats.binomtest(13, 17).pvalue)
    assert (found["ci_low"] > 0, found["verdict"]) == (False, "a_better")
    assert found["message"].endswith("Go by the exact test.")


def test_a_comparison_at_an_operating_point_ignores_the_scale_of_the_scores():
    rows, at = random_request("binary", 0, rows=600), {"metric": "specificity", "min": 0.9}
    models = [{"y_score": rows["y_score"]}, {"y_score": [100 * score - 70 for score in rows["y_score"]]}]
    answer = scoreline.compare(y_true=rows["y_true"], models=models, at=at, bootstrap=100)
    chosen = scoreline.threshold(**rows, objective="recall", constraints=[at])
    (found,) = answer["pairs"]
    assert (found["metric"], found["difference"], found["a_value"]) == (
        "recall",
        0,
        chosen["report"]["metrics"]["recall"],
    )
    assert answer["models"][0]["report"]["threshold"] == chosen["threshold"]
    with pytest.raises(scoreline.InputError, match="No threshold changes"):
        scoreline.compare(y_true=rows["y_true"], models=models, at=at, metrics=["roc_auc"])


def test_every_decision_counts_the_rows_that_it_dropped():
    rows, model = {"y_true": [1, 0, None, 1], "missing": "drop"}, {"y_score": [0.9, 0.1, 0.5, 0.7]}
    for answer in (
        scoreline.threshold(**rows, **model),
        scoreline.compare(**rows, models=[model, model]),
        scoreline.gate(**rows, candidate=model, checks=[{"metric": "recall", "min": 0}]),
    ):
        assert (answer["n"], answer["dropped"], codes(answer)[0]) == (3, 1, "rows_dropped")


def test_a_float32_threshold_is_given_as_written():
    scores = np.array([0.1, 0.05, 0.7], np.float32)
    answer = scoreline.threshold(y_true=[1, 0, 1], y_score=scores)
    assert (answer["threshold"], answer["report"]["metrics"]["recall"]) == (0.1, 1)


@pytest.mark.parametrize("margin", [0.01, 0.015, 0.02])
def test_the_rows_needed_settle_a_margin_whose_padding_fades_with_more_rows(margin):
    random = np.random.default_rng(0)
    truth, noise = np.arange(60) % 2, random.normal(size=60)
    scores = noise + 1.5 * truth, noise + 1.5 * truth + 0.2 * random.normal(size=60)
    rows = {"y_true": truth, "candidate": {"y_score": scores[0]}, "incumbent": {"y_score": scores[1]}}
    limit = {"metric": "roc_auc", "margin": margin}
    counts = random.multinomial(check(limit, **rows)["rows_needed"], np.full(60, 1 / 60), 150)
    assert 0.7 < np.mean([check(limit, **rows, count=count)["verdict"] == "pass" for count in counts]) < 0.92


def test_a_difference_keeps_within_what_the_options_allow():
    models = {"candidate": {"y_score": [0.1, 0.2, 0.8, 0.9]}, "incumbent": {"y_score": [0.1, 0.6, 0.4, 0.9]}}
    low, high = span(check({"metric": "partial_auc", "margin": 0.01}, y_true=[0, 0, 1, 1], **models))
    assert -0.1 <= low < -0.09 and 0.09 < high <= 0.1


@pytest.mark.parametrize(("slices", "verdict"), [(1, "fail"), (4, "fail"), (5, "inconclusive")])
def test_a_fail_allows_for_the_number_of_slices(slices, verdict):
    # At a true recall of 0.9, 19 misses or more in 100 have a chance between 2.5% / 6 and 2.5% / 5.
    assert 0.025 / 6 < stats.binom.sf(18, 100, 0.1) < 0.025 / 5
    rows = {"y_true": [1] * (slices + 1), "count": [19, 81] + [1000] * (slices - 1)}
    rows |= {"candidate": {"y_pred": [0] + [1] * slices}, "groups": {"day": [0, *range(slices)]}}
    checks = [{"metric": "recall", "min": 0.9, "by": "day"}, {"metric": "recall", "min": 0.5}]
    answer = scoreline.gate(**rows, checks=checks)
    assert [row["verdict"] for row in answer["checks"]] == [verdict] + ["pass"] * slices
    assert ("among 6 checks" in answer["checks"][0]["message"]) == (verdict == "inconclusive")


def test_raw_scores_without_a_threshold_are_judged_by_their_ranking_alone():
    rows, model = {"y_true": [0, 1] * 50}, {"y_score": [-3, 4] * 50}
    checks = [
        {"metric": "recall", "min": 0.5},
        {"metric": "f1", "margin": 0.1},
        {"metric": "roc_auc", "min": 0.5},
    ]
    found = scoreline.gate(**rows, candidate=model, incumbent=model, checks=checks)["checks"]
    assert [(row["verdict"], row["undefined"], row["threshold"]) for row in found] == [
        *[("inconclusive", "no_threshold", None)] * 2,
        ("pass", None, None),
    ]
    assert "Give `threshold`" in found[0]["message"]
    assert [each["metric"] for each in scoreline.compare(**rows, models=[model] * 2)["pairs"]] == ["roc_auc"]
    (pair,) = scoreline.compare(**rows, models=[model] * 2, metrics=["recall"])["pairs"]
    assert (pair["a_value"], pair["undefined"]) == (None, "no_threshold")
    with pytest.raises(scoreline.InputError, match="Give `threshold`"):
        scoreline.diagnose(**rows, **model)
