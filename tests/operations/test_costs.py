"""Costs and the hand-off. The expected values come from trying every threshold, one row at a time."""

import numpy as np
import pandas as pd
import pytest

import scoreline
from scoreline import InputError
from tests.commands import command
from tests.helpers import client, post

CLASSES = ["a", "b", "c", "d"]
COSTS = [{"actual": "a", "predicted": "b", "cost": 10}, {"actual": "c", "predicted": "a", "cost": 0.5}]


def payments(seed=0, size=300):
    random = np.random.default_rng(seed)
    truth = random.random(size) < 0.25
    scores = [(1 / (1 + np.exp(2 - gap * truth - random.normal(size=size)))).round(2) for gap in (2.5, 0.5)]
    return truth.astype(int), scores, random.lognormal(2, 1, size).round(2)


def binary_cost(truth, scores, threshold, fp, fn, factors=1.0, weights=None):
    flagged = scores >= threshold
    return np.average(
        (fp * (flagged & (truth == 0)) + fn * (~flagged & (truth == 1))) * factors, weights=weights
    )


def every_threshold(scores):
    return [*np.unique(scores), np.inf]


def tickets(seed=0, size=400):
    random = np.random.default_rng(seed)
    truth = random.integers(0, 4, size)
    odds = np.exp(random.normal(size=(size, 4)) + 2 * np.eye(4)[truth])
    scores = odds / odds.sum(1, keepdims=True)
    return truth, scores, {"task": "multiclass", "y_true": np.take(CLASSES, truth), "labels": CLASSES}


def routing_cost(truth, scores, threshold, handoff, factors=1.0):
    prices = 1 - np.eye(4)
    prices[0, 1], prices[2, 0] = 10, 0.5
    return np.where(scores.max(1) >= threshold, prices[truth, scores.argmax(1)] * factors, handoff).mean()


def tags(seed=0, size=200):
    random = np.random.default_rng(seed)
    truth = random.random((size, 3)) < [0.1, 0.3, 0.6]
    scores = (1 / (1 + np.exp([3, 1, 0] - 2 * truth - random.normal(size=(size, 3))))).round(2)
    return truth.astype(int), scores


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("design", ["plain", "row_cost", "sample_weight", "count"])
def test_costs_choose_the_cheapest_threshold(seed, design):
    truth, (scores, _), amounts = payments(seed)
    factors, weights, more = 1.0, None, {}
    if design != "plain":
        factors = more["row_cost"] = amounts
    if design in ("sample_weight", "count"):
        weights = more[design] = np.random.default_rng(seed).integers(1, 5, len(truth))
    answer = scoreline.threshold(y_true=truth, y_score=scores, cost_fn=3, **more)
    costs = {t: binary_cost(truth, scores, t, 1, 3, factors, weights) for t in [*every_threshold(scores), 0]}
    metrics = answer["report"]["metrics"]
    assert answer["objective"] == "cost"
    assert metrics["cost"] == pytest.approx(min(costs.values()))
    assert metrics["baseline_cost"] == pytest.approx(min(costs[0], costs[np.inf]))
    for point in answer["curve"]:
        expected = binary_cost(truth, scores, point["threshold"], 1, 3, factors, weights)
        assert point["metrics"]["cost"] == pytest.approx(expected)


def test_the_defaults_that_a_generated_client_sends_are_no_costs():
    truth, (new, old), _ = payments()
    sent = {"y_true": truth, "cost_fp": 1, "cost_fn": 1}
    assert scoreline.threshold(**sent, y_score=new)["objective"] == "youden_j"
    pairs = scoreline.compare(**sent, models=[{"y_score": new}, {"y_score": old}])["pairs"]
    assert [pair["metric"] for pair in pairs] == ["accuracy", "roc_auc"]


def test_row_cost_can_apply_to_misses_alone():
    rows = {"y_true": [1, 1, 0, 0], "y_pred": [0, 1, 1, 0], "row_cost": [100, 50, 20, 10], "cost_fp": 5}
    assert scoreline.score(**rows)["metrics"]["cost"] == (100 + 5 * 20) / 4
    metrics = scoreline.score(**rows, row_cost_for="fn")["metrics"]
    assert (metrics["cost"], metrics["baseline_cost"]) == ((100 + 5) / 4, 10 / 4)


