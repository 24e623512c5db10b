"""`missing: "estimate"`, judges, and what `drop` says of the rows that it leaves out."""

import json

import numpy as np
import pytest
from scipy.stats import beta
from sklearn.metrics import f1_score, roc_auc_score

import scoreline
from tests.commands import command
from tests.helpers import ROOT, assert_close, codes, post, refused, send, span
from tools.simulate.few_labels import SELECTIONS, measure_case, measure_selection

ESTIMATE = {"missing": "estimate"}
# All 2,191 flagged payments were reviewed, and 1% of the 200,000 others.
AUDIT = {"y_true": [1, 0, 1, 0, None], "y_pred": [1, 1, 0, 0, 0], "count": [662, 1529, 2, 1998, 198_000]}
# The judge passes 800 rows, of which 70 of 80 are right, and fails 200, of which 2 of 20 are right.
JUDGED = {
    "correct": [1, 0, None, 1, 0, None],
    "proxy": [1, 1, 1, 0, 0, 0],
    "count": [70, 10, 720, 2, 18, 180],
    **ESTIMATE,
}


def batch(seed, rows=2000, classes=2):
    """Also returns the whole truth."""
    random = np.random.default_rng(seed)
    truth = random.integers(0, classes, rows)
    scores = np.exp(random.normal(size=(rows, classes)) + 1.5 * np.eye(classes)[truth])
    scores = (scores / scores.sum(1, keepdims=True)).round(12)
    request = {
        "y_true": [int(x) if random.random() < 0.15 else None for x in truth],
        "y_score": (scores[:, 1] if classes == 2 else scores).tolist(),
        "proxy": np.where(random.random(rows) < 0.9, truth, random.integers(0, classes, rows)).tolist(),
    }
    return request | ESTIMATE, truth


def test_an_audit_gives_the_recall_of_all_rows():
    report = post("/v1/binary", AUDIT | ESTIMATE)
    assert (report["n"], report["labelled"], report["dropped"], report["judge"]) == (202_191, 4191, 0, None)
    assert report["confusion_matrix"]["matrix"] == [[199_800, 1529], [200, 662]]
    assert report["metrics"]["recall"] == pytest.approx(662 / 862)
    # Every flagged row is labelled, so the precision has Clopper and Pearson's interval.
    exact = beta.ppf([0.025, 0.975], [662, 663], [1530, 1529])
    assert span(report["intervals"]["precision"]) == pytest.approx(exact)
    # The two misses are a Poisson count, whose limits of 0.242 and 7.22 give a recall of 0.48 to 0.96.
    assert span(report["intervals"]["recall"]) == pytest.approx([0.48, 0.96], abs=0.05)


def test_a_judge_is_corrected_and_shown_beside_the_estimate():
    report = post("/v1/graded", JUDGED)
    assert report["metrics"]["accuracy"] == pytest.approx(0.8 * 70 / 80 + 0.2 * 2 / 20)
    assert_close(report["judge"], {"metrics": {"accuracy": 0.8}, "agreement": 0.88, "unparsed": 0})
    opening = " ".join(send("/v1/graded?format=text", JUDGED).text.split("\n\n")[1].split())
    assert opening.startswith("Accuracy is an estimated 0.720 (")
    assert "on all 1,000 rows, from the 100 with a true label. The judge alone says 0.800." in opening
    assert (
        f"About {report['more_labels']['to_halve']} more labels would make the interval half as wide."
        in opening
    )


def test_on_many_labels_the_interval_is_that_of_double_sampling():
    report = post("/v1/graded", JUDGED | {"count": [1000 * n for n in JUDGED["count"]]})
    within = 0.8**2 * (7 / 8) * (1 / 8) / 80_000 + 0.2**2 * 0.1 * 0.9 / 20_000
    between = (0.8 * (7 / 8 - 0.72) ** 2 + 0.2 * (0.1 - 0.72) ** 2) / 1e6
    assert np.ptp(span(report["intervals"]["accuracy"])) == pytest.approx(
        2 * 1.96 * np.sqrt(within + between), rel=0.01
    )


def test_the_estimate_and_the_width_agree_with_ppi_py():
    """The expected values are those of ppi_mean_pointestimate and ppi_mean_ci in ppi_py 0.2.3.

    The two estimates may differ by a fifth of their standard error.
    """
    report = post("/v1/graded", JUDGED | {"count": [1400, 200, 14_400, 50, 400, 3550]})
    assert report["metrics"]["accuracy"] == pytest.approx(0.72328, abs=0.0015)
    assert np.ptp(span(report["intervals"]["accuracy"])) == pytest.approx(0.02961, rel=0.03)


