"""Each fast path of the accumulators against the plain one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import xlog1py, xlogy
from sklearn.metrics import roc_auc_score

import scoreline
from scoreline.core import arrays
from scoreline.core.accumulators import Accumulator, MetricOptions, accumulate, canonical
from scoreline.core.accumulators.binary import stacks
from scoreline.core.accumulators.classes import class_stacks
from scoreline.core.accumulators.counts import Confusion, Counted
from scoreline.core.accumulators.rankings import SortedScores, Steps, curve_points
from scoreline.core.accumulators.slots import SortedMarks
from scoreline.core.arrays import as_words, cached_property, rank_rows, rank_values, sum_by
from scoreline.core.inference import bootstrap
from scoreline.core.label_sets import sets_of_matrices
from scoreline.core.metrics import metrics_of, ranking
from scoreline.core.precision import as_written, at_least
from scoreline.core.rows import Rows
from tests.helpers import assert_close, random_request

OPTIONS = MetricOptions()
SHAPES = {
    "smooth": lambda random, size: random.random(size),
    "tied": lambda random, size: random.integers(0, 11, size) / 10,
    "tiny": lambda random, size: random.random(size) ** 40,
    "crowded": lambda random, size: np.where(random.random(size) < 0.1, 0, 1 - random.random(size) / 1e5),
    "margins": lambda random, size: random.normal(size=size) * 5,
    "vast": lambda random, size: random.uniform(-1, 1, size) * 6e4,
}
TYPES = [np.float64, np.float32, np.float16]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK_CELLS", 50)


def random_rows(task, seed, shape="smooth", kind=np.float64):
    random = np.random.default_rng(seed)
    size, classes = random.integers(1, 90), random.integers(2, 7)
    scores = SHAPES[shape](random, (size, classes)).astype(kind)
    count = random.integers(1, 4, size) if seed % 3 else None
    weight = random.random(size) + 0.01 if seed % 2 else None
    if task == "binary":
        return Rows(task, random.random(size) < 0.1, scores[:, 0] > 0.5, scores[:, 0], count, weight)
    if task == "multiclass":
        return Rows(task, random.integers(0, classes, size), scores.argmax(1), scores, count, weight, classes)
    # One column leaves [0, 1], while the others may not.
    scores[0, 0] = -1
    truth = random.random(scores.shape) < random.choice([0, 0.1, 0.5, 1], classes)
    sets, codes = sets_of_matrices([truth, scores > 0.5])
    return Rows(task, *codes, scores, count, weight, classes, sets=sets)


def numbers(accumulator):
    """All that is read of a binary accumulator."""
    found = [metric.values(accumulator) for metric in metrics_of("binary")]
    if accumulator.has("probabilities"):
        found += [*accumulator.losses, *accumulator.calibration, *accumulator.binned_losses]
    return found


def assert_same(found, expected, rtol=1e-11):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=rtol / 100)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_marks_are_found_where_a_binary_search_finds_them(shape, kind):
    random = np.random.default_rng(0)
    for size in (1, 2, 3, 30, 500):
        values = np.append(SHAPES[shape](random, 2000), [-0.0, -6e4, 6e4]).astype(kind)
        # The marks are dealt out to two lists, and a third has none.
        lists = (np.arange(len(values)) % 3).astype(np.uint8)
        chosen = np.flatnonzero(lists[: 3 * size] < 2)[::-1]
        search = SortedMarks(values[chosen], lists[chosen], 3, len(values))
        for own in range(3):
            marks = np.unique(values[chosen][lists[chosen] == own])
            places, tied = search.locate(values, search.offsets(np.full(len(values), own)))
            assert (places - search.starts[own]).tolist() == marks.searchsorted(values).tolist()
            assert tied.tolist() == np.flatnonzero(np.isin(values, marks)).tolist()


@pytest.mark.parametrize("distinct", [1, 5, 150, 400, 5000])
def test_rows_are_ranked_in_dictionary_order_however_many_are_tied(distinct):
    for seed in range(10):
        table = np.random.default_rng(seed).integers(0, [distinct, 2, 1, 3], (200, 4))
        ranks, examples = rank_rows([table[:, 0], table[:, 1] > 0, as_words(table[:, 2:] / 2)], 200)
        unique, expected = np.unique(table, axis=0, return_inverse=True)
        assert ranks.tolist() == expected.tolist()
        assert table[examples].tolist() == unique.tolist()


@pytest.mark.parametrize("kind", TYPES)
def test_words_sort_as_their_rows_do(kind):
    rows = np.random.default_rng(0).choice([-2.5, -1e-3, -0.0, 0, 1e-3, 7], (300, 3)).astype(kind)
    expected = np.unique(rows.astype(float) + 0.0, axis=0, return_inverse=True)[1]
    assert rank_values(as_words(rows))[0].tolist() == expected.tolist()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_a_matrix_of_scores_equals_its_columns_sorted_one_by_one(task, shape):
    for seed in range(6):
        rows = random_rows(task, seed, shape, TYPES[seed // 2])
        weightings = accumulate(rows, OPTIONS).weightings
        columns = [rows.of_class(index) for index in range(rows.classes)]
        plain = [accumulate(column, OPTIONS).weightings for column in columns]
        seen = []
        for indices, stack in class_stacks(weightings):
            seen += indices.tolist()
            together = numbers(stack.squares)
            for place, index in enumerate(indices):
                assert_same([each[place] for each in together], numbers(plain[index].squares))
        assert sorted(seen) == list(range(rows.classes))
        assert_same(numbers(weightings.of_class(1).by_weight), numbers(plain[1].by_weight))
        assert_same(
            [weightings.of_class(1).by_weight.ranking.negatives], [plain[1].by_weight.ranking.negatives]
        )

        truth, weights = np.concatenate([column.truth for column in columns]), rows.weights
        weights = None if weights is None else np.tile(weights, rows.classes)
        pooled = accumulate(Rows("binary", truth, truth, rows.scores.T.ravel(), weight=weights), OPTIONS)
        for metric in metrics_of("binary", "ranking"):
            assert_same(
                [metric.values(weightings.by_weight.pooled)], [metric.values(pooled.weightings.by_weight)]
            )


def test_a_large_matrix_is_calibrated_as_its_columns_are(monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK_CELLS", 2**16)
    random = np.random.default_rng(0)
    scores = random.integers(0, 101, (5000, 30)) / 100
    rows = Rows("multiclass", random.integers(0, 30, 5000), scores.argmax(1), scores, classes=30)
    accumulator = accumulate(rows, OPTIONS).weightings.by_weight
    for index in (0, 29):
        plain = accumulate(rows.of_class(index), OPTIONS).weightings.by_weight
        assert_same(accumulator.of_class(index).calibration, plain.calibration)


@pytest.mark.parametrize("shape", ["smooth", "tied", "tiny", "crowded"])
def test_the_sums_over_probabilities_are_those_of_the_rows(shape):
    for seed in range(12):
        rows = random_rows("binary", seed, shape, TYPES[seed // 4])
        scores, sides = rows.scores.astype(float), np.eye(2)[rows.truth.astype(int)]
        weights, errors = rows.weigh(rows.repeats)[:, None] * sides, abs(scores - rows.truth)
        impossible = scores == ~rows.truth
        log = np.where(impossible, 0, -xlogy(rows.truth, scores) - xlog1py(~rows.truth, -scores))
        bins = (as_written(rows.scores) > OPTIONS.edges[1:, None]).sum(0) == np.arange(10)[:, None]
        found = accumulate(rows, OPTIONS)
        by_class = [log, errors**2, impossible, log**2, errors**4] @ weights
        assert_same(found.scored.table[:5].sum(-2), by_class)
        assert_same(found.losses, by_class.sum(-1))
        assert_same(found.calibration, [bins, bins * scores] @ weights)


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_a_metric_of_the_matrix_does_no_work_on_the_scores(task, monkeypatch):
    for name in ("find_slots", "sum_columns"):
        monkeypatch.delattr(f"scoreline.core.accumulators.classes.{name}")
    rows = random_rows(task, 0)
    found, plain = (accumulate(each, OPTIONS) for each in (rows, replace(rows, scores=None)))
    for metric in metrics_of(task, "matrix"):
        assert_same([metric.values(found)], [metric.values(plain)], rtol=0)


def slots_by_hand(truth, scores):
    steps = np.unique(scores[truth])
    return 3 * steps.searchsorted(scores) + np.isin(scores, steps) + truth


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_values_of_slots_reach_their_rows(task):
    rows = random_rows(task, 1, "tied")
    accumulator = accumulate(rows, OPTIONS)
    columns = [rows.of_class(index) for index in range(rows.classes)]
    sizes = [len(np.unique(column.scores[column.truth])) + 1 for column in columns]

    def values(indices):
        return np.array([np.arange(3 * sizes[index]).reshape(-1, 3) * (index + 1) for index in indices])

    by_class = [slots_by_hand(column.truth, column.scores) for column in columns]
    assert (
        accumulator.sum_over_classes(values).tolist() == (np.arange(1, rows.classes + 1) @ by_class).tolist()
    )
    assert accumulate(columns[1], OPTIONS).per_row(values([1])[0]).tolist() == (2 * by_class[1]).tolist()
    pooled = slots_by_hand(np.array([column.truth for column in columns]).T, rows.scores)
    table = np.arange(3 * (accumulator.weightings.by_weight.pooled.steps.size + 1)).reshape(-1, 3)
    assert accumulator.sum_over_pooled(table).tolist() == pooled.sum(1).tolist()


@pytest.mark.parametrize("weighted", [0, 1])
def test_stacked_slices_equal_the_slices_to_the_bit(weighted):
    parts = [random_rows("binary", 2 * seed + weighted, list(SHAPES)[seed % 5]) for seed in range(40)]
    slices = [accumulate(rows, OPTIONS).weightings for rows in parts]
    found = list(stacks(slices))
    assert sorted(np.concatenate([indices for indices, _ in found])) == list(range(40)) and len(found) < 30
    for indices, stack in found:
        together = numbers(stack.by_weight)
        for place, index in enumerate(indices):
            assert_same([each[place] for each in together], numbers(slices[index].by_weight), rtol=0)
            assert stack.uneven[place] == slices[index].weights_differ


@pytest.mark.parametrize("kind", [np.float32, np.float16])
def test_narrow_scores_fall_where_their_decimals_do(kind):
    decimals = np.arange(101) / 100
    scores, truth = decimals.astype(kind), np.arange(101) % 3 == 0
    assert as_written(scores).tolist() == decimals.tolist()
    cuts = np.concatenate([decimals, decimals + 1e-12, decimals - 1e-12, [-1e300, 1e300]])
    for cut in cuts:
        assert at_least(scores, cut).tolist() == (decimals >= cut).tolist()
    narrow, wide = (
        accumulate(Rows("binary", truth, truth, each), OPTIONS).weightings.by_weight
        for each in (scores, decimals)
    )
    assert narrow.calibration.weights.tolist() == wide.calibration.weights.tolist()
    assert_same(narrow.ranking.scale.locate(cuts), wide.ranking.scale.locate(cuts), rtol=0)
    assert curve_points(narrow.ranking, 20)[0].tolist() == curve_points(wide.ranking, 20)[0].tolist()


def test_canonical_rows_do_not_depend_on_the_order_of_many_tied_columns():
    random = np.random.default_rng(0)
    scores = (random.random((60, 150)) < 0.005).astype(float)
    rows = Rows("multiclass", np.zeros(60, int), scores.argmax(1), scores, classes=150)
    unique = canonical(rows.take(random.permutation(60)))
    expected, count = np.unique(scores, axis=0, return_counts=True)
    assert (unique.scores.tolist(), unique.count.tolist()) == (expected.tolist(), count.tolist())


@pytest.mark.parametrize("digits", [2, 4, 12])
@pytest.mark.parametrize("max_fpr", [0.001, 0.1, 0.9])
def test_the_corner_of_a_long_curve_is_that_of_all_its_steps(digits, max_fpr, monkeypatch):
    random = np.random.default_rng(digits)
    truth = random.random(5000) < 0.5
    scores = (random.normal(size=5000) + truth).round(digits)

    def report():
        found = scoreline.score(y_true=truth, y_score=scores, max_fpr=max_fpr)
        return found["metrics"]["partial_auc_standardized"], found["intervals"]["partial_auc"]

    short = report()
    assert short[0] == pytest.approx(roc_auc_score(truth, scores, max_fpr=max_fpr), abs=1e-12)
    monkeypatch.setattr(ranking, "_ALIGNMENT", 10**6)
    assert report() == short
    monkeypatch.setattr(Steps, "may_tie", True)
    assert report() == short


@pytest.mark.parametrize("digits", [1, 12])
def test_rows_that_count_once_are_ranked_as_with_counts_of_one(digits):
    random = np.random.default_rng(digits)
    truth, scores = random.random(200) < 0.4, random.random(200).round(digits)
    plain, counted = (
        SortedScores(truth, scores, track_rows=True).ranking(weights) for weights in (None, np.ones(200, int))
    )
    for name in ("positives", "positives_from", "negatives", "negatives_from", "step_fp", "step_fp_before"):
        np.testing.assert_array_equal(getattr(plain, name), getattr(counted, name), strict=True)


@pytest.mark.parametrize("seed", range(4))
def test_a_second_thread_changes_no_bit(seed, monkeypatch):
    request = random_request("binary", seed, rows=2000, weighted=seed % 2 == 0)
    alone = scoreline.score(**request)
    monkeypatch.setattr(arrays, "MANY_VALUES", 0)
    assert scoreline.score(**request) == alone


def test_resamples_that_share_a_pass_are_those_taken_one_by_one(monkeypatch):
    request = random_request("multiclass", 0, rows=200) | {"task": "multiclass", "bootstrap": 45}
    monkeypatch.setattr(bootstrap, "_CHUNK_CELLS", 1500)
    together = scoreline.score(**request)
    monkeypatch.setattr(bootstrap, "_SHARING_A_PASS", 1)
    assert_close(together, scoreline.score(**request), 1e-12)


class RightOrWrong(Accumulator):
    """The least that a task must define."""

    @cached_property
    def counts(self):
        return sum_by(self.rows.truth == self.rows.predicted, self.weights, 2)

    @property
    def total(self):
        return self.counts.sum(-1)

    @property
    def matrix(self):
        return Counted(np.array([[0], [1]]), self.counts)

    @staticmethod
    def key_range(classes):
        return [0], [2]

    @staticmethod
    def cells_of(matrix, classes):
        wrong, right = sum_by(matrix.keys[:, 0], matrix.weights, 2).T[..., None]
        return Confusion(right, 0 * right, wrong, 0 * right)

    @classmethod
    def _restored(cls, options, stored, cells, weighting):
        return cls(options, counts=np.concatenate([cells.fn, cells.tp]))


def test_a_small_accumulator_gets_resamples_and_merging_from_its_base():
    rows = Rows("binary", np.ones(3, bool), np.array([True, False, True]), weight=np.array([1.0, 2, 3]))
    accumulator = RightOrWrong.from_rows(rows, OPTIONS)
    assert accumulator.reweighted(np.array([[1, 1, 1], [0, 3, 0]])).counts.tolist() == [[1, 2], [3, 0]]
    merged = RightOrWrong.merge(
        [accumulator.stored(), RightOrWrong.empty(), accumulator.stored()], weighted=True
    )
    weightings = RightOrWrong.from_stored(merged, 1, OPTIONS, weighted=True)
    assert [each.counts.tolist() for each in weightings.distinct] == [[4, 8], [8, 20], [2, 4]]
