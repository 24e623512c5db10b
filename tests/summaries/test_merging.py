import copy
import random

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import scoreline
from tests.helpers import (
    TASKS,
    assert_close,
    codes,
    post,
    random_request,
    refused,
    send,
    span,
    take,
    without,
)

ONLY_FROM_ROWS = ("warnings", "roc_auc_ovo", "baseline_subset_accuracy")
RANKED = [
    f"{name}_{how}" for name in ("roc_auc", "average_precision") for how in ("macro", "weighted", "micro")
]
BY_LABEL = [f"{name}_{how}" for name in ("precision", "recall", "f1") for how in ("macro", "weighted")]
# Their intervals need the rows.
NEED_ROWS = {"binary": [], "multiclass": [*RANKED, "brier"], "multilabel": [*RANKED, *BY_LABEL]}
ROWS = {"y_true": [1, 0, 1], "y_score": [0.9, 0.2, 0.4]}


def assert_same_report(found, expected):
    """Padded intervals take derivatives in steps of 1e-4, which magnify rounding by as much."""
    assert_close(found, expected, 1e-8)
    assert_close(with_textbook_intervals(found), with_textbook_intervals(expected), 1e-12)


def with_textbook_intervals(part):
    if isinstance(part, dict):
        return (
            {} if part.get("method") == "padded" else {k: with_textbook_intervals(v) for k, v in part.items()}
        )
    return list(map(with_textbook_intervals, part)) if isinstance(part, list) else part


def summarize(body, task="binary"):
    return post(f"/v1/{task}/summarize", body)


def merge(summaries, task="binary", **options):
    return post(f"/v1/{task}/merge", {"summaries": summaries, **options})


def with_threshold(request, task):
    """Raw scores have no default threshold, and so would give no matrix to compare."""
    return request if task == "multiclass" else request | {"threshold": 0.5}


def merge_in_any_way(request, task, seed):
    """Splits at random, with an empty part, and merges in a random tree."""
    generator = np.random.default_rng(seed)
    rows = generator.permutation(len(request["y_true"]))
    parts = [*np.split(rows, np.sort(generator.integers(0, len(rows), 4))), []]
    summaries = [summarize(take(request, part), task) for part in parts]
    while True:
        generator.shuffle(summaries)
        size = generator.integers(2, 5)
        merged = merge(summaries[:size], task)
        if size >= len(summaries):
            return merged
        summaries[:size] = [merged["summary"]]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("task", TASKS)
def test_merged_parts_give_the_report_of_the_whole(task, seed):
    request = with_threshold(random_request(task, seed, weighted=seed > 2), task)
    request["groups"] = {"site": [["a", None, 7][row % 3] for row in range(len(request["y_true"]))]}
    merged, ignored = (
        merge_in_any_way(request, task, seed),
        (*ONLY_FROM_ROWS, *["baseline"] * (task == "multilabel")),
    )
    assert merged["roc_auc_error_bound"] == 0
    expected = without(post(f"/v1/{task}", request), *ignored)
    for result in expected, *expected["slices"]:
        result["intervals"] = without(result["intervals"], *NEED_ROWS[task])
    if "sample_weight" in request:
        expected["calibration"] = [
            b | {"ci_low": None, "ci_high": None} for b in expected.get("calibration", [])
        ]
    found = without(merged["report"], *ignored)
    assert_same_report({"calibration": []} | found, {"calibration": []} | expected)