def test_the_labels_that_are_asked_for_halve_the_interval():
    counts = np.array([70, 10, 7920, 2, 18, 1980])
    before = post("/v1/graded", JUDGED | {"count": counts.tolist()})
    more = np.array([0.7, 0.1, -0.8, 0.02, 0.18, -0.2]) * before["more_labels"]["to_halve"]
    after = post("/v1/graded", JUDGED | {"count": (counts + more).round().astype(int).tolist()})
    widths = [np.ptp(span(each["intervals"]["accuracy"])) for each in (before, after)]
    assert widths[1] / widths[0] == pytest.approx(0.5, abs=0.02)
    nearly_all = post("/v1/graded", JUDGED | {"count": [70, 10, 8, 2, 18, 2]})
    assert nearly_all["more_labels"] == {"metric": "accuracy", "to_halve": None}


def test_answers_that_are_no_label_form_one_stratum():
    request = {
        "correct": ["pass", None, "fail", "pass", None, None],
        "proxy": ["PASS.", "pass", "I cannot tell", None, 0.5, "error"],
        "count": [50, 450, 30, 10, 200, 260],
    }
    report = post("/v1/graded", request | ESTIMATE)
    assert report["metrics"]["accuracy"] == pytest.approx(0.5 * 1 + 0.5 * 10 / 40)
    assert report["judge"] == {"metrics": {"accuracy": 1.0}, "agreement": 1.0, "unparsed": 500}


def test_a_stratum_without_labels_takes_the_judges_label_and_the_adverse_one_for_each_limit():
    report = post("/v1/graded", JUDGED | {"count": [700, 100, 0, 0, 0, 200]})
    low, high = span(report["intervals"]["accuracy"])
    assert report["metrics"]["accuracy"] == pytest.approx(0.7)
    assert 0.66 < low < 0.7 and 0.9 < high < 0.93
    assert "unlabelled_strata" in codes(report)


def test_the_adverse_label_widens_the_auc_too():
    request, _ = batch(0)
    request["y_true"] = [
        x if judge else None for x, judge in zip(request["y_true"], request["proxy"], strict=True)
    ]
    assert np.ptp(span(post("/v1/binary", request)["intervals"]["roc_auc"])) > 0.5


def test_each_slice_is_estimated_from_its_own_labels():
    request = {
        "y_true": [1, 0, 1, 0, 1, 0, 1, 0, None, 1, 0, None],
        "y_pred": [1, 1, 0, 0, 1, 1, 0, 0, 0, 1, 1, 0],
        "count": [80, 20, 20, 880, 80, 20, 2, 88, 810, 80, 20, 900],
        "groups": {"age": ["a old"] * 4 + ["b recent"] * 5 + ["c today"] * 3},
    }
    report = post("/v1/binary", request | ESTIMATE)
    old, recent, today = report["slices"]
    assert [(x["n"], x["labelled"]) for x in report["slices"]] == [(1000, 1000), (1000, 190), (1000, 100)]
    assert [old["metrics"]["recall"], recent["metrics"]["recall"]] == pytest.approx([0.8, 0.8])
    assert (today["undefined"]["recall"], today["metrics"]["precision"]) == ("no_labels", 0.8)
    assert today["confusion_matrix"] is None
    # The rows of today stand with those of the recent days: 2 misses in 90 labels, for 1,800 rows.
    assert report["metrics"]["recall"] == pytest.approx(240 / (240 + 20 + 40))
    (warning,) = report["warnings"]
    assert (warning["code"], '"age" is "c today"' in warning["message"]) == ("unlabelled_groups", True)
    assert "1,000 (190 labelled)" in send("/v1/binary?format=markdown", request | ESTIMATE).text
    assert post("/v1/binary/diagnose", request | ESTIMATE)["weak_slices"] == []


def test_a_multiclass_slice_without_labels_has_no_metrics():
    request = {"y_true": [0, 1, 2, 0, None], "y_pred": [0, 1, 2, 1, 1], "count": [30, 30, 30, 5, 9]}
    request |= {"groups": {"site": list("aaaab")}, "row_cost": [1, 2, 3, 4, 2]}
    unlabelled = post("/v1/multiclass", request | ESTIMATE)["slices"][1]
    assert (unlabelled["n"], unlabelled["labelled"]) == (9, 0)
    assert unlabelled["undefined"]["accuracy"] == unlabelled["undefined"]["cost"] == "no_labels"


