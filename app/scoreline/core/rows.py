"""One model's rows, and the unique rows that resampling works on."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from scoreline.core.arrays import Array, as_words, rank_rows, rank_values, sum_by
from scoreline.core.label_sets import NO_SETS, LabelSets, sets_of_matrices
from scoreline.core.precision import at_least
from scoreline.core.strata import Design, crosstab

# The form of the truth, as scikit-learn calls it. It decides which accumulator counts the rows.
TargetType = Literal["binary", "multiclass", "multilabel"]
_COLUMNS_AT_ONCE = 64
# The fields of `Rows` that have an entry for each row.
_SHARED, _OUTPUTS = (
    ("weight", "strata", "row_cost"),
    ("scores", "predicted", "confidence", "proposed", "proxy"),
)
_PER_ROW = ("truth", "count", "cluster", "labelled", *_SHARED, *_OUTPUTS)


@dataclass(frozen=True)
class Rows:
    """Truth and one model's output. Every count and weight is above zero.

    `truth` and `predicted` hold a boolean per row (binary), a class index per row (multiclass, where
    the index `classes` means no usable prediction), or a code into `sets` per row (multilabel).
    Rows with the same whole number in `cluster` are not independent of one another.
    """

    target_type: TargetType
    truth: Array
    predicted: Array
    scores: Array | None = None
    count: Array | None = None
    weight: Array | None = None
    classes: int = 1
    cluster: Array | None = None
    # Models of one batch share them, so equal codes mean equal sets.
    sets: LabelSets = NO_SETS
    # A whole number for each value of the column that decided how the rows were weighted.
    strata: Array | None = None
    # False for scores outside [0, 1] that came with no threshold. `predicted` then means nothing.
    has_predictions: bool = True
    # For multiclass rows without scores, the model's confidence in its own prediction.
    confidence: Array | None = None
    # For multiclass rows with a `min_confidence`, the prediction before any row was handed off to a person.
    # In `predicted`, a row that was handed off has no usable prediction.
    proposed: Array | None = None
    # The factor on the cost of a mistake on each row.
    row_cost: Array | None = None
    # Whether the threshold was chosen as the cheapest one on these very rows.
    tuned: bool = False
    # Where only some rows have the truth: which do, and how they were chosen. The label of any other row is a
    # guess, and `strata` holds each row's profile. `unique_rows` turns such rows into weighted ones.
    labelled: Array | None = None
    design: Design | None = None
    # The class that a judge gives each row, or -1.
    proxy: Array | None = None
    # Whether each cluster is the runs of one sample, which `weight` averages so that they count as one row.
    averages_runs: bool = False

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, index: Array) -> "Rows":
        columns = ((name, getattr(self, name)) for name in _PER_ROW)
        return replace(self, **{name: each.take(index, axis=0) for name, each in columns if each is not None})

    def for_slices(self, slices: Collection[Array]) -> "tuple[Rows, bool]":
        """The rows to take these slices from, and whether every slice lies within one of several clusters.

        That is slicing by the cluster column. Each slice then describes its own cluster, within which the
        rows are independent, so the clusters are dropped.
        """
        cluster = self.cluster
        if cluster is None or not np.ptp(cluster):
            return self, False
        if not any(np.ptp(cluster.take(index)) for index in slices):
            return replace(self, cluster=None), True
        if not self.averages_runs:
            return self, False
        # A sample counts as one row in each slice too, however few of its runs are there.
        weight = self.weigh(sum_by(cluster, self.count, cluster.max() + 1).take(cluster)).astype(np.float64)
        for index in slices:
            codes, size = rank_values(cluster.take(index))
            weight[index] /= sum_by(codes, self.repeats.take(index), size).take(codes)
        return replace(self, weight=weight if np.ptp(weight) else None), False

    def of_class(self, index: int) -> "Rows":
        """The binary problem of one class against the rest."""
        if self.target_type == "multiclass":
            truth, predicted = self.truth == index, self.predicted == index
        else:
            truth, predicted = self.sets.holds(self.truth, index), self.sets.holds(self.predicted, index)
        scores = None if self.scores is None else self.scores[:, index]
        return replace(
            self,
            target_type="binary",
            truth=truth,
            predicted=predicted,
            scores=scores,
            classes=1,
            sets=NO_SETS,
            confidence=None,
            proposed=None,
        )

    def cut_at(self, *thresholds: float) -> "Rows":
        """Applies a threshold, or one for each label. A multiclass row under it is handed off to a person."""
        # The strata were made for other predictions.
        rows = replace(self, design=replace(self.design, mixed=True)) if self.design else self
        if self.target_type == "multiclass":
            answered = at_least(self.confidence_in_answers, thresholds[0])
            return replace(
                rows, predicted=np.where(answered, self.answers, self.classes), proposed=self.answers
            )
        marks = at_least(self.given_scores, thresholds)
        if self.target_type == "binary":
            return replace(rows, predicted=marks, has_predictions=True)
        sets, (truth, predicted) = sets_of_matrices([self.sets.dense(self.truth), marks])
        return replace(self, truth=truth, predicted=predicted, sets=sets, has_predictions=True)

    @property
    def unknown(self) -> Array:
        """What only the labelled rows tell: the truth, or for graded rows the grade."""
        return self.predicted if self.design and self.design.is_graded else self.truth

    def with_unknown(self, values: Array) -> "Rows":
        graded = self.design and self.design.is_graded
        return replace(self, predicted=values) if graded else replace(self, truth=values)

    def count_labelled(self) -> int | None:
        """None unless the metrics are estimated from some of the rows."""
        return None if self.labelled is None else int(self.repeats.sum(where=self.labelled))

    @property
    def answers(self) -> Array:
        """What the model predicted, even for a row that was then handed off."""
        return self.predicted if self.proposed is None else self.proposed

    @property
    def confidence_in_answers(self) -> Array:
        """For multiclass: `confidence`, or the predicted class's score. It is -inf with no prediction."""
        usable, confidence = self.answers < self.classes, self.confidence
        if confidence is None:
            confidence = self.given_scores[np.arange(len(self)), self.answers * usable]
        return np.where(usable, confidence, -np.inf)

    @property
    def cut_scores(self) -> Array | None:
        """What a threshold applies to, if these rows have it."""
        has_any = self.scores is not None or self.confidence is not None
        return self.confidence_in_answers if has_any and self.target_type == "multiclass" else self.scores

    @property
    def given_scores(self) -> Array:
        """For work that is only asked of rows with scores."""
        if self.scores is None:
            raise LookupError("These rows have no scores")
        return self.scores

    @property
    def has_weights(self) -> bool:
        """Whether any row may count for other than 1."""
        return self.count is not None or self.weight is not None

    @property
    def layers(self) -> list[Array | None]:
        """Each row's weight, squared weight and count; or, without weights, its count alone."""
        if self.weight is None:
            return [self.count]
        return [self.repeats * self.weight, self.repeats * self.weight**2, self.repeats]

    @property
    def weights(self) -> Array | None:
        return self.count if self.weight is None else self.repeats * self.weight

    @property
    def repeats(self) -> Array:
        return np.ones(len(self), np.int64) if self.count is None else self.count

    def weigh(self, count: Array) -> Array:
        """The weight of these rows when each is taken `count` times."""
        return count if self.weight is None else count * self.weight


