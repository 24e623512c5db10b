"""Why a metric can be undefined."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Reason:
    code: str
    meaning: str
    applies: Callable[[Any], Any]

    def of_pooled(self) -> "Reason":
        """The same reason, judged over all classes together."""
        return Reason(self.code, self.meaning, lambda t: self.applies(t.pooled))


NO_ROWS = Reason("no_rows", "The merged summaries hold no rows.", lambda t: t.total == 0)
NO_SCORES = Reason("no_scores", "No `y_score` was sent.", lambda t: not t.has("ranking"))
NO_THRESHOLD = Reason(
    "no_threshold", "Scores outside [0, 1] came with no `threshold` and no `y_pred`.", lambda t: False
)
NO_LABELS = Reason("no_labels", "Too many rows have no labelled row like them.", lambda t: False)
NOT_PROBABILITIES = Reason(
    "not_probabilities",
    "A score is outside [0, 1], or a row of class scores does not sum to 1.",
    lambda t: not t.has("probabilities"),
)
NO_ACTUAL_POSITIVES = Reason("no_actual_positives", "No row is positive.", lambda t: t.cells.positives == 0)
NO_ACTUAL_NEGATIVES = Reason("no_actual_negatives", "No row is negative.", lambda t: t.cells.negatives == 0)
ONE_CLASS = (NO_ACTUAL_POSITIVES, NO_ACTUAL_NEGATIVES)
NO_PREDICTED_POSITIVES = Reason(
    "no_predicted_positives", "No row is predicted positive.", lambda t: t.cells.predicted_positives == 0
)
NO_PREDICTED_NEGATIVES = Reason(
    "no_predicted_negatives", "No row is predicted negative.", lambda t: t.cells.predicted_negatives == 0
)
NO_POSITIVES = Reason(
    "no_actual_or_predicted_positives",
    "No row is positive, and none is predicted so.",
    lambda t: t.cells.positives + t.cells.fp == 0,
)
CONSTANT_TRUTH = Reason(
    "constant_truth", "All rows are of one class.", lambda t: np.count_nonzero(t.classes.positives) < 2
)
NOT_COMPUTABLE = Reason("not_computable", "The value is beyond what a float can hold.", lambda t: True)


def not_in_summaries(attribute: str) -> Reason:
    meaning = "It needs the rows themselves, which summaries do not keep."
    return Reason("not_in_summaries", meaning, lambda t: getattr(t, attribute) is None)
