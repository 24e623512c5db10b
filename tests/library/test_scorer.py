"""`scoreline.scorer` inside scikit-learn's own model selection, against scikit-learn's scorers."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_multilabel_classification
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


def test_one_name_serves_a_search_in_other_processes():
    scoring = pickle.loads(pickle.dumps(scoreline.scorer("neg_brier")))
    ours, theirs = (
        GridSearchCV(TREE, {"max_depth": [1, 3, 9]}, scoring=each).fit(*data(2))
        for each in (scoring, "neg_brier_score")
    )
    assert (ours.best_params_, ours.best_score_) == (theirs.best_params_, pytest.approx(theirs.best_score_))


@pytest.mark.parametrize(
    ("metrics", "words"),
    [(["recal"], "nearest is recall"), ("sensitivity", "nearest is recall"), ("brier", "neg_brier")],
)
def test_a_name_that_would_mislead_is_refused_at_once(metrics, words):
    with pytest.raises(scoreline.InputError, match=words):
        scoreline.scorer(metrics)