def test_strata_undo_a_choice_of_rows_that_the_predictions_do_not_show():
    request = JUDGED | {"proxy": None, "count": [70, 10, 20, 2, 18, 880], "strata": list("aaabbb")}
    assert post("/v1/graded", request)["metrics"]["accuracy"] == pytest.approx(0.1 * 7 / 8 + 0.9 * 0.1)


@pytest.mark.parametrize("column", ["y_score", "groups", "row_cost"])
def test_what_decided_the_labelling_is_found_without_being_named(column):
    """Of the unflagged rows, 1,000 are all reviewed and hold 200 misses. Of 50,000 others 1% are, with 1."""
    request = {
        "y_true": [1, 0, 1, 0, 1, 0, None],
        "y_score": [0.9, 0.9] + [0.1] * 5,
        "count": [700, 300, 200, 800, 1, 499, 49_500],
    }
    values = [0.9, 0.9, 0.4, 0.4, 0.1, 0.1, 0.1]
    request[column] = {"queue": list("bbbbaaa")} if column == "groups" else values
    report = post("/v1/binary", request | ESTIMATE)
    assert (report["metrics"]["recall"], codes(report)) == (pytest.approx(700 / (700 + 200 + 100)), [])


def test_an_audit_allows_for_a_heavy_positive_that_ranks_low():
    """No labelled row under the threshold is positive, but each of those 100 stands for 50 rows."""
    request = {"y_true": [1, 0, 1, 0, None, 0, None], "y_score": [0.9, 0.9, 0.6, 0.6, 0.6, 0.1, 0.1]}
    request |= {"count": [900, 20, 2, 8, 490, 100, 4900]}
    report = post("/v1/binary", request | ESTIMATE)
    # One miss in 100 labels would be 50 of 1,050 positives, each ranked below half of the negatives.
    assert report["intervals"]["roc_auc"]["ci_low"] < report["metrics"]["roc_auc"] - 2 * 0.5 * 50 / 1050


def test_a_range_of_scores_without_any_label_is_refused_by_name():
    request = {"y_true": [1, 0, 1, 0, None, None], "y_score": [0.9, 0.9, 0.4, 0.4, 0.2, 0.1]}
    request |= {"count": [700, 300, 200, 800, 9000, 9000], "groups": {"queue": list("bbbbaa")}}
    assert "the score is from 0.1 to 0.2" in refused("/v1/binary", request | ESTIMATE)["msg"]


def test_a_group_without_any_label_leaves_the_weights_even():
    request = {"correct": [1, 0, None, None, 1, 0, None], "count": [90, 10, 900, 1000, 50, 50, 900]}
    report = post("/v1/graded", request | {"groups": {"site": list("aaabccc")}} | ESTIMATE)
    assert (report["metrics"]["accuracy"], codes(report)) == (pytest.approx(0.7), ["unlabelled_groups"])


@pytest.mark.slow
@pytest.mark.parametrize("name", list(SELECTIONS)[1::3])
def test_intervals_cover_where_nobody_says_how_the_rows_were_chosen(name):
    *coverage, unanswered = measure_selection(name, 60, 0)
    assert min(coverage) >= 0.88 and unanswered <= 0.1


@pytest.mark.parametrize("task, classes", [("binary", 2), ("multiclass", 4)])
def test_with_every_label_it_is_the_ordinary_report(task, classes):
    request, truth = batch(2, 300, classes)
    ours = post(f"/v1/{task}", request | {"y_true": truth.tolist()})
    plain = post(f"/v1/{task}", {"y_true": truth.tolist(), "y_score": request["y_score"]})
    assert_close(ours["metrics"], plain["metrics"])
    for name, interval in plain["intervals"].items():
        assert span(ours["intervals"][name]) == pytest.approx(span(interval), rel=0.01), name


