"""Gaps, confusions and mistakes, against Fairlearn, SciPy and scikit-learn."""

from functools import partial

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, selection_rate, true_negative_rate
from scipy import stats
from sklearn import metrics

import scoreline
from scoreline.data.values import read_ids
from scoreline.schemas.columns import Coded, Pieces
from scoreline.settings import Limits
from tests.operations.test_diagnose import batch, diagnose, two_faults

PEERS = {
    "recall": metrics.recall_score,
    "specificity": true_negative_rate,
    "selection_rate": selection_rate,
    "roc_auc": metrics.roc_auc_score,
}


@pytest.mark.parametrize("weight", [None, "dose"])
def test_gaps_equal_fairlearn(weight):
    frame = batch(two_faults, 1000)
    gaps = diagnose(frame, group_by=["site"], metrics=None, sample_weight=weight)["gaps"]
    assert [gap["metric"] for gap in gaps] == list(PEERS)
    for gap in gaps:
        peer = MetricFrame(
            metrics=PEERS[gap["metric"]],
            y_true=frame.y_true,
            y_pred=frame.y_score if gap["metric"] == "roc_auc" else frame.y_pred,
            sensitive_features=frame.site,
            sample_params={"sample_weight": frame[weight]} if weight else None,
        )
        assert gap["lowest"] == {"group": peer.by_group.idxmin(), "value": pytest.approx(peer.group_min())}
        assert gap["highest"] == {"group": peer.by_group.idxmax(), "value": pytest.approx(peer.group_max())}
        assert (gap["difference"], gap["ratio"]) == pytest.approx((peer.difference(), peer.ratio()))
        assert gap["ci_low"] <= gap["difference"] <= gap["ci_high"]


def weeks(caught):
    return scoreline.diagnose(
        y_true=[1, 1] * len(caught),
        y_pred=[1, 0] * len(caught),
        count=[count for hits in caught for count in (hits, 200 - hits)],
        time=[f"2026-03-{2 + 7 * week + day:02}" for week in range(len(caught)) for day in (0, 3)],
        period="week",
        metrics=["recall"],
    )


@pytest.mark.parametrize(("caught", "pairs"), [([190, 165], 1), ([190, 180, 165, 181], 6), ([190, 184], 1)])
def test_weeks_are_compared_by_fisher_over_all_pairs(caught, pairs):
    gap, worst = weeks(caught)["gaps"][0], min(caught)
    one_sided = stats.fisher_exact([[190, 10], [worst, 200 - worst]], "greater").pvalue
    assert (gap["by"], gap["highest"]["group"]) == ("time", "2026-03-02")
    assert gap["p_value"] == pytest.approx(2 * pairs * one_sided)
    assert (gap["ci_low"] > 0) == ("unlikely to be chance" in gap["message"]) == (worst == 165)


def test_a_gap_has_the_interval_of_the_gate():
    frame = batch(two_faults)
    gap = diagnose(frame, group_by=["site"])["gaps"][0]
    checks = [{"metric": "accuracy", "max_gap": 0.1, "by": "site"}]
    (check,) = scoreline.gate(frame, candidate={}, group_by=["site"], checks=checks)["checks"]
    assert (gap["ci_low"], gap["ci_high"]) == pytest.approx((check["ci_low"], check["ci_high"]))


def test_a_group_without_a_value_takes_no_part_in_a_gap():
    rows = {
        "y_true": [1, 1, 1, 1, 0],
        "y_pred": [1, 0, 1, 1, 0],
        "groups": {"g": ["a", "a", None, None, "z"]},
    }
    recall, flagged = scoreline.diagnose(**rows)["gaps"]
    assert (recall["lowest"], recall["highest"]) == (
        {"group": "a", "value": 0.5},
        {"group": None, "value": 1},
    )
    assert (flagged["metric"], flagged["lowest"]["group"], flagged["ratio"]) == ("selection_rate", "z", 0)