SHAPES = {
    "probabilities": expit,
    "crowded near 0": lambda margin: expit(margin - 25),
    "crowded near 1": lambda margin: expit(margin + 20),
    "crowded near a half": lambda margin: 0.5 + margin * 1e-6,
    "overconfident": lambda margin: expit(6 * margin),
    "overconfident percentages": lambda margin: 100 * expit(6 * margin),
    "crowded near -1 and 1": lambda margin: np.tanh(5 * margin),
    "raw margins": lambda margin: margin,
    "raw with an offset": lambda margin: 1e6 + margin,
    "heavy ties": lambda margin: expit(margin).round(1),
    "half of them tied": lambda margin: np.maximum(expit(margin), 0.6),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_true_auc_is_within_the_bound_however_it_is_merged(shape, weighted):
    generator = np.random.default_rng(0)
    truth = generator.random(40_000) < 0.3
    scores = SHAPES[shape](generator.normal(size=len(truth)) + truth)
    request = {"y_true": truth.tolist(), "y_score": scores.tolist()}
    request |= {"sample_weight": generator.uniform(0.1, 3, len(truth)).tolist()} if weighted else {}
    merged, whole = merge_in_any_way(request, "binary", 1), merge([summarize(request)])
    exact = roc_auc_score(truth, scores, sample_weight=request.get("sample_weight"))
    assert (
        abs(merged["report"]["metrics"]["roc_auc"] - exact) <= merged["roc_auc_error_bound"] + 1e-12 < 0.001
    )
    assert_same_report(without(merged, "summary"), without(whole, "summary"))
    assert "approximate_ranking" in codes(merged["report"])


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
def test_a_summary_stays_small_on_the_worst_data(weighted):
    generator, rows = np.random.default_rng(0), 100_000
    request = {"y_true": [0, 1] * (rows // 2), "count": generator.integers(1, 2**36, rows).tolist()}
    request["sample_weight"] = np.exp(generator.uniform(-200, 200, rows)).tolist() if weighted else None
    for distinct in (3600, 6000, rows):
        scores = generator.normal(size=distinct) * 10 ** generator.uniform(-300, 300, distinct)
        body = request | {"y_score": generator.choice(scores, rows).tolist()}
        assert len(send("/v1/binary/summarize", body).content) < 200_000


def test_a_loose_bound_is_flagged():
    scores = [*(10 ** np.linspace(-300, -5, 9000)), *np.linspace(0.7, 0.7001, 9000)]
    merged = merge([summarize({"y_true": [0] * 9000 + [0, 1] * 4500, "y_score": scores})])
    assert merged["roc_auc_error_bound"] > 0.001
    assert "loose_auc_bound" in codes(merged["report"])


def test_the_interval_allows_for_what_binning_hides():
    generator = np.random.default_rng(0)
    truth = generator.random(40_000) < 0.3
    scores = 1000 * expit(5 * (generator.normal(size=len(truth)) + 1.5 * truth))
    report = merge([summarize({"y_true": truth.tolist(), "y_score": scores.tolist()})])["report"]
    low, high = span(report["intervals"]["roc_auc"])
    assert report["metrics"]["roc_auc"] + 0.005 < roc_auc_score(truth, scores)
    assert low < roc_auc_score(truth, scores) < high


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("task", TASKS)
def test_weights_of_very_different_sizes_lose_no_cell(task, seed):
    request = with_threshold(random_request(task, seed, rows=12), task)
    weights = 10 ** np.random.default_rng(seed).uniform(-40, 40, 12)
    request["sample_weight"] = weights.tolist()
    truth, scores = np.array(request["y_true"]), np.array(request["y_score"])
    predicted = scores >= 0.5
    if task == "multiclass":
        truth, predicted = np.eye(scores.shape[1])[[truth, scores.argmax(1)]]
    expected = np.atleast_1d(weights @ ((truth == 0) & (predicted == 0)))
    for report in post(f"/v1/{task}", request), merge_in_any_way(request, task, seed)["report"]:
        found = [each["confusion_matrix"]["tn"] for each in report.get("classes", [report])]
        assert found == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(("field", "words"), [("bootstrap", "needs the rows"), ("threshold", "/summarize")])
def test_options_that_come_too_late_say_so(field, words):
    assert words in refused("/v1/binary/merge", {"summaries": [summarize(ROWS)], field: 1})["msg"]


@pytest.mark.parametrize(
    ("task", "rows"),
    [
        ("binary", {"y_true": ["y", "n", "n"], "y_pred": ["y", "n", "y"], "pos_label": "y"}),
        ("binary", {"y_true": [1, -1, -1], "y_pred": [1, -1, 1]}),
        ("multiclass", {"y_true": [10, 9, "2"], "y_pred": [10, 2, 2]}),
        ("multilabel", {"y_true": [["b"], ["a", "c"], ["c"]], "y_pred": [[], ["a"], ["c", "b"]]}),
    ],
)
def test_batches_that_lack_a_class_merge(task, rows):
    merged = merge([summarize(take(rows, [row]), task) for row in range(3)], task)
    ignored = (*ONLY_FROM_ROWS, "baseline")
    expected = without(post(f"/v1/{task}", rows), *ignored)
    expected["intervals"] = without(expected["intervals"], *NEED_ROWS[task])
    assert without(merged["report"], *ignored) == expected


def test_score_columns_in_another_order_are_lined_up():
    first = {"y_true": ["a", "b"], "y_score": [[0.7, 0.3], [0.6, 0.4]], "labels": ["a", "b"]}
    flipped = first | {"y_score": [[0.3, 0.7], [0.4, 0.6]], "labels": ["b", "a"]}
    same, mixed = (
        merge([summarize(each, "multiclass") for each in (other, first)], "multiclass")
        for other in (first, flipped)
    )
    assert mixed == same


@pytest.mark.parametrize("task", TASKS)
def test_no_rows_at_all(task):
    report = merge([summarize({"y_true": [], "y_score": []}, task)] * 2, task)["report"]
    assert (report["n"], set(report["metrics"].values()), set(report["undefined"].values())) == (
        0,
        {None},
        {"no_rows"},
    )


def test_different_thresholds_and_weightings_add():
    parts = [summarize(ROWS), summarize(ROWS | {"threshold": 0.3, "sample_weight": [2, 2, 2]})]
    report = merge([merge(parts)["summary"], parts[0]], target_prevalence=0.1)["report"]
    assert (report["threshold"], report["n"], report["confusion_matrix"]["matrix"]) == (
        None,
        9,
        [[4, 0], [2, 6]],
    )
    assert "mixed_thresholds" in codes(report)
    assert report["at_prevalence"]["prevalence"] == 0.1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"pos_label": 0}, "`pos_label`"),
        ({"bins": 5}, "`bins`"),
        ({"y_score": None, "y_pred": [1, 0, 0]}, "`y_score`"),
        ({"groups": {"site": [1, 1, 2]}}, "`groups`"),
        ({"y_true": [1, -1, 1]}, "third label"),
    ],
)
def test_mismatches_are_named(change, words):
    problem = refused("/v1/binary/merge", {"summaries": [summarize(ROWS)] * 40 + [summarize(ROWS | change)]})
    assert (problem["loc"][:3], problem["type"]) == (["body", "summaries", 40], "summary_mismatch")
    assert words in problem["msg"]