def test_the_values_are_scikit_learns_on_rows_weighted_by_their_strata():
    """There are three scores, so that each is a band."""
    request, truth = batch(3, 30_000)
    bands = np.digitize(request["y_score"], [0.5, 0.88])
    scores, known = np.array([0.2, 0.6, 0.9])[bands], np.array([x is not None for x in request["y_true"]])
    request["y_score"], strata = scores.tolist(), 3 * np.array(request["proxy"]) + bands
    weights = {"sample_weight": (np.bincount(strata) / np.bincount(strata[known]))[strata[known]]}
    metrics = post("/v1/binary", request)["metrics"]
    assert metrics["roc_auc"] == pytest.approx(roc_auc_score(truth[known], scores[known], **weights))
    assert metrics["f1"] == pytest.approx(f1_score(truth[known], scores[known] >= 0.5, **weights))


@pytest.mark.parametrize("task, classes", [("binary", 2), ("multiclass", 5)])
def test_row_order_changes_nothing_and_count_is_repeated_rows(task, classes):
    request, _ = batch(4, 400, classes)
    request["groups"] = {"site": [row % 7 for row in range(400)]}

    def reordered(order):
        columns = {name: [request[name][i] for i in order] for name in ("y_true", "y_score", "proxy")}
        return request | columns | {"groups": {"site": [i % 7 for i in order]}}

    twice = np.random.default_rng(0).permutation(800) % 400
    assert post(f"/v1/{task}", request | {"count": [2] * 400}) == post(
        f"/v1/{task}", reordered(twice.tolist())
    )


def test_a_one_hot_truth_may_lack_rows():
    request, _ = batch(5, 400, 3)
    one_hot = [None if x is None else np.eye(3, dtype=int)[x].tolist() for x in request["y_true"]]
    assert post("/v1/multiclass", request | {"y_true": one_hot}) == post("/v1/multiclass", request)


def test_a_judge_that_favours_one_model_does_not_decide_a_comparison():
    """The judge passes 90% of the first model's answers and 70% of the second's. Both get 70% right."""
    grades = [1, 0, 0, None, None, None]
    models = [{"correct": grades, "proxy": [1, 1, 0] * 2}, {"correct": grades, "proxy": [1, 0, 0] * 2}]
    answer = post("/v1/graded/compare", {"models": models, "count": [140, 40, 20, 1260, 360, 180]} | ESTIMATE)
    (pair,) = answer["pairs"]
    assert (pair["difference"], pair["verdict"], pair["method"]) == (0, "no_clear_difference", "padded")
    assert [each["report"]["judge"]["metrics"]["accuracy"] for each in answer["models"]] == [0.9, 0.7]
    assert (answer["n"], answer["labelled"]) == (2000, 200)


def test_a_row_graded_for_one_model_only_counts_as_unlabelled():
    models = [{"correct": [1, 0, 1, None]}, {"correct": [1, 1, None, None]}]
    answer = post("/v1/graded/compare", {"models": models, "count": [30, 10, 5, 55]} | ESTIMATE)
    assert (answer["labelled"], answer["pairs"][0]["difference"]) == (40, pytest.approx(-0.25))
    assert "labels_unpaired" in codes(answer)


def test_a_gate_judges_the_estimate():
    request = {"y_true": AUDIT["y_true"], "count": AUDIT["count"], "candidate": {"y_pred": AUDIT["y_pred"]}}
    request["checks"] = [{"metric": "recall", "min": 0.99}]
    assert send("/v1/binary/gate", request | {"missing": "drop"}).json()["checks"][0]["candidate"] > 0.99
    answer = send("/v1/binary/gate", request | ESTIMATE).json()
    assert (answer["verdict"], answer["checks"][0]["candidate"]) == ("fail", pytest.approx(662 / 862))


def test_a_threshold_is_chosen_for_all_rows():
    """Half of the positives have the low score, where only 1% of the rows are labelled."""
    request = {
        "y_true": [1, 0, 1, 0, None],
        "y_score": [0.9, 0.9, 0.2, 0.2, 0.2],
        "count": [1000, 50, 10, 90, 9900],
    }
    request |= {"objective": "precision", "constraints": [{"metric": "recall", "min": 0.9}]}
    assert post("/v1/binary/threshold", request | {"missing": "drop"})["threshold"] == 0.9
    assert post("/v1/binary/threshold", request | ESTIMATE)["threshold"] == 0.2


@pytest.mark.parametrize("seed", range(6))
def test_a_chosen_threshold_gives_the_same_report_when_it_is_sent_back(seed):
    request, _ = batch(seed)
    limit = {"objective": "precision", "constraints": [{"metric": "recall", "min": 0.9}]}
    answer = post("/v1/binary/threshold", request | limit)
    assert answer["report"]["metrics"]["recall"] >= 0.9
    for name in "threshold", "shortest_threshold":
        again = post("/v1/binary", request | {"threshold": answer[name]})
        assert_close(again["metrics"], answer["report"]["metrics"])


