"""The padded interval against exact quantiles, published values and resampled rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import scoreline
from scoreline.core.accumulators import MetricOptions, accumulate
from scoreline.core.inference.measure import influence_on, measure
from scoreline.core.inference.sample import Sample, in_stacks
from scoreline.core.label_sets import sets_of_matrices
from scoreline.core.metrics import CATALOG, metrics_of
from scoreline.core.rows import Rows
from tests.helpers import SCANS, TASKS, assert_close, codes, post, random_request, refused, span, take


@pytest.mark.parametrize(
    ("tp", "fn"), [(0, 10), (10, 0), (1, 9), (5, 5), (100, 5), (1000, 10**9), (10**9, 10**5)]
)
def test_a_proportion_gets_the_interval_of_clopper_and_pearson(tp, fn):
    report = post("/v1/binary", SCANS | {"count": [tp, 3, 4, fn]})
    assert report["confusion_matrix"]["fn"] == fn
    low, high = span(report["intervals"]["recall"])
    # At each limit, a result as extreme as this one has a chance of 2.5%.
    assert stats.binom.sf(tp - 1, tp + fn, low) == pytest.approx(0.025, rel=1e-5) if tp else low == 0
    assert stats.binom.cdf(tp, tp + fn, high) == pytest.approx(0.025, rel=1e-5) if fn else high == 1


def test_the_values_of_a_separate_implementation(shared):
    scans = post("/v1/binary", SCANS)["intervals"]
    table = pd.read_csv(shared / "data/two_class_example.csv")
    request = {"y_true": (table.truth == "Class1").tolist(), "y_score": table.Class1.tolist()}
    scored = post("/v1/binary", request)["intervals"]
    found = [scans["f1"], scans["mcc"], scans["recall"], scored["roc_auc"], scored["brier"]]
    expected = [[0.8860, 0.9615], [0.6827, 0.8871], [0.8924, 0.9844], [0.9160, 0.9571], [0.0870, 0.1273]]
    np.testing.assert_allclose([span(interval) for interval in found], expected, atol=5e-5)


def test_a_missed_positive_in_an_audit_sample_would_have_the_weight_of_the_unflagged_rows():
    rows = {"y_true": [0, 0, 1], "count": [1838, 1529, 662], "sample_weight": [100, 1, 1]}
    assert span(scoreline.score(**rows, y_pred=[0, 1, 1])["intervals"]["recall"]) == pytest.approx(
        [0.5943, 1], abs=5e-5
    )
    checks = [{"metric": "recall", "min": 0.95}]
    assert scoreline.gate(**rows, candidate={"y_pred": [0, 1, 1]}, checks=checks)["verdict"] == "inconclusive"


def test_precision_at_a_low_prevalence_allows_for_its_only_false_positive_being_bad_luck():
    report = post("/v1/binary", SCANS | {"count": [100, 1, 199, 0], "target_prevalence": 0.001})
    # One batch in ten has a false positive when their true rate is 0.1 in 200, and precision is then 2 / 3.
    assert report["at_prevalence"]["intervals"]["precision"]["ci_high"] > 0.001 / (0.001 + 0.1 / 200)


def test_one_heavy_miss_in_an_audit_sample_may_be_bad_luck():
    rows = {"y_true": [1, 0, 0, 1], "y_pred": [1, 1, 0, 0], "count": [10, 20, 30, 1]}
    # One batch in ten has such a miss when 0.1 are expected, and the true recall is then 10 / 20.
    assert scoreline.score(**rows, sample_weight=[1, 1, 100, 100])["intervals"]["recall"]["ci_high"] > 0.5


def test_an_audit_sample_judged_at_a_higher_threshold_is_not_taken_for_weights_by_class():
    rows = {"y_true": [1, 1, 0, 0, 0], "y_pred": [1, 0, 1, 0, 0], "count": [96, 16, 2, 10, 10]}
    report = scoreline.score(**rows, sample_weight=[1, 1, 1, 1, 20])
    # One unseen miss of weight 20 alone would give this recall.
    assert report["intervals"]["recall"]["ci_low"] < 96 / (112 + 20)


def test_an_audit_sample_judged_at_a_lower_threshold_adds_no_row_heavier_than_its_own():
    # A few of the flagged rows were below the threshold that drew the sample, and so are heavy too.
    rows = {"y_true": [1, 0, 0, 0], "y_pred": [1, 1, 1, 0], "count": [400, 400, 20, 100]}
    low = scoreline.score(**rows, sample_weight=[1, 1, 50, 50])["intervals"]["recall"]["ci_low"]
    mean = 400 / 450
    size = mean * (1 - mean) * 450**2 / (400 * (1 - mean) ** 2 + 50**2 * mean**2)
    assert low == pytest.approx(stats.beta.ppf(0.025, mean * size, (1 - mean) * size))


def test_a_missed_row_of_one_class_may_get_the_prediction_whose_rows_are_heavy():
    # Only 1% of the rows that are predicted as the third class were checked.
    rows = {"y_true": [0, 1, 1, 2], "y_pred": [0, 1, 2, 2], "count": [100, 50_000, 1, 10]}
    report = scoreline.score(task="multiclass", **rows, sample_weight=[1, 1, 100, 100])
    # One such row of the first class would halve its recall.
    assert report["intervals"]["recall_macro"]["ci_low"] < (0.5 + 1 + 1) / 3


def test_a_false_positive_of_one_class_may_be_a_row_of_the_heavy_class():
    rows = {"y_true": [0, 1, 1, 2], "y_pred": [0, 1, 2, 2], "count": [100, 50_000, 1, 10]}
    report = scoreline.score(task="multiclass", **rows, sample_weight=[1, 1, 1, 100])
    # One row of the third class that is taken for the first would halve that one's precision.
    assert report["intervals"]["precision_macro"]["ci_low"] < (0.5 + 1 + 1) / 3


def test_a_patient_whose_scans_all_fail_is_allowed_for():
    patients = np.arange(40).repeat(25)
    rows = {"y_true": patients < 20, "y_pred": (patients < 20) & (np.arange(1000) % 250 > 0)}
    # Twenty sick patients with no such failure do not show that fewer than one in twenty has it.
    assert scoreline.score(**rows, cluster_id=patients)["intervals"]["recall"]["ci_low"] < 0.95
    assert scoreline.score(**rows)["intervals"]["recall"]["ci_low"] > 0.98


def test_weights_that_follow_the_class_cost_recall_nothing():
    weighted, plain = (post("/v1/binary", SCANS | {"sample_weight": each}) for each in ([1, 20, 20, 1], None))
    assert span(weighted["intervals"]["recall"]) == pytest.approx(span(plain["intervals"]["recall"]))


def test_two_classes_that_were_thinned_out_cost_the_mean_recall_nothing():
    rows = {"y_true": [0, 0, 0, 1, 1, 1, 2, 2, 2], "y_pred": [0, 1, 2] * 3}
    rows["count"] = [200, 20, 20, 20, 200, 20, 20, 20, 200]
    weighted, plain = (
        scoreline.score(task="multiclass", **rows, sample_weight=each)["intervals"]["recall_macro"]
        for each in ([100] * 6 + [1] * 3, None)
    )
    assert span(weighted) == pytest.approx(span(plain), abs=0.002)


@pytest.mark.parametrize("metric", ["precision_micro", "recall_micro", "f1_micro"])
def test_a_pooled_metric_allows_for_a_heavy_row_being_wrong_as_accuracy_does(metric):
    # The third class is heavy and has no error. The light classes are often taken for it.
    rows = {"y_true": [0, 0, 1, 1, 2], "y_pred": [0, 2, 1, 2, 2], "count": [400, 20, 400, 20, 10]}
    rows["sample_weight"] = [1, 1, 1, 1, 20]
    intervals = scoreline.score(task="multiclass", **rows)["intervals"]
    # With one label in each row, these metrics are the accuracy.
    assert span(intervals[metric]) == pytest.approx(span(intervals["accuracy"]), abs=0.01)


def test_a_difference_in_log_loss_of_two_classes_has_the_interval_of_the_binary_task():
    random = np.random.default_rng(0)
    truth, metrics = random.integers(0, 2, 60), ["log_loss"]
    scores = [1 / (1 + np.exp(3 - 6 * truth - random.normal(size=60))) for _ in range(2)]
    binary, multiclass = (
        scoreline.compare(task=task, y_true=truth, models=[{"y_score": x} for x in given], metrics=metrics)
        for task, given in (("binary", scores), ("multiclass", [np.stack([1 - x, x], 1) for x in scores]))
    )
    assert span(multiclass["pairs"][0]) == pytest.approx(span(binary["pairs"][0]), rel=1e-6)


def test_strata_give_the_added_row_the_weight_of_the_heaviest_one():
    rows = {"y_true": [1, 0, 0, 1], "y_pred": [1, 0, 0, 0], "count": [200, 30, 300, 9]}
    rows["sample_weight"] = [1, 1, 50, 50]

    def lower_limit(strata):
        return scoreline.score(**rows, strata=strata)["intervals"]["precision"]["ci_low"]

    # One more false positive of weight 50 gives 0.8, with the variance (200 * 0.2^2 + 50^2 * 0.8^2) / 250^2.
    size = 0.8 * 0.2 * 250**2 / (200 * 0.2**2 + 50**2 * 0.8**2)
    assert lower_limit(["city", "city", "country", "country"]) == pytest.approx(
        stats.beta.ppf(0.025, 0.8 * size, 0.2 * size)
    )
    # Strata that fix the prediction show that a flagged row is never a heavy one.
    assert (
        lower_limit(["flagged", "near", "far", "far"])
        == lower_limit(None)
        == pytest.approx(0.025 ** (1 / 200), abs=0.002)
    )


@np.errstate(all="ignore")
def influence_of_rows(metric, rows, options):
    sample = Sample.of(rows, options)
    return influence_on(metric, np.array(metric.value(sample.counts)), sample).of_rows()


def test_influence_summed_by_patient_gives_the_standard_error_of_obuchowskis_example(shared):
    table = pd.read_csv(shared / "data/obuchowski_mra.csv")
    truth, patient = table.y.to_numpy() == 1, pd.factorize(table.patient)[0]
    rows = Rows("binary", truth, truth, table.reader1.to_numpy(float), cluster=patient)
    sums = np.bincount(patient, influence_of_rows(CATALOG["roc_auc"], rows, MetricOptions()))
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
    tallier = accumulate(rows, options)
    nudged = tallier.reweighted(rows.weight + step * np.eye(41, len(rows), -1))
    for metric in metrics_of(task):
        if metric.form and (task != "binary" or metric.needs != "matrix") and nudged.has(metric.needs):
            values = metric.values(nudged)
            expected = (values[1:] - values[0]) / step
            # Leaving a row out, and n / (n - 1), differ from the derivative by about one part in the rows.
            tolerance = 0.03 * np.abs(expected).max() + 1e-9
            found = influence_of_rows(metric, rows, options)[:40]
            np.testing.assert_allclose(found, expected, atol=tolerance, err_msg=metric.name)


@pytest.mark.parametrize("task", TASKS)
def test_every_estimate_has_an_interval_by_default(task):
    request = random_request(task, 0, rows=200, weighted=True) | {"groups": {"g": [0, 1] * 100}}
    report = post(f"/v1/{task}", request)
    for result in report, *report["slices"], *report.get("classes", []):
        defined = {name for name, value in result["metrics"].items() if value is not None}
        lacking = defined - result["intervals"].keys()
        assert lacking <= {"ece", "ks", "baseline_accuracy", "baseline_subset_accuracy", "baseline_cost"}
        for name, interval in result["intervals"].items():
            assert interval["ci_low"] <= result["metrics"][name] <= interval["ci_high"], name


@pytest.mark.parametrize("task", TASKS)
def test_copies_of_a_row_in_its_cluster_add_nothing(task):
    request = random_request(task, 0, rows=300)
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
    assert span(low) == pytest.approx(proportion_confint(3, 20, method="beta"))
    assert span(high) == pytest.approx(proportion_confint(40, 42, method="beta"))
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
    report = scoreline.score(y_true=[1, 1, 0, 0], y_pred=[1, 0, 1, 0], count=counts)
    factors = np.array(proportion_confint(caught, 10**4, method="beta")) / (caught / 10**4)
    low, high = np.array(span(report["intervals"][metric])) / report["metrics"][metric]
    assert report["metrics"][metric] > 9
    assert (low, high) == (pytest.approx(factors[0], abs=0.02), pytest.approx(factors[1], rel=0.05))


def test_clusters_of_one_row_are_independent_rows():
    request = random_request("binary", 0, rows=40)
    assert_close(
        *(post("/v1/binary", request | {"cluster_id": ids})["intervals"] for ids in (None, [*range(40)])),
        1e-8,
    )


def test_a_batch_without_errors_counts_its_clusters_and_not_its_rows():
    rows = {"y_true": [1] * 30, "y_pred": [1] * 30, "count": [50] * 30, "cluster_id": list(range(30))}
    assert scoreline.score(**rows)["intervals"]["recall"]["ci_low"] == pytest.approx(
        0.025 ** (1 / 30), abs=0.015
    )


def test_only_the_clusters_that_hold_positives_count_for_recall():
    def lower_limit(healthy):
        patients = np.arange(4 + healthy).repeat(20)
        rows = {"y_true": patients < 4, "y_pred": np.arange(len(patients)) % 25 < 18, "cluster_id": patients}
        return scoreline.score(**rows)["intervals"]["recall"]["ci_low"]

    assert lower_limit(200) <= lower_limit(0)


@pytest.mark.parametrize(("clusters", "said"), [(9, True), (10, False)])
def test_every_answer_says_when_the_clusters_are_few(clusters, said):
    request = random_request("binary", 0, rows=90) | {"cluster_id": [row % clusters for row in range(90)]}
    model, checks = {"y_score": request.pop("y_score")}, [{"metric": "recall", "min": 0.5}]
    for answer in (
        scoreline.score(**request, **model),
        scoreline.diagnose(**request, **model),
        scoreline.threshold(**request, **model),
        scoreline.compare(**request, models=[model, model]),
        scoreline.gate(**request, candidate=model, checks=checks),
    ):
        opening = " ".join(str(answer).split("\n\n")[:3]).replace("\n", " ")
        assert (f"only {clusters} clusters" in " ".join(opening.split())) == said


def test_slices_of_the_cluster_column_get_intervals_from_their_own_rows():
    request, sites = random_request("binary", 0, rows=120), [row % 3 for row in range(120)]
    request["groups"] = {"site": sites}
    clustered, plain = (post("/v1/binary", request | {"cluster_id": ids}) for ids in (sites, None))
    assert [each["intervals"] for each in clustered["slices"]] == [
        each["intervals"] for each in plain["slices"]
    ]
    assert "slices_are_clusters" in codes(clustered)
    model, check = {"y_score": request.pop("y_score")}, {"metric": "recall", "min": 0.5, "by": "site"}
    gate = scoreline.gate(**request, cluster_id=sites, candidate=model, checks=[check])
    assert [span(row) for row in gate["checks"]] == [
        span(each["intervals"]["recall"]) for each in plain["slices"]
    ]
    assert "slices_are_clusters" in codes(gate)


@pytest.mark.parametrize("design", [None, "sample_weight", "cluster_id", "strata"])
@pytest.mark.parametrize("task", TASKS)
def test_a_gate_has_the_intervals_of_the_report_its_slices_and_its_classes(task, design):
    request = random_request(task, 0, rows=150, weighted=design in ("sample_weight", "strata"))
    if design in ("cluster_id", "strata"):
        request[design] = [row % 17 for row in range(150)]
    request["groups"] = {"half": [row // 75 for row in range(150)]}
    report = scoreline.score(task=task, **request)
    model = {"y_score": request.pop("y_score")}
    asked = [({}, report), ({"by": "half"}, report["slices"][0])]
    asked += [({"label": each["label"]}, each) for each in report.get("classes", [])[:1]]
    for where, result in asked:
        checks = [{"metric": name, "min": 0, **where} for name in result["intervals"]]
        rows = scoreline.gate(task=task, **request, candidate=model, checks=checks)["checks"]
        found = {row["metric"]: span(row) for row in rows if row["group"] in (None, "0")}
        assert_close(found, {name: span(each) for name, each in result["intervals"].items()})


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("metric", ["f1", "roc_auc", "brier", "lr_positive"])
def test_the_interval_of_a_difference_reaches_zero_at_the_level_of_its_p_value(metric, clustered):
    request = random_request("binary", 0, rows=200, weighted=True)
    scores = np.array(request.pop("y_score"))
    worse = np.where(np.arange(200) % 9, scores, 1 - scores)
    request |= {"models": [{"y_score": scores}, {"y_score": worse}], "metrics": [metric]}
    request["cluster_id"] = np.arange(200) // 20 if clustered else None
    (pair,) = scoreline.compare(**request)["pairs"]
    (at_p,) = scoreline.compare(**request, confidence_level=1 - pair["p_value"])["pairs"]
    assert min(np.abs(span(at_p))) == pytest.approx(0, abs=1e-7)


def test_the_scale_of_whole_weights_changes_no_interval():
    rows = {"y_true": [[1, 1, 0], [1, 0, 0], [1, 0, 1]], "y_score": [[0, 0, 0], [0, 1, 1], [1, 1, 1]]}
    whole, small = (
        scoreline.score(task="multilabel", **rows, sample_weight=np.array([2, 1, 2]) * scale)["intervals"]
        for scale in (1, 1e-6)
    )
    for name in ("average_precision_macro", "average_precision_weighted"):
        assert span(small[name]) == pytest.approx(span(whole[name]), abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_a_few_rows_of_any_design_give_finite_limits_around_the_value(task):
    random = np.random.default_rng(0)
    for seed in range(40):
        size = int(random.integers(1, 9))
        request = take(random_request(task, 3 * seed, weighted=seed % 4 > 0), random.integers(0, 20, size))
        for column in random.choice(["cluster_id", "count", "strata"][: 2 + (seed % 4 > 0)], 2):
            request[column] = random.integers(1, 4, size).tolist()
        request |= {
            "groups": {"g": random.integers(0, 2, size).tolist()},
            "bootstrap": 50 * (seed % 5 == 0) or None,
        }
        request |= (
            {"binary": {"target_prevalence": 0.01}, "multiclass": {"ordinal": True}}.get(task, {})
            if seed % 2
            else {}
        )
        scores = request.pop("y_score")
        names = [metric.name for metric in metrics_of(task) if metric.interval and not metric.is_maximum]
        models = [{"y_score": scores}, {"y_score": scores[::-1]}]
        answer = post(f"/v1/{task}/compare", request | {"models": models, "metrics": names})
        found = [(pair["difference"], pair) for pair in answer["pairs"] if pair["method"]]
        report = answer["models"][0]["report"]
        for result in filter(
            None, [report, report.get("at_prevalence"), *report["slices"], *report.get("classes", [])]
        ):
            found += [(result["metrics"][name], each) for name, each in result["intervals"].items()]
        for value, interval in found:
            assert -np.inf < interval["ci_low"] <= value <= interval["ci_high"] < np.inf, (seed, interval)
            assert 0 <= interval.get("p_value", 0) <= 1, (seed, interval)


def test_a_mean_over_rows_without_moments_works_on_stacks():
    brier = CATALOG["brier"]
    plain = replace(brier, form=replace(brier.form, moments=lambda t: None))
    truth, scores = np.array([True, False, False]), np.array([0.9, 0.3, 0.5])
    slices = [Rows("binary", truth[:n], scores[:n] >= 0.5, scores[:n]) for n in (2, 3)]
    ((_, stack),) = in_stacks([Sample.of(rows, MetricOptions()) for rows in slices])
    errors = np.array([0.01, 0.09, 0.25])
    variance = influence_on(plain, plain.values(stack.counts), stack).variance
    assert variance == pytest.approx([errors[:2].var() / 2, errors.var() / 3])
    # A stack of classes has no rows, so the metric has its value there but no interval.
    found = measure([plain], Sample(stack.weightings))
    assert found.value[0] == pytest.approx([0.05, 0.35 / 3])
    assert np.isnan(found.limits(0.95)).all()
