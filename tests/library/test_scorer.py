"""`scoreline.scorer` inside scikit-learn's own model selection, against scikit-learn's scorers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.metrics import cohen_kappa_score, confusion_matrix, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import scoreline

TREE = DecisionTreeClassifier(min_samples_leaf=8, random_state=0)


def data(classes):
    return make_classification(240, n_informative=5, n_classes=classes, flip_y=0.2, random_state=1)


def assert_agrees(model, features, y, names):
    """`names` maps our names to scikit-learn's."""
    ours = cross_validate(model, features, y, scoring=scoreline.scorer(list(names)), error_score="raise")
    theirs = cross_validate(model, features, y, scoring=list(names.values()), error_score="raise")
    for name, other in names.items():
        np.testing.assert_allclose(ours[f"test_{name}"], theirs[f"test_{other}"], err_msg=name)


def same(*names):
    return dict(zip(names, names, strict=True))


@pytest.mark.parametrize("model", [TREE, DecisionTreeClassifier(random_state=0), LinearSVC()])
def test_two_classes(model):
    """A tree's leaves tie at 0.5, where it predicts the first class."""
    assert_agrees(model, *data(2), same("accuracy", "recall", "f1", "roc_auc", "average_precision"))


def test_text_labels_and_a_loss():
    features, y = data(2)
    names = {"neg_brier": "neg_brier_score", "roc_auc": "roc_auc"}
    assert_agrees(TREE, features, y, names)
    assert_agrees(TREE, features, np.array(["ham", "spam"])[y], same("accuracy", "roc_auc"))
    assert_agrees(TREE, features, y, same("f1_macro"))


@pytest.mark.parametrize("labels", [["fraud", "legit"], [1, 2]])
def test_the_positive_class_is_never_guessed(labels):
    """The model catches one of the two rows of the first class, and both of the second."""
    model, (first, second) = DecisionTreeClassifier().fit([[0], [1]], labels), labels
    rows = [[0], [1], [1], [1]], [first, first, second, second]
    with pytest.raises(scoreline.InputError, match="pos_label"):
        scoreline.scorer("recall")(model, *rows)
    assert scoreline.scorer("recall", pos_label=first)(model, *rows) == 0.5


def test_several_classes():
    assert_agrees(TREE, *data(4), same("accuracy", "f1_macro") | {"roc_auc_macro": "roc_auc_ovr"})


def test_several_labels():
    features, y = make_multilabel_classification(200, n_classes=3, random_state=0)
    assert_agrees(TREE, features, y, same("f1_micro") | {"roc_auc_macro": "roc_auc"})


def test_a_class_that_the_estimator_never_saw_is_missed():
    model = DecisionTreeClassifier().fit([[0], [1]], ["a", "b"])
    scores = scoreline.scorer(["accuracy", "brier"])(model, [[0], [1], [1]], ["a", "b", "c"])
    assert scores == pytest.approx({"accuracy": 2 / 3, "brier": 2 / 3})


def test_labels_in_another_order_keep_each_class_with_its_scores():
    features, y = data(3)
    scale = np.array(["low", "medium", "high"])
    model = TREE.fit(features, scale[y])
    scoring = scoreline.scorer(["roc_auc_macro", "kappa_linear"], labels=scale, ordinal=True)
    assert scoring(model, features, scale[y]) == pytest.approx(
        {
            "roc_auc_macro": roc_auc_score(scale[y], model.predict_proba(features), multi_class="ovr"),
            "kappa_linear": cohen_kappa_score(
                scale[y], model.predict(features), labels=scale, weights="linear"
            ),
        }
    )
    with pytest.raises(scoreline.InputError, match='has the class "high"'):
        scoreline.scorer("neg_brier", labels=scale[:2])(model, features, scale[y])


@pytest.mark.parametrize("model", [TREE, LinearSVC()])
@pytest.mark.parametrize("options", [{"labels": ["b", "a"]}, {"pos_label": "a"}])
def test_the_auc_is_the_same_for_either_positive_class(model, options):
    features, y = data(2)
    y = np.array(["a", "b"])[y]
    ours, theirs = (
        cross_validate(model, features, y, scoring=each, error_score="raise")["test_score"]
        for each in (scoreline.scorer("roc_auc", **options), "roc_auc")
    )
    np.testing.assert_allclose(ours, theirs)


def test_the_alphabet_is_never_taken_for_a_scale():
    features, y = data(3)
    scale, scoring = np.array(["low", "medium", "high"]), scoreline.scorer("kappa_linear", ordinal=True)
    model = TREE.fit(features, scale[y])
    with pytest.raises(scoreline.InputError, match="needs the order"):
        scoring(model, features, scale[y])
    expected = cohen_kappa_score(scale[y], model.predict(features), labels=scale, weights="linear")
    assert scoring(model, features, pd.Series(pd.Categorical(scale[y], scale, True))) == pytest.approx(
        expected
    )


def test_a_grade_that_the_estimator_never_saw_keeps_its_place_on_the_scale():
    model, rows, y = DecisionTreeClassifier().fit([[0], [1]], [1, 3]), [[0], [0], [1], [1]], [1, 2, 3, 1]
    expected = cohen_kappa_score(y, model.predict(rows), weights="quadratic")
    assert scoreline.scorer("kappa_quadratic", ordinal=True)(model, rows, y) == pytest.approx(expected)


def test_a_target_prevalence_reweights_the_metric_or_is_refused():
    features, y = data(2)
    model = TREE.fit(features, y)
    (_, fpr), (_, recall) = confusion_matrix(y, model.predict(features), normalize="true")
    found = scoreline.scorer("precision", target_prevalence=0.01)(model, features, y)
    assert found == pytest.approx(0.01 * recall / (0.01 * recall + 0.99 * fpr))
    with pytest.raises(scoreline.InputError, match="average_precision is not one"):
        scoreline.scorer("average_precision", target_prevalence=0.01)


def test_one_name_serves_a_search_in_other_processes():
    scoring = pickle.loads(pickle.dumps(scoreline.scorer("neg_brier")))
    ours, theirs = (
        GridSearchCV(TREE, {"max_depth": [1, 3, 9]}, scoring=each).fit(*data(2))
        for each in (scoring, "neg_brier_score")
    )
    assert (ours.best_params_, ours.best_score_) == (theirs.best_params_, pytest.approx(theirs.best_score_))


@pytest.mark.parametrize(
    ("metrics", "words"),
    [
        (["recal"], "nearest is recall"),
        ("sensitivity", "nearest is recall"),
        ("brier", "neg_brier"),
        ("neg_accuracy", "Leave out neg_"),
    ],
)
def test_a_name_that_would_mislead_is_refused_at_once(metrics, words):
    with pytest.raises(scoreline.InputError, match=words):
        scoreline.scorer(metrics)
