"""A scorer for scikit-learn's `scoring=`. It needs only the estimator's methods, and not scikit-learn."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.metrics import CATALOG
from scoreline.errors import InputError, nearest, quote
from scoreline.library.functions import FUNCTIONS
from scoreline.library.values import ordered_categories, plain
from scoreline.schemas.columns import label_name

_NEGATED = "neg_"
# These come out the same whichever of two classes is the positive one.
_SYMMETRIC = ("accuracy", "balanced_accuracy", "mcc", "kappa", "youden_j", "roc_auc", "log_loss", "brier")


def scorer(metrics: str | Iterable[str], **options: Any) -> "Scorer":
    """Makes a callable for scikit-learn's `scoring=`.

    Args:
        metrics: One metric's name, or a list of names. scikit-learn takes the highest score for the best,
            so write `neg_` before a loss that a search should minimise.
        options: Further keywords of `score`, such as `pos_label` or `beta`.

    Returns:
        A callable of an estimator, X and y. It gives a number for one name, and a dictionary for a list.

    Example:
        >>> from sklearn.model_selection import cross_val_score
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
        >>> cross_val_score(DecisionTreeClassifier(), X, y, cv=3, scoring=scoreline.scorer("recall")).tolist()
        [1.0, 1.0, 1.0]
    """
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    for name in names:
        if (metric := CATALOG.get(name.removeprefix(_NEGATED))) is None:
            # By its spelling alone, "sensitivity" would be nearest to specificity.
            titled = (each.name for each in CATALOG.values() if f"({name.lower()})" in each.title.lower())
            message = f"{quote(name)} is not a metric. The nearest is {next(titled, nearest(name, CATALOG))}."
            raise InputError(("metrics",), message, "unknown_metric")
        if name == metrics and name == metric.name and metric.direction == "lower":
            message = f"scikit-learn takes the highest score for the best. Ask for {_NEGATED}{name}."
            raise InputError(("metrics",), message, "unknown_metric")
        if name != metric.name and metric.direction == "higher":
            message = f"A higher {metric.name} is better, as scikit-learn expects. Leave out {_NEGATED}."
            raise InputError(("metrics",), message, "unknown_metric")
        if options.get("target_prevalence") and metric.needs != "matrix" and not metric.prevalence_free:
            message = f"It applies to metrics of the confusion matrix, and {metric.name} is not one."
            raise InputError(("target_prevalence",), message)
    return Scorer(names, options, isinstance(metrics, str))


@dataclass(frozen=True)
class Scorer:
    names: list[str]
    options: dict[str, Any]
    # Whether it returns one number, and not a dictionary.
    single: bool

    def __call__(self, estimator: Any, features: Any, y: Any, sample_weight: Any = None) -> Any:
        metrics = [CATALOG[name.removeprefix(_NEGATED)] for name in self.names]
        # The estimator's own predictions count, since it may break ties or set its threshold in its own way.
        predicted = np.asarray(estimator.predict(features))
        fields = {"y_true": y, "y_pred": predicted, "sample_weight": sample_weight, "task": "multilabel"}
        scored = "threshold" in self.options or any(metric.needs != "matrix" for metric in metrics)
        scores = _scores(estimator, features) if scored else None
        if predicted.ndim == 1:
            classes = self._classes(estimator, y)
            fields |= {"task": "multiclass", "labels": classes}
            scores = None if scores is None else _in_order(scores, estimator.classes_, classes)
            if len(classes) == 2 and all("binary" in metric.target_types for metric in metrics):
                fields["task"] = "binary"
                if "threshold" not in self.options and all(each.name in _SYMMETRIC for each in metrics):
                    fields["pos_label"] = classes[1]
        wanted = list(dict.fromkeys(metric.name for metric in metrics))
        if "threshold" in self.options:
            # The caller's threshold takes the place of the estimator's own predictions.
            del fields["y_pred"]
        values = FUNCTIONS["score"](**fields | self.options, y_score=scores, metrics=wanted).flat()
        if absent := [name for name in wanted if name not in values]:
            message = f"{absent[0]} is a metric of one class. Ask for an average, such as f1_macro."
            raise InputError(("metrics",), message, "unknown_metric")
        shifted = {name: values.get(f"{name}_at_prevalence", values[name]) for name in wanted}
        found = {name: shifted[name.removeprefix(_NEGATED)] for name in self.names}
        found = {name: -value if name.startswith(_NEGATED) else value for name, value in found.items()}
        return found[self.names[0]] if self.single else found

    def _classes(self, estimator: Any, y: Any) -> list[Any]:
        """The classes in the order that counts. A fold may hold one that the estimator never saw."""
        if (stated := self.options.get("labels")) is not None:
            return list(stated)
        found: list[Any] = np.union1d(estimator.classes_, y).tolist()
        if not self.options.get("ordinal"):
            return found
        if (scale := ordered_categories(y)) is None and isinstance(found[0], str):
            message = "`ordinal` needs the order of the classes. Give `labels`, from the lowest up."
            raise InputError(("labels",), message)
        return scale or found


def _in_order(scores: Array, seen: Iterable[Any], classes: list[Any]) -> Array:
    """The estimator's columns in the order of `classes`. One that it never saw gets a probability of 0."""
    places = {label_name(label): place for place, label in enumerate(plain(classes))}
    ordered = np.full((len(scores), len(classes)), scores.min(initial=0))
    for column, name in zip(scores.T, map(label_name, plain(seen)), strict=True):
        if name not in places:
            raise InputError(("labels",), f"The estimator has the class {quote(name)}. List it too.")
        ordered[:, places[name]] = column
    return ordered


def _scores(estimator: Any, features: Any) -> Array:
    """Returns a column for each class or label."""
    if not hasattr(estimator, "predict_proba"):
        margins = np.asarray(estimator.decision_function(features))
        return margins if margins.ndim == 2 else np.stack([np.zeros_like(margins), margins], axis=1)
    scores = estimator.predict_proba(features)
    if not isinstance(scores, list):
        return np.asarray(scores)
    # A multilabel tree gives a matrix for each label, with no column for a value that it never saw.
    by_label = zip(scores, estimator.classes_, strict=True)
    return np.stack([each[:, np.asarray(classes) == 1].sum(1) for each, classes in by_label], axis=1)