@pytest.mark.parametrize("task, classes", [("binary", 2), ("multiclass", 3)])
def test_a_diagnosis_lists_only_mistakes_that_have_a_true_label(task, classes):
    request, _ = batch(6, 600, classes)
    mistakes = post(f"/v1/{task}/diagnose", request)["mistakes"]
    assert mistakes and all(request["y_true"][each["row"]] is not None for each in mistakes)


def test_searches_find_a_real_fault_and_measure_it_on_all_rows():
    """The new model misses half of the positives at the site b. One unflagged row in ten is labelled."""
    rows = {
        "y_true": [1, 1, 0, None] * 2,
        "count": [900, 10, 890, 8100, 500, 50, 900, 8550],
        "groups": {"site": ["a"] * 4 + ["b"] * 4},
        **ESTIMATE,
    }
    new, old = {"y_pred": [1, 0, 0, 0] * 2}, {"y_pred": [1, 0, 0, 0, 1, 1, 0, 0]}
    (weak,) = post("/v1/binary/diagnose", rows | new)["weak_slices"]
    assert (weak["where"], weak["n"]) == ([{"by": "site", "value": "b"}], 10_000)
    assert [weak["value"], weak["rest"]] == pytest.approx([0.5, 0.9])
    assert weak["ci_low"] < -0.4 < weak["ci_high"] < 0
    (changes,) = post("/v1/binary/compare", rows | {"models": [new, old]})["changes"]
    assert (changes["flips"]["fixed"], changes["flips"]["broken"]) == (0, 50)
    assert [(each["where"], each["n"]) for each in changes["regressions"]] == [(weak["where"], 10_000)] * 2
    assert {each["metric"] for each in changes["regressions"]} == {"recall", "accuracy"}


@pytest.mark.slow
def test_an_audit_of_an_even_model_seldom_shows_a_weak_slice():
    random, alarms = np.random.default_rng(0), 0
    for _ in range(20):
        truth = random.random(20_000) < 0.02
        flagged = random.random(20_000) < np.where(truth, 0.8, 0.02)
        known = np.where(flagged | (random.random(20_000) < 0.01), truth, np.nan)
        groups = {"a": random.integers(0, 12, 20_000), "b": random.integers(0, 8, 20_000)}
        alarms += bool(
            scoreline.diagnose(y_true=known, y_pred=flagged, groups=groups, **ESTIMATE)["weak_slices"]
        )
    assert alarms <= 2


def test_a_hand_off_and_resampled_metrics_are_estimated_too():
    request, truth = batch(7, classes=3)
    limit = {
        "constraints": [{"metric": "selective_accuracy", "min": 0.85}],
        "assurance": 0.9,
        "bootstrap": 50,
    }
    answer = post("/v1/multiclass/threshold", request | limit)
    scores = np.array(request["y_score"])
    answered = scores.max(1) >= answer["threshold"]
    low, high = span(answer["report"]["intervals"]["selective_accuracy"])
    assert max(low, 0.85) <= (scores.argmax(1) == truth)[answered].mean() <= high


@pytest.mark.parametrize(
    "path, body, field, words",
    [
        ("binary", AUDIT, "y_true", 'set `missing` to "estimate"'),
        ("graded", {"correct": [1, None]}, "correct", 'set `missing` to "estimate"'),
        ("binary", {"y_true": [1, 0], "y_pred": [1, 0], "proxy": [1, 0]}, "proxy", '"estimate"'),
        ("binary", AUDIT | ESTIMATE | {"cluster_id": [1, 2, 3, 4, 5]}, "cluster_id", "independent rows"),
        ("binary", AUDIT | ESTIMATE | {"sample_weight": [1] * 5}, "sample_weight", "weights itself"),
        ("binary", AUDIT | ESTIMATE | {"extras": ["decision_curve"]}, "extras", "every row"),
        ("binary", AUDIT | ESTIMATE | {"interval_method": "standard"}, "interval_method", "standard"),
        ("binary/summarize", AUDIT | ESTIMATE, "missing", "Summaries"),
        ("multilabel", {"y_true": [["a"], None], "y_pred": [["a"], []]} | ESTIMATE, "missing", "multilabel"),
        ("binary", AUDIT | ESTIMATE | {"y_true": [None] * 5}, "y_true", "No row has"),
        ("binary", AUDIT | ESTIMATE | {"y_true": [1, 0, None, None, None]}, "missing", "200,000 of the rows"),
        ("binary", AUDIT | ESTIMATE | {"y_pred": [1, 1, 0, 0, None]}, "y_pred", "a model's output"),
    ],
)
def test_refusals_name_their_cause(path, body, field, words):
    problem = refused(f"/v1/{path}", body)
    assert field in problem["loc"] and words in problem["msg"]