def test_another_task_and_a_newer_format_are_named():
    summary = summarize(ROWS)
    assert "binary" in refused("/v1/multiclass/merge", {"summaries": [summary]})["msg"]
    problem = refused("/v1/binary/merge", {"summaries": [summary | {"format_version": 2, "new_field": 1}]})
    assert problem["loc"] == ["body", "summaries", 0, "format_version"]


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        (["n"], 4, "`n`"),
        (["matrix", 0], [0, 0, -1, -1, 1], "weights"),
        (["matrix", 0], [1, 1, 1, 1, 1], "other rows"),
        (["matrix", 0, 0], 5, "out of range"),
        (["scores", 0, "ranking", "data"], "eJwDAAAAAAE=", "checksum"),
        (["scores", 0, "losses", 0, 1], 9, "impossible"),
        (["scores", 0, "calibration", 1, 2], 0.9, "outside"),
    ],
)
def test_damage_is_named(path, value, words):
    summary = summarize(ROWS)
    place = summary["total"]
    for step in path[:-1]:
        place = place[step]
    place[path[-1]] = value
    problem = refused("/v1/binary/merge", {"summaries": [summary]})
    assert (problem["type"], words in problem["msg"]) == ("summary_invalid", True), problem


@pytest.mark.parametrize(
    ("path", "change", "field"),
    [
        (["matrix", 1, 0], 7, ["matrix"]),
        (["matrix", 0, -3], -1e6, ["matrix"]),
        (["scores", -1, "losses", 0, 1], 1e9, ["scores", -1, "losses"]),
        (["scores", -1, "calibration", 0, 0], 1, ["scores", -1, "calibration"]),
    ],
)
@pytest.mark.parametrize("task", TASKS)
def test_damage_is_placed_among_many_summaries_and_slices(task, path, change, field):
    sound = summarize(random_request(task, 0, rows=60) | {"groups": {"g": [0, 1, 2] * 20}}, task)
    damaged = copy.deepcopy(sound)
    place = tally = damaged["slices"][1]["tally"]
    for step in path[:-1]:
        place = place[step]
    place[path[-1]] += change
    problem = refused(f"/v1/{task}/merge", {"summaries": [sound, sound, damaged, sound]})
    field = [len(tally["scores"]) - 1 if step == -1 else step for step in field]
    assert problem["loc"] == ["body", "summaries", 2, "slices", 1, "tally", *field]


