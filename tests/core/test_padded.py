"""The padded interval against exact quantiles, published values and resampled rows."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

import scoreline
from scoreline.core.inference.clusters import cluster_sums, degrees_of_freedom
from scoreline.core.inference.intervals import Sample
from scoreline.core.inference.spreads import has_spread, spreads_of
from scoreline.core.label_sets import sets_of_matrices
from scoreline.core.metrics import CATALOG, metrics_of
from scoreline.core.rows import Rows
from scoreline.core.tallies.tallier import tallier_of
from scoreline.core.tallies.tally import MetricOptions
from tests.helpers import SCANS, TASKS, codes, post, random_request, refused, span, take

PADDED = {"interval_method": "padded"}


@pytest.mark.parametrize(("tp", "fn"), [(0, 10), (10, 0), (1, 9), (5, 5), (100, 5), (10**9, 10**6)])
def test_a_share_gets_the_interval_of_clopper_and_pearson(tp, fn):
    report = post("/v1/binary", SCANS | PADDED | {"count": [tp, 3, 4, fn]})
    assert report["confusion_matrix"]["fn"] == fn
    expected = proportion_confint(tp, tp + fn, method="beta")
    assert span(report["intervals"]["recall"]) == pytest.approx(expected, abs=0.002)


def test_the_values_worked_out_with_exact_quantiles(shared):
    scans = post("/v1/binary", SCANS | PADDED)["intervals"]
    table = pd.read_csv(shared / "data/two_class_example.csv")
    request = {"y_true": (table.truth == "Class1").tolist(), "y_score": table.Class1.tolist()}
    scored = post("/v1/binary", request | PADDED)["intervals"]
    found = [scans["f1"], scans["mcc"], scans["recall"], scored["roc_auc"], scored["brier"]]
    expected = [[0.8860, 0.9615], [0.6827, 0.8871], [0.8924, 0.9844], [0.9136, 0.9571], [0.0870, 0.1276]]
    np.testing.assert_allclose([span(interval) for interval in found], expected, atol=0.002)


def influence_on(metric, rows, options):
    tallier = tallier_of(rows, options)
    with np.errstate(all="ignore"):
        value = np.array([metric.value(tallier.tallies.tally)])
        return spreads_of([metric], value, Sample(tallier.tallies, tallier=tallier))[0].influence(tallier)


def test_influence_summed_by_patient_gives_the_standard_error_of_obuchowskis_example(shared):
    table = pd.read_csv(shared / "data/obuchowski_mra.csv")
    truth, patient = table.y.to_numpy() == 1, pd.factorize(table.patient)[0]
    rows = Rows("binary", truth, truth, table.reader1.to_numpy(float), cluster=patient)
    sums = cluster_sums(influence_on(CATALOG["roc_auc"], rows, MetricOptions()), rows)
    assert np.sqrt(sums @ sums * 36 / 35) == pytest.approx(0.0107750092, abs=1e-9)


def plain_rows(task, size=600):
    random = np.random.default_rng(0)
    weight, member = random.uniform(0.5, 2, size), random.random((size, 3)) < 0.4
    if task == "multiclass":
        member = random.integers(0, 3, (size, 1)) == np.arange(3)
    odds = np.exp((random.normal(size=member.shape) + 1.5 * member).round(1))
    if task == "multiclass":
        scores = odds / odds.sum(1, keepdims=True)
        return Rows(task, member.argmax(1), scores.argmax(1), scores, weight=weight, classes=3)
    scores = odds / (2 + odds)
    if task == "binary":
        return Rows(task, member[:, 0], scores[:, 0] > 0.5, scores[:, 0], weight=weight)
    sets, codes = sets_of_matrices([member, scores > 0.5])
    return Rows(task, *codes, scores, weight=weight, classes=3, sets=sets)


@pytest.mark.parametrize("task", TASKS)
def test_a_rows_influence_is_the_derivative_by_its_weight(task):
    rows, options, step = plain_rows(task), MetricOptions(ordinal=True, max_fpr=0.3), 1e-4
    tallier = tallier_of(rows, options)
    nudged = tallier.tally(rows.weight + step * np.eye(41, len(rows), -1))
    for metric in metrics_of(task):
        if metric.interval and has_spread(metric) and nudged.has(metric.needs):
            values = metric.values(nudged)
            expected = (values[1:] - values[0]) / step
            # Leaving a row out, and n / (n - 1), differ from the derivative by about one part in the rows.
            tolerance = 0.03 * np.abs(expected).max() + 1e-9
            found = influence_on(metric, rows, options)[:40]
            np.testing.assert_allclose(found, expected, atol=tolerance, err_msg=metric.name)


@pytest.mark.parametrize("task", TASKS)
def test_every_estimate_has_an_interval_by_default(task):
    request = random_request(task, 0, rows=200, weighted=True) | {"groups": {"g": [0, 1] * 100}}
    report = post(f"/v1/{task}", request)
    for result in report, *report["slices"], *report.get("classes", []):
        defined = {name for name, value in result["metrics"].items() if value is not None}
        lacking = defined - result["intervals"].keys()
        assert lacking <= {"ece", "ks", "baseline_accuracy", "baseline_subset_accuracy"}
        for name, interval in result["intervals"].items():
            assert interval["ci_low"] <= result["metrics"][name] <= interval["ci_high"], name


@pytest.mark.parametrize("task", TASKS)
def test_copies_of_a_row_in_its_cluster_add_nothing(task):
    request = random_request(task, 0, rows=300) | PADDED
    copies = take(request, np.arange(300).repeat(5))
    once, blind = (post(f"/v1/{task}", each)["intervals"] for each in (request, copies))
    clustered = post(f"/v1/{task}", copies | {"cluster_id": np.arange(300).repeat(5).tolist()})
    assert clustered["clusters"] == 300 and clustered["intervals"].keys() == once.keys()
    for name, interval in clustered["intervals"].items():
        width, expected, narrow = (np.ptp(span(each)) for each in (interval, once[name], blind[name]))
        assert interval["method"] == "padded" and width > narrow, name
        assert width == pytest.approx(expected, rel=0.3), name


def test_the_names_of_clusters_change_nothing():
    request = random_request("binary", 0, rows=90) | {"groups": {"g": [0, 1] * 45}}
    numbered, named = (
        post("/v1/binary", request | {"cluster_id": [name(row // 3) for row in range(90)]})
        for name in (int, lambda number: f"patient {-number}")
    )
    assert numbered == named


def test_one_cluster_has_no_intervals_and_says_why():
    report = post("/v1/binary", SCANS | {"cluster_id": ["a"] * 4})
    assert (report["intervals"], report["clusters"]) == ({}, 1) and "one_cluster" in codes(report)


@pytest.mark.parametrize("lacking", [None, ""])
def test_rows_without_a_cluster_are_not_taken_for_one(lacking):
    problem = refused("/v1/binary", SCANS | {"cluster_id": ["a", "b", lacking, lacking]})
    assert problem["loc"] == ["body", "cluster_id", 2]


def test_summaries_refuse_clusters():
    assert refused("/v1/binary/summarize", SCANS | {"cluster_id": [1, 2, 3, 4]})["loc"] == [
        "body",
        "cluster_id",
    ]


def test_calibration_bins_get_the_interval_of_clopper_and_pearson():
    request = {"y_true": [1, 0, 1, 0], "y_score": [0.2, 0.2, 0.9, 0.9], "count": [3, 17, 40, 2], "bins": 4}
    low, empty, _, high = post("/v1/binary", request)["calibration"]
    assert span(low) == pytest.approx(proportion_confint(3, 20, method="beta"), abs=0.002)
    assert span(high) == pytest.approx(proportion_confint(40, 42, method="beta"), abs=0.002)
    assert empty["ci_low"] is None


@pytest.mark.parametrize("max_fpr", [0.01, 0.1, 0.3, 0.7])
def test_the_interval_holds_a_value_at_the_end_of_its_range(max_fpr):
    rows = {"y_true": [1, 1, 0, 0], "y_score": [0.1, 0.2, 0.8, 0.9], "max_fpr": max_fpr}
    report = post("/v1/binary", rows)
    for name, interval in report["intervals"].items():
        assert interval["ci_low"] <= report["metrics"][name] <= interval["ci_high"], name


def test_rows_without_any_label_do_not_make_a_metric_certain():
    rows = {"y_true": [[0, 0]], "y_pred": [[1, 1]], "count": [10]}
    intervals = post("/v1/multilabel", rows)["intervals"]
    # Of 20 labels given, none was right. They are no more evidence than 20 independent ones.
    unseen = proportion_confint(0, 20, method="beta")[1] - 0.002
    assert intervals["precision_micro"]["ci_high"] > unseen
    assert intervals["f1_micro"]["ci_high"] > unseen
    assert intervals["hamming_loss"]["ci_low"] < 1 - unseen


@pytest.mark.parametrize("caught", [1, 3, 20])
@pytest.mark.parametrize(("metric", "false_alarms"), [("lr_positive", 10**4), ("lift", 10**6)])
def test_a_large_ratio_that_rests_on_few_positives_is_as_unsure_as_their_share(caught, metric, false_alarms):
    counts = [caught, 10**4 - caught, false_alarms, 10**11]
    report = scoreline.score(y_true=[1, 1, 0, 0], y_pred=[1, 0, 1, 0], count=counts, **PADDED)
    factors = np.array(proportion_confint(caught, 10**4, method="beta")) / (caught / 10**4)
    low, high = np.array(span(report["intervals"][metric])) / report["metrics"][metric]
    assert report["metrics"][metric] > 9
    assert (low, high) == (pytest.approx(factors[0], abs=0.02), pytest.approx(factors[1], rel=0.05))


@pytest.mark.parametrize(("flagged", "warned"), [(1, True), (4, True), (5, False)])
def test_lift_on_a_few_flagged_rows_is_doubted(flagged, warned):
    rows = {"y_true": [1, 1, 0], "y_pred": [1, 0, 0], "count": [flagged, 10, 470]}
    report = scoreline.score(**rows, interval_method="padded")
    doubts = [each["metrics"] for each in report["warnings"] if each["code"] == "interval_may_be_too_narrow"]
    assert doubts == ([["lift"]] if warned else [])


def test_a_variance_that_few_clusters_make_up_has_few_degrees_of_freedom():
    rows = Rows("binary", np.ones(4000, bool), np.ones(4000, bool), cluster=np.arange(4000))
    normal = np.random.default_rng(0).normal(size=4000)
    assert min(degrees_of_freedom(normal, rows)) > 4000
    # Ten equal squares and next to nothing beside them: 2 / (1 / 10 - 1 / 4000).
    few = np.where(np.arange(4000) < 10, 1, -1e-6)
    assert degrees_of_freedom(few, rows) == [np.inf, pytest.approx(20.05, abs=0.01)]


def test_the_scale_of_whole_weights_changes_no_interval():
    rows = {"y_true": [[1, 1, 0], [1, 0, 0], [1, 0, 1]], "y_score": [[0, 0, 0], [0, 1, 1], [1, 1, 1]]}
    whole, small = (
        scoreline.score(task="multilabel", **rows, sample_weight=np.array([2, 1, 2]) * scale)["intervals"]
        for scale in (1, 1e-6)
    )
    for name in ("average_precision_macro", "average_precision_weighted"):
        assert span(small[name]) == pytest.approx(span(whole[name]), abs=1e-9)