def test_row_order_changes_nothing_and_slices_have_their_own_cost():
    truth, (scores, _), amounts = payments()
    site, order = np.arange(len(truth)) % 3, np.random.default_rng(1).permutation(len(truth))
    first, second = (
        scoreline.threshold(y_true=truth[i], y_score=scores[i], row_cost=amounts[i], groups={"site": site[i]})
        for i in (slice(None), order)
    )
    assert dict(first) == dict(second)
    for value, result in enumerate(first["report"]["slices"]):
        own, interval = site == value, result["intervals"]["cost"]
        expected = binary_cost(truth[own], scores[own], first["threshold"], 1, 1, amounts[own])
        assert interval["ci_low"] < result["metrics"]["cost"] == pytest.approx(expected)


def test_a_comparison_gives_each_model_its_cheapest_threshold_unless_it_has_one():
    truth, (good, poor), amounts = payments()
    rows = {"y_true": truth, "cost_fn": 4, "row_cost": amounts, "bootstrap": 200}

    def lowest(scores):
        return min(binary_cost(truth, scores, t, 1, 4, amounts) for t in every_threshold(scores))

    # At 0.5 the good model would flag nothing, and lose.
    (pair,) = scoreline.compare(**rows, models=[{"y_score": good / 4}, {"y_score": poor}])["pairs"]
    assert (pair["metric"], pair["verdict"], pair["method"]) == ("cost", "a_better", "padded_bootstrap")
    assert (pair["a_value"], pair["b_value"]) == pytest.approx((lowest(good), lowest(poor)))
    for fixed in {"y_score": poor, "threshold": 0.5}, {"y_pred": (poor >= 0.5).astype(int)}:
        (pair,) = scoreline.compare(**rows, models=[fixed, {"y_score": good}])["pairs"]
        at_half = binary_cost(truth, poor, 0.5, 1, 4, amounts)
        assert (pair["a_value"], pair["b_value"]) == pytest.approx((at_half, lowest(good)))
        assert pair["ci_low"] < pair["difference"] < pair["ci_high"]
    (pair,) = scoreline.compare(**rows, threshold=0.5, models=[{"y_score": good}, {"y_score": poor}])["pairs"]
    assert (pair["b_value"], pair["method"]) == (pytest.approx(at_half), "padded")


def test_rows_under_min_confidence_are_handed_off():
    truth, scores, rows = tickets()
    factors = np.arange(len(truth)) % 5
    answered, right = scores.max(1) >= 0.6, scores.argmax(1) == truth
    options = {"costs": COSTS, "cost_handoff": 0.4, "min_confidence": 0.6, "row_cost": factors}
    by_confidence = {"y_pred": np.take(CLASSES, scores.argmax(1)), "confidence": scores.max(1)}
    for output in {"y_score": scores}, by_confidence:
        metrics = scoreline.score(**rows, **output, **options)["metrics"]
        assert metrics["coverage"] == pytest.approx(answered.mean())
        assert metrics["selective_accuracy"] == pytest.approx(right[answered].mean())
        assert metrics["cost"] == pytest.approx(routing_cost(truth, scores, 0.6, 0.4, factors))
        assert metrics["baseline_cost"] == 0.4
        assert metrics["ece"] == pytest.approx(scoreline.score(**rows, **output)["metrics"]["ece"])


def test_the_multiclass_baseline_is_the_cheapest_constant_answer():
    truth, scores, rows = tickets()
    report = scoreline.score(**rows, y_score=scores, costs=COSTS)
    constant = [routing_cost(truth, np.eye(4)[np.full(len(truth), k)], 0, 0) for k in range(4)]
    assert report["metrics"]["baseline_cost"] == pytest.approx(min(constant))
    assert report["classes"][0]["undefined"]["cost"] == "not_per_class"


