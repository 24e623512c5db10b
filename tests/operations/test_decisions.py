import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from scoreline.core.metrics import metrics_of
from tests.helpers import TASKS, assert_close, codes, post, random_request, refused, send, span, take, without

BY_HAND = {
    "youden_j": lambda tp, fp, fn, tn: tp / (tp + fn) - fp / (fp + tn),
    "f1": lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn),
    "precision": lambda tp, fp, fn, tn: tp / (tp + fp),
    "recall": lambda tp, fp, fn, tn: tp / (tp + fn),
    "specificity": lambda tp, fp, fn, tn: tn / (tn + fp),
    "cost": lambda tp, fp, fn, tn: -(fp + 3 * fn) / (tp + fp + fn + tn),
}


def brute_force(request, objective, floor):
    truth, scores = np.array(request["y_true"]) == 1, np.array(request["y_score"])
    weights = np.array(request.get("sample_weight", np.ones(len(truth))))
    if prevalence := request.get("target_prevalence"):
        weights = weights * np.where(
            truth, prevalence / weights[truth].sum(), (1 - prevalence) / weights[~truth].sum()
        )
    tried = []
    for cut in [*set(scores), np.nextafter(scores.max(), np.inf)]:
        flagged = scores >= cut
        cells = [
            weights[rows].sum()
            for rows in (truth & flagged, ~truth & flagged, truth & ~flagged, ~truth & ~flagged)
        ]
        with np.errstate(invalid="ignore"):
            if (
                BY_HAND[floor["metric"]](*cells) >= floor["min"] - 1e-12
                and (merit := BY_HAND[objective](*cells)) == merit
            ):
                tried.append((merit, cut, cells[1], cells[2]))
    ties = [each for each in tried if each[0] >= max(tried)[0] - 1e-12]
    beaten = [t for t in ties for u in ties if u[2] <= t[2] and u[3] <= t[3] and u[2:] != t[2:]]
    return max((each[1] for each in ties if each not in beaten), default=None)