def unique_rows(models: Sequence[Rows]) -> list[Rows]:
    """Folds equal rows into one with a count, in an order that depends on their values alone.

    The models share their truth, counts, weights and clusters, and stay aligned. Clusters are numbered
    afresh, from 0.
    """
    if models[0].design and models[0].weight is None:
        models = weighted_by_strata(models)
    first = models[0]
    ranks, examples = rank_rows(_columns(models), len(first))
    cluster = None
    if first.cluster is not None:
        cluster = _number_by_content(first.cluster, ranks, first.repeats)
        ranks, examples = rank_rows([ranks, cluster], len(first))
        cluster = cluster.take(examples)
    count = sum_by(ranks, first.count, len(examples)).astype(np.int64)
    return [replace(model.take(examples), count=count, cluster=cluster) for model in models]


def weighted_by_strata(models: Sequence[Rows]) -> list[Rows]:
    """The labelled rows, each weighted to stand for its stratum, and all rows of strata that have none."""
    first = models[0]
    design, profile, labelled = first.design, first.strata, first.labelled
    assert design and profile is not None and labelled is not None
    outputs = [] if design.is_graded else [rows.predicted for rows in models]
    cells = crosstab([profile, *outputs], known := np.flatnonzero(labelled), first.count)
    (profiles, *predictions), sums = cells.values, (cells.rows, cells.labels)
    strata, design = design.strata(*(sum_by(profiles, each, len(design.required)) for each in sums))
    of_cells, size = strata.take(profiles), strata.max() + 1
    sizes, labels = (sum_by(of_cells, each, size) for each in sums)
    mixed, filled = np.zeros(size, np.bool_), cells.rows > 0
    for predicted in predictions:
        usual = np.empty(size, np.intp)
        usual[of_cells[filled]] = predicted[filled]
        mixed[of_cells[filled & (predicted != usual.take(of_cells))]] = True
    guessed = ((labels == 0) & (sizes > 0)).take(strata)
    kept = np.flatnonzero(labelled | guessed.take(profile)) if guessed.any() else known
    required = design.required.take(np.unique(strata, return_index=True)[1])
    design = replace(design, required=required, rates=labels / sizes.clip(1), mixed=mixed)
    stratum = strata.take(profile.take(kept))
    weight = np.where(labels, sizes / labels.clip(1), 1).take(stratum)
    return [replace(rows.take(kept), weight=weight, strata=stratum, design=design) for rows in models]


