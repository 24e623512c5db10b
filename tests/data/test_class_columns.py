"""Columns whose names hold the labels are matched by name, and others by position."""

from itertools import permutations

import pandas as pd
import pytest

import scoreline
from tests.commands import command

TREES = ["red oak", "elm", "ash"]


def table(labels, names):
    """A perfect model, with each class's score in the column of that place in `names`."""
    scores = {name: [0.8 if row == place else 0.1 for row in range(3)] for place, name in enumerate(names)}
    return pd.DataFrame({"y_true": labels, **scores})


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (TREES, TREES),
        (TREES, [".pred_red oak", ".pred_elm", ".pred_ash"]),
        (TREES, ["P(red oak)", "P(elm)", "P(ash)"]),
        (TREES, ["Red_Oak_prob", "Elm_prob", "Ash_prob"]),
        (TREES, ["prob.red.oak", "prob.elm", "prob.ash"]),
        ([10, 11, 12], ["prediction_10", "prediction_11", "prediction_12"]),
        ([-1, 0, 1], ["p_-1", "p_0", "p_1"]),
        ([0, 1, 2], ["p0", "p1", "p2"]),
    ],
)
def test_every_order_of_the_columns_gives_the_same_answer(labels, names):
    rows = table(labels, names)
    for order in map(list, permutations(names)):
        for listed in {}, {"labels": labels}:
            named = scoreline.score(rows, task="multiclass", y_score=order, **listed)
            framed = scoreline.score(y_true=labels, y_score=rows[order], task="multiclass", **listed)
            assert named["metrics"]["accuracy"] == framed["metrics"]["accuracy"] == 1
            assert sorted(named["confusion_matrix"]["labels"]) == sorted(map(str, labels))


@pytest.mark.parametrize("names", [["a", "b", "c"], ["V3", "V2", "V1"], ["column_2", "column_1", "column_3"]])
def test_other_names_go_by_position(names):
    report = scoreline.score(table([1, 2, 3], names), task="multiclass", y_score=names, labels=[1, 2, 3])
    assert report["metrics"]["accuracy"] == 1


@pytest.mark.parametrize(("labels", "more"), [([1, 0], {}), (["spam", "ham"], {"pos_label": "spam"})])
def test_the_two_columns_of_a_binary_model(labels, more):
    names = [f"p_{label}" for label in labels]
    rows = pd.DataFrame({"y_true": labels, names[0]: [0.9, 0.2], names[1]: [0.1, 0.8]})
    for order in names, names[::-1]:
        assert scoreline.score(rows, y_score=order, **more)["metrics"]["roc_auc"] == 1
        assert scoreline.score(rows[:1], y_score=order, **more)["metrics"]["recall"] == 1


@pytest.mark.parametrize("truth", [["cat", "dog"], ["is_cat", "is_dog"]])
def test_multilabel_columns_follow_those_of_the_truth(truth):
    rows = pd.DataFrame({truth[0]: [1, 0], truth[1]: [0, 1], "p_dog": [0.1, 0.9], "p_cat": [0.8, 0.3]})
    report = scoreline.score(rows, task="multilabel", y_true=truth, y_score=["p_dog", "p_cat"])
    assert report["metrics"]["f1_micro"] == 1
    assert report["labels"] == (["dog", "cat"] if "cat" in truth else ["p_cat", "p_dog"])


def test_each_model_is_matched_on_its_own():
    rows = table(TREES, ["a_red oak", "a_elm", "a_ash"]).join(table(TREES, TREES)[TREES])
    models = [{"y_score": ["a_ash", "a_red oak", "a_elm"]}, {"y_score": TREES}]
    answer = scoreline.compare(rows, task="multiclass", models=models)
    assert [model["report"]["metrics"]["accuracy"] for model in answer["models"]] == [1, 1]


@pytest.mark.parametrize("exact_rows", [1, 100])
def test_the_command_matches_them_in_every_block(tmp_path, exact_rows):
    (tmp_path / "rows.csv").write_text("y_true,a,b\na,0.9,0.1\nb,0.2,0.8\n")
    flags = f"--task multiclass --y-score b --y-score a --labels a --labels b --exact-rows {exact_rows}"
    report = command("score", tmp_path / "rows.csv", *flags.split(), "--format", "json").json
    assert report["metrics"]["accuracy"] == 1


def test_columns_are_not_read_by_position_against_their_names():
    frame = table(["oak", "elm", "fir"], ["p_oak", "p_elm", "p_other"])
    columns = list(frame.columns[1:])
    with pytest.raises(scoreline.InputError, match="Only some of the columns"):
        scoreline.score(frame, task="multiclass", y_score=columns, labels=["elm", "oak", "fir"])
    report = scoreline.score(frame, task="multiclass", y_score=columns, labels=["oak", "elm", "fir"])
    assert report["metrics"]["accuracy"] == 1


@pytest.mark.parametrize(("labels", "name"), [(["no", "yes"], ".pred_no"), ([0, 1], "p0"), ([0, 1], "P(0)")])
def test_the_score_of_the_negative_label_is_refused(labels, name):
    options = {"y_score": name, "pos_label": labels[1]}
    with pytest.raises(scoreline.InputError, match="the negative label"):
        scoreline.score({"y_true": labels, name: [0.9, 0.2]}, **options)
    assert scoreline.score({"y_true": labels, name: [0.2, 0.9]}, **options)["metrics"]["roc_auc"] == 1