@pytest.mark.parametrize("seed", range(3))
def test_the_handoff_is_the_best_of_every_threshold(seed):
    truth, scores, rows = tickets(seed)
    confidence, right = scores.max(1), scores.argmax(1) == truth
    answer = scoreline.threshold(**rows, y_score=scores, costs=COSTS, cost_handoff=0.3)
    lowest = min(routing_cost(truth, scores, t, 0.3) for t in every_threshold(confidence))
    assert answer["report"]["metrics"]["cost"] == pytest.approx(lowest)
    again = scoreline.score(
        **rows, y_score=scores, costs=COSTS, cost_handoff=0.3, min_confidence=answer["threshold"]
    )
    assert dict(again) == answer["report"]

    limit = [{"metric": "selective_accuracy", "min": 0.9}]
    widest = max((confidence >= t).mean() for t in confidence if right[confidence >= t].mean() >= 0.9)
    plain, assured = (
        scoreline.threshold(**rows, y_score=scores, constraints=limit, assurance=assurance)["report"][
            "metrics"
        ]
        for assurance in (None, 0.8)
    )
    assert assured["coverage"] < plain["coverage"] == pytest.approx(widest)


def test_no_threshold_answers_a_row_without_a_prediction():
    rows = {"y_true": ["a", "b", "a"], "y_pred": ["a", "b", "?"], "confidence": [0.9, 0.6, 0.99]}
    answer = scoreline.threshold(task="multiclass", **rows, unknown_predictions="wrong", cost_handoff=2)
    assert (answer["threshold"], answer["report"]["metrics"]["cost"]) == (0.6, 2 / 3)


def test_models_of_many_classes_or_labels_are_compared_at_their_cheapest_thresholds():
    truth, scores, rows = tickets()
    models = [{"y_score": scores}, {"y_score": scores[::-1]}]
    (pair,) = scoreline.compare(**rows, models=models, costs=COSTS, cost_handoff=0.3, bootstrap=100)["pairs"]
    lowest = min(routing_cost(truth, scores, t, 0.3) for t in every_threshold(scores.max(1)))
    assert (pair["a_value"], pair["verdict"]) == (pytest.approx(lowest), "a_better")

    truth, scores = tags()
    models = [{"y_score": scores}, {"y_score": scores[::-1]}]
    (pair,) = scoreline.compare(task="multilabel", y_true=truth, models=models, cost_fn=3, bootstrap=100)[
        "pairs"
    ]
    columns = zip(truth.T, scores.T, strict=True)
    lowest = sum(min(binary_cost(y, p, t, 1, 3) for t in every_threshold(p)) for y, p in columns)
    assert (pair["a_value"], pair["verdict"]) == (pytest.approx(lowest), "a_better")


def test_each_label_gets_its_own_threshold():
    truth, scores = tags()
    rows = {"task": "multilabel", "y_true": truth, "y_score": scores}
    answer = scoreline.threshold(**rows, objective="f1")
    for y, p, result in zip(truth.T, scores.T, answer["report"]["classes"], strict=True):
        best = max(2 * (y & (p >= t)).sum() / (y.sum() + (p >= t).sum()) for t in p)
        assert result["metrics"]["f1"] == pytest.approx(best)
    assert dict(scoreline.score(**rows, threshold=answer["thresholds"])) == answer["report"]
    with pytest.raises(InputError, match="2 thresholds for 3 labels"):
        scoreline.score(**rows, threshold=[0.1, 0.2])


def test_a_label_without_a_threshold_is_named():
    rows = {"y_true": [[1, 0], [0, 0]], "y_score": [[0.8, 0.3], [0.1, 0.2]], "labels": ["x", "y"]}
    answer = scoreline.threshold(task="multilabel", **rows)
    assert (answer["feasible"], answer["thresholds"], answer["report"]) == (False, [0.8, None], None)
    assert answer["warnings"][0]["message"].startswith('For "y": No threshold')
    assert "Label Threshold x 0.8 y none" in " ".join(repr(answer).split())


def test_summaries_give_the_cost_or_refuse_by_name():
    truth, scores, rows = tickets()
    halves = [
        scoreline.summarize(
            **rows | {"y_true": rows["y_true"][i::2]}, y_score=scores[i::2], min_confidence=0.6
        )
        for i in (0, 1)
    ]
    merged = scoreline.merge(halves, costs=COSTS, cost_handoff=2)["report"]
    assert merged["metrics"]["cost"] == pytest.approx(routing_cost(truth, scores, 0.6, 2))
    assert merged["min_confidence"] == 0.6
    assert "cost" in merged["intervals"]
    with pytest.raises(InputError, match="do not keep `row_cost`"):
        scoreline.summarize(y_true=[0, 1], y_pred=[0, 1], row_cost=[1, 2])