def fields_of(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


@pytest.mark.parametrize("weighted", [False, True])
def test_multiclass_confusions_and_mistakes(weighted):
    random = np.random.default_rng(0)
    truth, scores = random.integers(0, 5, 600), random.dirichlet(np.ones(5), 600)
    predicted, weight = scores.argmax(1), random.random(600) if weighted else None
    answer = scoreline.diagnose(
        task="multiclass", y_true=truth, y_score=scores, sample_weight=weight, limit=7
    )
    matrix = partial(metrics.confusion_matrix, truth, predicted)
    largest = np.argsort(-(matrix(sample_weight=weight) * (1 - np.eye(5))), axis=None, kind="stable")[:7]
    shares = matrix(sample_weight=weight, normalize="true")
    assert fields_of(answer["confusions"], "actual", "predicted", "n", "share") == [
        (str(cell // 5), str(cell % 5), matrix().flat[cell], pytest.approx(shares.flat[cell]))
        for cell in largest
    ]
    surest = np.argsort(-scores.max(1) * (truth != predicted))[:7]
    assert fields_of(answer["mistakes"], "row", "actual", "predicted", "score") == [
        (row, str(truth[row]), str(predicted[row]), scores[row].max()) for row in surest
    ]


@pytest.mark.parametrize("metric", ["accuracy", "coverage", "top_k_accuracy"])
def test_a_multiclass_weak_slice_has_the_value_of_the_report(metric):
    random = np.random.default_rng(0)
    truth, site = random.integers(0, 5, 900), random.integers(0, 3, 900)
    scores = random.random((900, 5)) + np.eye(5)[truth] * (site != 1)[:, None]
    predicted = np.where((site == 1) & (random.random(900) < 0.3), None, scores.argmax(1)).tolist()
    answer = scoreline.diagnose(
        task="multiclass",
        y_true=truth,
        y_pred=predicted,
        y_score=scores,
        groups={"site": site},
        unknown_predictions="wrong",
        metrics=[metric],
    )
    value = pytest.approx(answer["report"]["slices"][1]["metrics"][metric])
    assert fields_of(answer["weak_slices"], "where", "value") == [([{"by": "site", "value": "1"}], value)]
    assert None in [pair["predicted"] for pair in answer["confusions"]]


def test_multilabel_pairs_a_missed_label_with_one_wrongly_given():
    answer = scoreline.diagnose(
        task="multilabel",
        labels=["a", "b", "c"],
        y_true=[["a"], ["a", "b"], ["c"], ["a"], []],
        y_score=[[0.3, 0.9, 0.6], [0.8, 0.05, 0.1], [0.7, 0.1, 0.9], [0.9, 0.1, 0.1], [0.1, 0.1, 0.1]],
        count=[4, 3, 2, 1, 6],
    )
    assert fields_of(answer["confusions"], "actual", "predicted", "n", "share") == [
        ("a", "b", 4, 4 / 8),
        ("a", "c", 4, 4 / 8),
        ("b", None, 3, 3 / 3),
        (None, "a", 2, 2 / 8),
    ]
    assert fields_of(answer["mistakes"], "row", "actual", "predicted", "score") == [
        (1, ["a", "b"], ["a"], 0.05),
        (0, ["a"], ["b", "c"], 0.9),
        (2, ["c"], ["a", "c"], 0.7),
    ]


@pytest.mark.parametrize("ids", [np.arange(10, 16), [str(i) for i in range(10, 16)], np.arange(10.0, 16)])
def test_mistakes_keep_their_place_in_the_input(ids):
    answer = scoreline.diagnose(
        y_true=[1, None, 0, 1, 0, 1],
        y_score=np.array([0.01, 0.5, 0.7, 0.1, 0.95, 0.9], np.float32),
        count=[0, 1, 1, 5, 1, 1],
        id=ids,
        missing="drop",
    )
    assert fields_of(answer["mistakes"], "row", "id", "score") == [
        (4, "14", 0.95),
        (3, "13", 0.1),
        (2, "12", 0.7),
    ]
    assert (
        answer["mistakes"][0]["message"]
        == 'Row 4 (id "14") is "0", but was predicted "1", with a score of 0.95.'
    )


@pytest.mark.parametrize("seed", range(20))
def test_ids_are_named_as_labels_are(seed):
    random = np.random.default_rng(seed)
    pool = [7, "7", "007", -1, 2**70, "a", " ", "é", 7.0, True][: 4 + seed % 7]
    values = [pool[index] for index in random.integers(0, len(pool), seed)]
    codes = random.integers(0, len(pool), seed).astype(np.uint8)
    ids = read_ids(Pieces([values[:3], Coded(pool, codes), values[3:]]), Limits())
    given = [*values[:3], *(pool[code] for code in codes), *values[3:]]
    expected = [each if isinstance(each, str) else str(int(each)) for each in given]
    assert [ids.names[code] for code in ids.codes] == expected
    assert len(set(ids.names)) == len(ids.names)


def test_without_scores_mistakes_go_by_id():
    answer = scoreline.diagnose(y_true=[1, 1, 1, 1], y_pred=[0, 0, 1, 0], id=["z", "b", "a", "c"], limit=2)
    assert fields_of(answer["mistakes"], "id", "score") == [("b", None), ("c", None)]


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_a_perfect_model_has_no_findings(task):
    truth = [0, 1] if task != "multilabel" else [[0, 1], [1, 0]]
    answer = scoreline.diagnose(
        task=task,
        y_true=truth,
        y_score=[[0.9, 0.1], [0.1, 0.9]][:: -1 if task == "multilabel" else 1],
        id=[1, 2],
    )
    assert answer["weak_slices"] == answer["confusions"] == answer["mistakes"] == []


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(("task", "shape"), [("binary", 60), ("multilabel", (60, 3))])
def test_narrow_floats_give_the_mistakes_of_their_decimals(task, shape, dtype):
    draw = np.random.default_rng(0)
    truth, scores = draw.integers(0, 2, shape), draw.integers(1, 10, shape) / 10
    for limit in 1, 3, 8, 60:
        narrow, wide = (
            scoreline.diagnose(task=task, y_true=truth, y_score=each, limit=limit)["mistakes"]
            for each in (scores.astype(dtype), scores)
        )
        assert narrow == wide != []


def test_a_column_of_another_length_is_left_out_unless_it_is_named():
    table = {"notes": ["a", "b", "c"], "y_true": [0, 1] * 20, "y_pred": [0, 1, 1, 1] * 10}
    table["site"] = ["a"] * 20 + ["b"] * 20
    answer = scoreline.diagnose(table)
    assert (answer["report"]["n"], answer["columns_searched"]) == (40, ["site"])
    assert answer["mistakes"][0]["columns"] == {"notes": None, "site": "a"}
    with pytest.raises(scoreline.InputError, match='"notes" has 3 rows and "y_true" has 40'):
        scoreline.diagnose(table, group_by=["notes"])