@pytest.mark.parametrize("task", TASKS)
def test_merging_a_few_at_a_time_changes_nothing(task, monkeypatch):
    request = random_request(task, 0, rows=60) | {"groups": {"g": [0, 1, 2] * 20}}
    parts = [summarize(take(request, range(start, start + 12)), task) for start in range(0, 60, 12)]
    at_once = merge(parts, task)["report"]
    monkeypatch.setattr("scoreline.operations.summaries._AT_ONCE", 1)
    assert_same_report(merge(parts, task)["report"], at_once)


def places(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(each, dict | list):
            yield from places(each)


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_fuzzed_summaries_never_crash(task):
    generator, statuses = random.Random(0), set()
    junk = [None, 0, 1, -1, 2, 0.5, 1e300, 2**53, "", "x", True, False, [], [[]], [[1]], {}, "multilabel"]
    for weighted in (False, True):
        body = random_request(task, 0, rows=20, weighted=weighted) | {"bins": 1, "groups": {"g": [0, 1] * 10}}
        summary = summarize(body, task)
        for _ in range(300):
            damaged = copy.deepcopy(summary)
            holder, key = generator.choice(
                list(places(damaged if generator.random() < 0.7 else damaged["total"]))
            )
            if generator.random() < 0.2:
                holder, key = damaged, generator.choice(list(damaged))
            if generator.random() < 0.2:
                del holder[key]
            else:
                holder[key] = generator.choice(junk)
            statuses.add(
                send(f"/v1/{task}/merge", {"summaries": [damaged, summary][: 1 + weighted]}).status_code
            )
    assert statuses == {200, 422}


@pytest.mark.parametrize("task", ["binary", "multilabel"])
def test_raw_scores_with_no_threshold_give_no_matrix_however_they_are_merged(task):
    def rows(scores):
        body = {"y_true": [1, 0, 1], "y_score": scores}
        return body if task == "binary" else {name: [[x] for x in column] for name, column in body.items()}

    raw, plain = summarize(rows([7, -2, -3]), task), summarize(rows([0.9, 0.2, 0.4]), task)
    at_zero = summarize(rows([7, -2, -3]) | {"threshold": 0}, task)
    for parts in [raw], [plain, raw], [merge([plain, at_zero], task)["summary"], raw]:
        report = merge([merge(parts, task)["summary"], plain], task)["report"]
        assert (report["confusion_matrix"], report["threshold"]) == (None, None)
        assert (report["metrics"]["f1" if task == "binary" else "f1_micro"], codes(report)[0]) == (
            None,
            "no_threshold",
        )
        assert not {"mixed_thresholds", "default_threshold_on_raw_scores"} & set(codes(report))
    # Of the two positives, one is above the negative.
    assert merge([raw], task)["report"]["metrics"]["roc_auc" if task == "binary" else "roc_auc_micro"] == 0.5


def test_confidence_is_calibrated_from_rows_and_from_summaries():
    rows = {"y_true": [*"abcab"], "y_pred": [*"abaac"], "confidence": [0.9, 0.8, 0.7, 0.4, 0.2], "bins": 2}
    merged = merge([summarize(take(rows, part), "multiclass") for part in ([0, 3], [1, 2, 4])], "multiclass")[
        "report"
    ]
    for report in post("/v1/multiclass", rows), merged:
        bins = [
            [each[name] for name in ("n", "mean_score", "positive_rate")] for each in report["calibration"]
        ]
        assert_close(bins, [[2, 0.3, 0.5], [3, 0.8, 2 / 3]])
        assert report["undefined"]["log_loss"] == "no_scores"
    unsure = summarize(rows | {"confidence": None}, "multiclass")
    problem = refused("/v1/multiclass/merge", {"summaries": [summarize(rows, "multiclass"), unsure]})
    assert "`confidence`" in problem["msg"]


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_a_narrow_float_on_the_edge_of_a_calibration_bin_merges(kind):
    summary = scoreline.summarize(y_true=[0, 1], y_score=np.array([0.3, 0.6], kind))
    assert scoreline.merge([summary])["report"]["metrics"]["accuracy"] == 1