def test_a_gate_checks_the_cost():
    truth, scores, rows = tickets()
    value = routing_cost(truth, scores, 0.6, 0.3)
    checks = [{"metric": "cost", "max": 3 * value}, {"metric": "cost", "max": value / 3}]
    options = {"costs": COSTS, "cost_handoff": 0.3, "min_confidence": 0.6}
    found = scoreline.gate(**rows, candidate={"y_score": scores}, checks=checks, **options)["checks"]
    assert [each["verdict"] for each in found] == ["pass", "fail"]
    assert (found[0]["candidate"], found[0]["baseline"]) == pytest.approx((value, 0.3))


@pytest.mark.parametrize(
    ("entry", "loc", "message"),
    [
        ({"actual": "b", "predicted": "a", "cost": -1}, ("costs", 2, "cost"), 'taking "b" for "a" is -1'),
        ({"actual": "b", "predicted": "a", "cost": np.inf}, ("costs", 2, "cost"), "finite"),
        ({"actual": "b", "predicted": "z", "cost": 1}, ("costs", 2, "predicted"), '"z" is not among'),
        ({"actual": "A", "predicted": "b", "cost": 1}, ("costs", 2), "listed twice"),
        ({"actual": "b", "predicted": "b", "cost": 1}, ("costs", 2, "cost"), "must be 0"),
        ("b,a", ("costs", 2), "actual,predicted,cost"),
    ],
)
def test_a_faulty_cost_is_named(entry, loc, message):
    _, scores, rows = tickets(size=20)
    with pytest.raises(InputError, match=message) as caught:
        scoreline.score(**rows, y_score=scores, costs=[*COSTS, entry])
    assert caught.value.loc == loc


@pytest.mark.parametrize(
    ("fields", "loc"),
    [
        ({"row_cost": [1, -2]}, ("row_cost", 1)),
        ({"row_cost": [np.nan, 2]}, ("row_cost", 0)),
        ({"row_cost": [1, 2], "target_prevalence": 0.1}, ("target_prevalence",)),
        ({"row_cost_for": "fn"}, ("row_cost",)),
        ({"task": "multiclass", "min_confidence": 0.5}, ("confidence",)),
        ({"task": "multiclass", "confidence": [0.9, 0.8], "min_confidence": 95}, ("min_confidence",)),
    ],
)
def test_options_that_cannot_work_are_refused(fields, loc):
    with pytest.raises(InputError) as caught:
        scoreline.score(y_true=[0, 1], y_pred=[0, 1], **fields)
    assert caught.value.loc == loc


def test_a_cheap_model_is_not_called_worse_than_guessing():
    rows = {"y_true": [1, 1, 0, 0], "y_pred": [1, 0, 1, 0], "count": [90, 10, 300, 600]}
    text = " ".join(str(scoreline.score(**rows, cost_fn=10)).split())
    assert "The model costs 0.400 (" in text
    assert "on these 1,000 rows. Without a model, the cheapest constant answer costs 0.900 per row" in text
    assert "worse than" not in text


def test_thresholds_are_plotted_against_cost_and_coverage():
    _, scores, rows = tickets()
    answer = scoreline.threshold(**rows, y_score=scores, cost_handoff=0.3)
    plots = {
        plot.title: plot for section in answer._outcome("text").document.sections for plot in section.plots
    }
    metrics, by_cost = answer["report"]["metrics"], plots["What each threshold would cost"]
    assert by_cost.series[-1].points == [(answer["threshold"], pytest.approx(metrics["cost"]))]
    assert by_cost.guides[0].x == 0.5
    chosen = plots["Accuracy against coverage"].series[-1].points
    assert chosen == [(metrics["coverage"], metrics["selective_accuracy"])]