@pytest.mark.parametrize("objective", BY_HAND)
@pytest.mark.parametrize("seed", range(12))
def test_the_threshold_equals_brute_force_and_reproduces_its_report(seed, objective):
    request = random_request("binary", seed, weighted=seed % 2) | {"cost_fn": 3}
    request["target_prevalence"] = 0.1 if seed % 4 == 0 else None
    floor = {"metric": ["recall", "precision", "specificity"][seed // 4], "min": [0, 0.8, 0.95][seed % 3]}
    answer = post("/v1/binary/threshold", request | {"objective": objective, "constraints": [floor]})
    assert answer["threshold"] == brute_force(request, objective, floor)
    if answer["feasible"]:
        assert answer["report"] == post("/v1/binary", request | {"threshold": answer["threshold"]})


def test_nothing_feasible_and_flagging_nothing():
    request = {"y_true": [1, 0], "y_score": [0.2, 0.8]}
    answer = post("/v1/binary/threshold", request | {"constraints": [{"metric": "precision", "min": 0.9}]})
    assert (answer["feasible"], answer["threshold"], answer["report"]) == (False, None, None)
    assert codes(answer) == ["no_feasible_threshold"]
    assert post("/v1/binary/threshold", request | {"objective": "fpr"})["threshold"] == np.nextafter(0.8, 1)


@pytest.mark.parametrize("decimals", [1, 9])
def test_a_choice_made_on_noise_does_not_hold_on_rows_left_out(decimals):
    random = np.random.default_rng(0)
    request = {
        "y_true": [0, 1] * 100,
        "y_score": random.random(200).round(decimals).tolist(),
        "bootstrap": 300,
    }
    answer = post("/v1/binary/threshold", request | {"constraints": [{"metric": "recall", "min": 0.5}]})
    assert answer["out_of_bag"]["metrics"]["youden_j"] < answer["report"]["metrics"]["youden_j"] - 0.02
    assert 0.2 < answer["out_of_bag"]["feasible_share"] < 1
    assert (
        answer["threshold_interval"]["ci_low"]
        <= answer["threshold"]
        <= answer["threshold_interval"]["ci_high"]
    )


def test_a_constraint_that_only_just_holds_is_flagged():
    request = {
        "y_true": [0, 1] * 8,
        "y_score": [0.1, 0.9] * 8,
        "constraints": [{"metric": "recall", "min": 0.95}],
    }
    assert codes(post("/v1/binary/threshold", request)) == ["constraint_not_assured"]
    assert codes(post("/v1/binary/threshold", request | {"count": [100] * 16})) == []


def noisy_models(request, noises, seed=0):
    scores, random = np.array(request["y_score"]), np.random.default_rng(seed)
    return [
        {"y_score": (scores + random.normal(0, noise, scores.shape)).round(2).tolist()} for noise in noises
    ]


def test_mcnemar_and_holm_equal_statsmodels():
    request = random_request("binary", 0, rows=400)
    models = noisy_models(request, [0, 0.1, 0.3, 0.6])
    answer = post("/v1/binary/compare", {"y_true": request["y_true"], "models": models, "threshold": 0.5})
    right = {
        f"model_{i + 1}": (np.array(m["y_score"]) >= 0.5) == request["y_true"] for i, m in enumerate(models)
    }
    pairs = [pair for pair in answer["pairs"] if pair["metric"] == "accuracy"]
    assert (len(pairs), len(answer["pairs"])) == (6, 12)
    for pair in pairs:
        expected = mcnemar(stats.contingency.crosstab(right[pair["a"]], right[pair["b"]]).count, exact=True)
        assert [pair["statistic"], pair["p_value"]] == pytest.approx([expected.statistic, expected.pvalue])
    adjusted = multipletests([pair["p_value"] for pair in answer["pairs"]], method="holm")[1]
    assert [pair["p_adjusted"] for pair in answer["pairs"]] == pytest.approx(adjusted)
    assert answer["models"][2]["report"] == post("/v1/binary", request | models[2] | {"threshold": 0.5})


@pytest.mark.parametrize("seed", range(3))
def test_paired_delong_equals_the_covariance_of_placements(seed):
    request = random_request("binary", seed)
    models, positive = noisy_models(request, [0, 0.4], seed), np.array(request["y_true"]) == 1
    wins = np.array(
        [np.sign(s[positive, None] - s[~positive]) / 2 for s in np.array([m["y_score"] for m in models])]
    )
    covariance = np.cov(wins.mean(2)) / positive.sum() + np.cov(wins.mean(1)) / (~positive).sum()
    z = (wins[0].mean() - wins[1].mean()) / np.sqrt([1, -1] @ covariance @ [1, -1])
    body = {"y_true": request["y_true"], "models": models, "metrics": ["roc_auc"]}
    (pair,) = post("/v1/binary/compare", body | {"interval_method": "standard"})["pairs"]
    assert [pair["statistic"], pair["p_value"]] == pytest.approx([z, 2 * stats.norm.sf(abs(z))])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_a_model_against_itself_on_every_metric(task, weighted):
    request = random_request(task, 0, rows=300, weighted=weighted)
    model = {"y_score": request.pop("y_score")}
    request |= {"ordinal": True} if task == "multiclass" else {}
    names = [metric.name for metric in metrics_of(task) if metric.interval]
    pairs = post(f"/v1/{task}/compare", request | {"models": [model] * 2, "metrics": names, "bootstrap": 50})[
        "pairs"
    ]
    assert {(pair["difference"], pair["p_value"]) for pair in pairs} == {(0, 1)}
    # No model has a say in the prevalence.
    assert all(pair["ci_low"] < 0 < pair["ci_high"] for pair in pairs if pair["metric"] != "prevalence")


def gate(body, task="binary"):
    return post(f"/v1/{task}/gate?fail_status=200", body)


def recall_gate(caught, missed, check):
    return {
        "y_true": [1, 1, 0],
        "count": [caught, missed, 50],
        "candidate": {"y_pred": [1, 0, 0]},
        "checks": [check],
    }


@pytest.mark.parametrize(
    ("caught", "missed", "verdict"), [(990, 10, "pass"), (8, 0, "inconclusive"), (70, 30, "fail")]
)
@pytest.mark.parametrize("check", [{"metric": "recall", "min": 0.9}, {"metric": "fnr", "max": 0.1}])
def test_verdicts_and_statuses(check, caught, missed, verdict):
    body = recall_gate(caught, missed, check)
    response = send("/v1/binary/gate", body)
    assert (response.json()["verdict"], response.status_code) == (verdict, 200 if verdict == "pass" else 409)
    assert response.json() == gate(body)
    assert {"recall": "recall", "fnr": "false negative rate"}[check["metric"]] in response.json()["checks"][
        0
    ]["message"]


@pytest.mark.parametrize(
    ("metric", "why"),
    [("precision", "No row is predicted positive"), ("roc_auc", "needs scores"), ("mcc", "same prediction")],
)
def test_an_undefined_metric_never_passes(metric, why):
    (row,) = gate(recall_gate(0, 500, {"metric": metric, "min": 0}))["checks"]
    assert (row["verdict"], row["candidate"]) == ("inconclusive", None)
    assert why in row["message"]


@pytest.mark.parametrize("margin", [1, 2])
def test_a_margin_that_no_model_could_miss_is_refused(margin):
    body = recall_gate(0, 500, {"metric": "recall", "margin": margin}) | {"incumbent": {"y_pred": [1, 1, 0]}}
    assert refused("/v1/binary/gate", body)["loc"] == ["body", "checks", 0, "margin"]


def test_a_gate_warns_of_what_would_make_its_pass_hollow():
    rows = {"y_true": ["a", "b"], "count": [500, 500], "candidate": {"y_pred": ["a", "b"]}}
    checks = [{"metric": "recall_macro", "min": 0.95}]
    (warning,) = gate(rows | {"labels": ["a", "b", "rare"], "checks": checks}, "multiclass")["warnings"]
    assert (warning["code"], '"rare"' in warning["message"]) == ("classes_left_out", True)
    misspelt = {"y_true": ["spam"], "pos_label": "spma", "candidate": {"y_score": [0.1]}}
    answer = gate(misspelt | {"checks": [{"metric": "accuracy", "min": 0.1}]})
    assert codes(answer) == ["pos_label_not_found"]


@pytest.mark.parametrize("metric", ["recall", "fnr", "f1", "roc_auc", "average_precision"])
@pytest.mark.parametrize(("rows", "verdict"), [(10, "inconclusive"), (1000, "pass")])
def test_agreeing_on_few_rows_is_no_proof(metric, rows, verdict):
    models = {"candidate": {"y_score": [0.9, 0.2, 0.6, 0.1]}, "incumbent": {"y_score": [0.8, 0.2, 0.6, 0.1]}}
    body = {"y_true": [1, 1, 0, 0], "count": [rows] * 4, **models}
    assert gate(body | {"checks": [{"metric": metric, "margin": 0.02}]})["verdict"] == verdict


@pytest.mark.parametrize(
    "metric", [m.name for m in metrics_of("binary") if m.interval and m.direction != "neutral"]
)
def test_a_margin_knows_each_metrics_direction(metric):
    good, poor = {"y_score": [0.9, 0.9, 0.3, 0.1, 0.1, 0.7]}, {"y_score": [0.9, 0.2, 0.2, 0.1, 0.9, 0.9]}
    body = {
        "y_true": [1, 1, 1, 0, 0, 0],
        "count": [500, 400, 100] * 2,
        "checks": [{"metric": metric, "margin": 0}],
    }
    assert gate(body | {"candidate": good, "incumbent": poor})["verdict"] == "pass"
    assert gate(body | {"candidate": poor, "incumbent": good})["verdict"] == "fail"


def test_a_failing_slice_or_class_is_named():
    body = {"y_true": ["a", "b", "b"], "count": [900, 90, 40], "candidate": {"y_pred": ["a", "b", "a"]}}
    checks = [
        {"metric": "accuracy", "min": 0.9, "by": "site"},
        {"metric": "recall", "min": 0.9, "label": "b"},
    ]
    answer = gate(body | {"groups": {"site": ["north", "south", "south"]}, "checks": checks}, "multiclass")
    found = [(row["check"], row["group"], row["label"], row["verdict"]) for row in answer["checks"]]
    assert found == [(0, "north", None, "pass"), (0, "south", None, "fail"), (1, None, "b", "fail")]
    assert '"south"' in answer["checks"][1]["message"]


def test_an_operating_point_ignores_the_scale_of_the_scores():
    request = random_request("binary", 0, rows=3000)
    at = {"metric": "specificity", "min": 0.9}
    shifted = {"y_score": [100 * score - 70 for score in request["y_score"]]}
    body = {"y_true": request["y_true"], "candidate": shifted, "incumbent": {"y_score": request["y_score"]}}
    (row,) = gate(body | {"checks": [{"metric": "recall", "at": at, "margin": 0.02}], "bootstrap": 100})[
        "checks"
    ]
    chosen = post("/v1/binary/threshold", request | shifted | {"objective": "recall", "constraints": [at]})
    assert (row["verdict"], row["difference"], row["threshold"]) == ("pass", 0, chosen["threshold"])


def test_an_operating_point_that_resamples_often_miss_is_inconclusive():
    body = {
        "y_true": [1, 0, 1, 0],
        "count": [1, 200, 100, 200],
        "candidate": {"y_score": [0.9, 0.8, 0.7, 0.1]},
    }
    (row,) = gate(
        body | {"checks": [{"metric": "recall", "at": {"metric": "precision", "min": 0.9}, "min": 0}]}
    )["checks"]
    assert (row["verdict"], row["undefined"]) == ("inconclusive", "undefined_in_resamples")


def test_decisions_are_judged_at_the_target_prevalence():
    body = {"y_true": [1, 0, 0, 1], "count": [100, 10, 50, 5], "candidate": {"y_pred": [1, 1, 0, 0]}}
    body["checks"] = [{"metric": "precision", "min": 0.8}]
    (row,) = gate(body | {"target_prevalence": 0.05})["checks"]
    assert (gate(body)["verdict"], row["verdict"], round(row["candidate"], 2)) == ("pass", "fail", 0.23)


@pytest.mark.parametrize("route", ["compare", "gate?fail_status=200"])
def test_counts_weights_and_order_act_as_in_reports(route):
    request, random = random_request("binary", 1, weighted=True), np.random.default_rng(0)
    request["y_pred"] = noisy_models(request, [0.3])[0]["y_score"]
    count = random.integers(1, 4, len(request["y_true"]))

    def ask(columns):
        columns = dict(columns)
        models = [{"y_score": columns.pop(name)} for name in ("y_score", "y_pred")]
        names = ["accuracy", "roc_auc", "f1"]
        more = {"models": models, "metrics": names}
        if route != "compare":
            checks = [{"metric": name, key: 0.1} for name in names for key in ("min", "margin")]
            more = {"candidate": models[0], "incumbent": models[1], "checks": checks}
        return without(post(f"/v1/binary/{route}", columns | more | {"bootstrap": 60}), "models", "message")

    repeated = take(request, random.permutation(np.repeat(np.arange(len(count)), count)))
    assert ask(request | {"count": count.tolist()}) == ask(repeated)
    assert_close(ask(request | {"sample_weight": [w * 1e40 for w in request["sample_weight"]]}), ask(request))


def test_equal_weights_keep_the_exact_test_and_unequal_ones_get_the_padded_one():
    body = {
        "y_true": [1, 1, 0],
        "count": [12, 3, 30],
        "models": [{"y_pred": [1, 0, 0]}, {"y_pred": [0, 1, 0]}],
    }
    plain, equal, unequal = (
        post("/v1/binary/compare", body | {"sample_weight": weights})["pairs"][0]
        for weights in (None, [7] * 3, [1, 2, 1])
    )
    assert (equal["method"], span(equal)) == ("mcnemar_exact", pytest.approx(span(plain)))
    assert (unequal["method"], unequal["statistic"]) == ("padded", None)
    # The z of the weighted McNemar test is 6 / sqrt(24).
    assert 2 * stats.norm.sf(6 / np.sqrt(24)) < unequal["p_value"] < 1


def test_no_number_of_rows_assures_a_threshold_on_one_cluster():
    rows = {"y_true": [1, 0], "y_score": [0.9, 0.1], "count": [500, 500], "cluster_id": ["a", "a"]}
    asked = {"constraints": [{"metric": "recall", "min": 0.5}], "assurance": 0.9}
    answer = post("/v1/binary/threshold", rows | asked)
    assert (answer["feasible"], answer["rows_needed"]) == (False, None)
    assert codes(answer) == ["no_feasible_threshold", "one_cluster"]