def only_labelled(models: Sequence[Rows]) -> list[Rows]:
    """The labelled rows alone, in their order, as ordinary rows with weights."""
    weighted = weighted_by_strata(models)
    kept = np.flatnonzero(np.asarray(weighted[0].labelled))
    return [replace(rows.take(kept), labelled=None, design=None, strata=None) for rows in weighted]


def _number_by_content(cluster: Array, ranks: Array, count: Array) -> Array:
    """Numbers the clusters by a hash of their rows, so that their names change no sum and no draw."""
    codes, size = rank_values(cluster)
    # The increment, shifts and factors of SplitMix64 (Steele, Lea and Flood).
    mixed = (ranks.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        mixed = (mixed ^ (mixed >> shift)) * factor
    hashes = np.zeros(size, np.uint64)
    np.add.at(hashes, codes, mixed * count.astype(np.uint64))
    # Clusters with equal hashes hold equal rows, so their order does not matter.
    return hashes.argsort().argsort().take(codes)


def _columns(models: Sequence[Rows]) -> Iterator[Array]:
    outputs = [getattr(model, name) for model in models for name in _OUTPUTS]
    for column in (models[0].truth, *outputs, *(getattr(models[0], name) for name in _SHARED)):
        if column is None:
            continue
        if column.ndim == 1:
            yield column
        else:
            # The first column of scores usually tells all rows apart. If not, many are sorted at once.
            yield column[:, 0]
            for start in range(1, column.shape[1], _COLUMNS_AT_ONCE):
                yield as_words(column[:, start : start + _COLUMNS_AT_ONCE])


def split_by(codes: Array, size: int) -> list[Array]:
    """The row numbers that hold each code, from one pass over the rows."""
    # NumPy sorts 16-bit keys by radix, in linear time.
    order = np.argsort(codes.astype(np.uint16) if size <= 2**16 else codes, kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=size))[:-1])