def test_every_interface_takes_a_table_of_costs(tmp_path):
    truth, scores, rows = tickets(size=50)
    table = pd.DataFrame(COSTS)
    frame = pd.DataFrame({"y_true": rows["y_true"], "y_pred": np.take(CLASSES, scores.argmax(1))})
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    table.to_csv(costs := tmp_path / "costs.csv", index=False)
    files, lines = {"file": path.read_bytes()}, ["a,b,10", "c,a,0.5"]
    flags = ["score", path, "--task", "multiclass", "--format", "json"]
    reports = [
        *(
            scoreline.score(frame, task="multiclass", costs=each)
            for each in (table, costs, table.to_dict("list"))
        ),
        post("/v1/multiclass", frame.to_dict("list") | {"costs": table.to_dict("list")}),
        client().post("/v1/multiclass/file", files=files | {"costs": costs.read_bytes()}).json(),
        client().post("/v1/multiclass/file", files=files, params={"costs": lines}).json(),
        command(*flags, "--costs", costs).json,
        command(*flags, "--costs", lines[0], "--costs", lines[1]).json,
    ]
    expected = pytest.approx(routing_cost(truth, scores, 0, 0))
    assert [report["metrics"]["cost"] for report in reports] == [expected] * len(reports)
    costs.write_text("actual,predicted,cost\na,b,1\nb,a,-4\n")
    with pytest.raises(InputError, match=r"(?i)line 3.*this is -4"):
        scoreline.score(frame, task="multiclass", costs=costs)


def test_a_query_gives_one_threshold_or_one_for_each_label():
    rows = "x,y,p,q\n1,0,0.3,0.3\n0,1,0.1,0.8\n"
    query = "/v1/multilabel/file?y_true=x&y_true=y&y_score=p&y_score=q&threshold=0.2"
    one, each = (client().post(query + more, content=rows).json() for more in ("", "&threshold=0.5"))
    assert (one["threshold"], one["metrics"]["subset_accuracy"]) == (0.2, 0.5)
    assert (each["thresholds"], each["metrics"]["subset_accuracy"]) == ([0.2, 0.5], 1)


def test_a_diagnosis_gives_gaps_in_cost_and_takes_no_handoff_for_a_mistake():
    truth, scores, rows = tickets(size=200)
    site = np.arange(len(truth)) % 2
    options = {"costs": COSTS, "cost_handoff": 0.3, "min_confidence": 0.6, "limit": 200}
    found = scoreline.diagnose(**rows, y_score=scores, groups={"site": site}, **options)
    first, second = (routing_cost(truth[site == i], scores[site == i], 0.6, 0.3) for i in (0, 1))
    (gap,) = (each for each in found["gaps"] if each["metric"] == "cost")
    assert gap["difference"] == pytest.approx(abs(first - second))
    wrong = np.flatnonzero((scores.argmax(1) != truth) & (scores.max(1) >= 0.6))
    assert sorted(each["row"] for each in found["mistakes"]) == wrong.tolist()


@pytest.mark.parametrize(
    ("dearer", "opening"), [(1, "does not clearly differ by site."), (5, "differs by site.")]
)
def test_a_diagnosis_of_the_cost_alone_opens_with_its_gap_and_claims_no_search(dearer, opening):
    # Both sites make the same mistakes, but the second ranks its rows far worse.
    truth, site = np.tile([0, 0, 1, 1], 200), np.repeat(["a", "b"], 400)
    scores = np.concatenate([np.tile([0.1, 0.6, 0.4, 0.9], 100), np.tile([0.4, 0.9, 0.1, 0.6], 100)])
    rows = {"y_true": truth, "y_score": scores, "row_cost": np.repeat([1.0, dearer], 400)}
    found = scoreline.diagnose(**rows, groups={"site": site}, cost_fn=4, metrics=["cost"])
    text = " ".join(found.render("text").decode().split())
    assert (found["columns_searched"], found["slices_tried"]) == ([], 0)
    assert f"ost per row {opening}" in text
    assert text.index("cost per row ranges") < text.index("AUC ranges")
    assert "searched" not in text


def test_a_label_without_positives_is_never_flagged():
    rows = {"y_true": [[1, 0], [0, 0], [1, 0]], "y_score": [[0.9, 0.1], [0.1, 0.2], [0.8, 0.3]]}
    first, second = post("/v1/multilabel/threshold", rows | {"objective": "f1"})["thresholds"]
    assert (first, second > 0.3) == (0.8, True)