def test_drop_counts_by_slice_and_says_when_it_favours_a_prediction():
    request = AUDIT | {"missing": "drop", "groups": {"shop": ["a", "b", "a", "b", "B"]}}
    report = post("/v1/binary", request)
    assert [(each["value"], each["dropped"]) for each in report["slices"]] == [("a", 0), ("b", 198_000)]
    assert "only_labelled_rows" in codes(report)
    assert "describe only the labelled rows" in send("/v1/binary?format=text", request).text.split("\n\n")[1]
    merged = post("/v1/binary/merge", {"summaries": [post("/v1/binary/summarize", request)] * 2})
    assert [each["dropped"] for each in merged["report"]["slices"]] == [0, 396_000]
    even = {"y_true": [1, None, 0, None], "y_pred": [1, 1, 0, 0], "count": [50, 480, 100, 1010]}
    assert codes(post("/v1/binary", even | {"missing": "drop"})) == ["rows_dropped"]


def test_files_the_command_and_the_library_give_the_routes_answer(tmp_path):
    request, _ = batch(8, 300)
    lines = [f"{'' if x is None else x},{y},{z}" for x, y, z in zip(*list(request.values())[:3], strict=True)]
    # An empty row is skipped, and a row that only lacks its truth is not.
    (file := tmp_path / "rows.csv").write_text("\n".join(["y_true,y_score,judge", *lines, ",,", ""]))
    expected = post("/v1/binary", request) | {"columns": []}
    flags = "score", file, "--missing", "estimate", "--proxy", "judge", "--format", "json"
    arrays = {name: np.array(request[name], float) for name in ("y_true", "y_score", "proxy")}
    for answer in (
        command(*flags).json,
        post("/v1/binary/file?missing=estimate&proxy=judge", file.read_text()),
        json.loads(json.dumps(dict(scoreline.score(**arrays, **ESTIMATE)))),
    ):
        assert answer | {"columns": []} == expected
    assert "needs all rows in memory" in command(*flags, "--exact-rows", 10).err


def test_models_side_by_side_share_a_judge_unless_they_are_graded():
    request, _ = batch(9, 300)
    scores = request.pop("y_score")
    models = [{"y_score": scores}, {"y_score": scores[::-1]}]
    assert (
        scoreline.compare(**request, models=models)["pairs"]
        == post("/v1/binary/compare", request | {"models": models})["pairs"]
    )
    flags = [
        f"--model-{flag}={column}_{model}"
        for model in "ba"
        for flag, column in (("correct", "trusted"), ("proxy", "judge"))
    ]
    answer = command(
        "compare",
        ROOT / "examples/synthetic_judged.csv",
        "--task=graded",
        "--missing=estimate",
        *flags,
        "--format=json",
    ).json
    judged = [each["report"]["judge"]["metrics"]["accuracy"] for each in answer["models"]]
    assert answer["labelled"] == 200 and judged[0] > judged[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "case, judge",
    [("Graded, 95% right", "lenient"), ("Graded, 65% right", "partial"), ("10 classes", "useless")],
)
def test_intervals_from_50_labels_hold_and_are_no_wider_than_from_those_alone(case, judge):
    for found in measure_case(case, judge, 50, False, 150, 0):
        assert found["coverage"] >= 0.93 and found["width"] <= 1.05, found


@pytest.mark.slow
def test_intervals_hold_with_two_labels_in_each_of_many_strata():
    random, strata, covered = np.random.default_rng(0), np.arange(2500) % 25, 0
    for _ in range(200):
        correct = np.where(np.arange(2500) < 50, random.random(2500) < 0.4 + strata / 60, np.nan)
        report = scoreline.score(task="graded", correct=correct, strata=strata, **ESTIMATE)
        low, high = span(report["intervals"]["accuracy"])
        covered += low <= 0.6 <= high
    assert covered >= 0.93 * 200
