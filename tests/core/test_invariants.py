"""One table of invariants, run over whole reports, and so over every metric of the catalog."""

import numpy as np
import pytest

from scoreline.core.accumulators import accumulate
from scoreline.core.metrics import CATALOG, metrics_of
from scoreline.core.rows import unique_rows
from scoreline.operations.score import SCORE
from scoreline.readers.requests import read_request
from scoreline.schemas.base import validate
from scoreline.settings import Limits
from scoreline.tasks import registry
from scoreline.tasks.loading import load_dataset
from tests.helpers import TASKS, assert_close, post, random_request, take, without

MASSES = ("confusion_matrix", "support", "curve")


def shuffled_rows(task, request, random):
    return request, take(request, random.permutation(len(request["y_true"]))), (), 0


def count_as_repeats(task, request, random):
    count = random.integers(0, 4, len(request["y_true"]))
    return request | {"count": count.tolist()}, take(request, np.repeat(np.arange(len(count)), count)), (), 0


def zero_weight_as_absent(task, request, random):
    weights = random.integers(0, 3, len(request["y_true"]))
    request = request | {"sample_weight": weights.tolist()}
    return request, take(request, np.flatnonzero(weights)), (), 0


def scaled_weights(task, request, random):
    weights = np.array(request.get("sample_weight", np.ones(len(request["y_true"]))))
    scaled = request | {"sample_weight": (weights * random.choice([1e-60, 0.37, 1e60])).tolist()}
    # Weights are part of a record's identity, so equal ones resample as none at all do.
    return request, scaled, MASSES, 1e-9


def renamed_labels(task, request, random):
    names = ["zebra", "Émile", "10", "<b>", "a b"]
    if task == "binary":
        renamed = {"y_true": [names[label] for label in request["y_true"]], "pos_label": names[1]}
    else:
        renamed = {"labels": names[: len(request["y_score"][0])]}
        if task == "multiclass":
            renamed["y_true"] = [names[label] for label in request["y_true"]]
    return request, request | renamed, ("label", "labels", "pos_label", "message"), 0


INVARIANTS = [shuffled_rows, count_as_repeats, zero_weight_as_absent, scaled_weights, renamed_labels]


def rich_request(task, seed):
    request = random_request(task, seed, weighted=seed >= 3) | {"bootstrap": 20 * (seed % 2), "seed": seed}
    request["groups"] = {"site": [["a", "b", None][row % 3] for row in range(len(request["y_true"]))]}
    return request | ({"target_prevalence": 0.02} if task == "binary" else {})


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("invariant", INVARIANTS)
def test_invariant(invariant, task, seed):
    first, second, ignored, tolerance = invariant(task, rich_request(task, seed), np.random.default_rng(seed))
    reports = [without(post(f"/v1/{task}", request), *ignored) for request in (first, second)]
    assert_close(*reports, tolerance)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("task", TASKS)
def test_a_slice_equals_its_rows_alone(task, seed):
    request = rich_request(task, seed)
    slices = post(f"/v1/{task}", request)["slices"]
    assert [part["value"] for part in slices] == ["a", "b", None]
    for offset, part in enumerate(slices):
        alone = post(f"/v1/{task}", take(request, range(offset, len(request["y_true"]), 3)))
        shared = part.keys() - {"by", "value", "warnings"}
        assert {key: part[key] for key in shared} == {key: alone[key] for key in shared}


@pytest.mark.parametrize("task", TASKS)
def test_every_metric_is_in_range_or_null_with_a_declared_reason(task):
    random = np.random.default_rng(0)
    for seed in range(120):
        # A few rows at a time reach the degenerate corners.
        request = random_request(task, seed, weighted=seed % 2) | {"bootstrap": 5}
        request = take(request, random.integers(0, 20, random.integers(1, 5)))
        if seed % 5 == 0:
            request["y_score"] = np.round(request["y_score"]).tolist()
        if seed % 7 == 0 and task == "multilabel":
            request["y_true"] = np.full_like(request["y_true"], seed % 2).tolist()
        report = post(f"/v1/{task}", request)
        for kind, result in [(task, report), *(("binary", each) for each in report.get("classes", []))]:
            assert list(result["metrics"]) == [metric.name for metric in metrics_of(kind)]
            assert result["undefined"].keys() == {
                name for name, value in result["metrics"].items() if value is None
            }
            for name, value in result["metrics"].items():
                metric = CATALOG[name]
                if value is None:
                    assert result["undefined"][name] in [reason.code for reason in metric.reasons], (
                        name,
                        request,
                    )
                elif interval := result["intervals"].get(name):
                    assert metric.low <= interval["ci_low"] < interval["ci_high"] <= metric.high, (
                        name,
                        request,
                    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("task", TASKS)
@np.errstate(all="ignore")
def test_resamples_side_by_side_equal_reports_one_by_one(task, seed):
    """The bootstrap's path, with a leading axis, against plain tallies. Raw values must be in range too."""
    limits = Limits()
    request = validate(SCORE.schemas[task].request, random_request(task, seed, weighted=seed > 2), limits)
    dataset = load_dataset(registry.TASKS[task], read_request(task, request, limits), limits)
    (records,) = unique_rows([dataset.models[0].rows])
    accumulator = accumulate(records, dataset.options)
    weights = records.weigh(np.random.default_rng(seed).poisson(0.5, (4, len(records))))
    for metric in filter(lambda metric: metric.interval, metrics_of(task)):
        together = metric.values(accumulator.reweighted(weights))
        for value, one in zip(together, weights, strict=True):
            kept = np.flatnonzero(one)
            rows = records.take(kept)
            alone = accumulate(rows, dataset.options).reweighted(one[kept])
            expected = metric.value(alone)
            assert value == pytest.approx(np.nan if expected is None else expected, nan_ok=True), metric.name
            if expected is not None:
                assert metric.compute(alone) == pytest.approx(expected, abs=1e-12), metric.name
