"""The coverage of intervals from few true labels, and their width against the labelled rows alone."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any

import numpy as np

import scoreline
from scoreline.core.arrays import Array
from scoreline.core.inference.estimates import Estimand, estimate, estimators
from scoreline.core.metrics import CATALOG
from scoreline.operations.registry import OPERATIONS
from scoreline.readers.requests import read_request
from scoreline.schemas.base import validate
from scoreline.settings import Limits
from scoreline.tasks.loading import load_dataset
from scoreline.tasks.registry import TASKS
from tools.tables import markdown

_ROWS, _POPULATION, _BATCHES = 5000, 400_000, 300
_LIMITS = Limits()
Random = np.random.Generator
# A batch: the truth of each model or of all, each model's other columns, and each judge's labels.
Batch = tuple[list[Array], list[dict[str, Array]], list[Array]]


def _judge(kind: str, truth: Array, favoured: Array, classes: int, random: Random) -> Array:
    """A lenient judge leans to the class 1, and a partial one to what one model says."""
    chance, other = random.random(len(truth)), random.integers(0, classes, len(truth))
    return {
        "good": np.where(chance < 0.1, other, truth),
        "lenient": np.where(chance < 0.4, 1, truth),
        "useless": other,
        "partial": np.where(chance < 0.5, favoured, truth),
    }[kind]


def _binary(prevalence: float) -> Callable[[str, int, Random], Batch]:
    def draw(judge: str, size: int, random: Random) -> Batch:
        truth = 1 * (random.random(size) < prevalence)
        noise = 0.6 * random.normal(size=size) + 0.8 * random.normal(size=(2, size))
        scores = 1 / (1 + np.exp(1.2 - np.array([[2.2], [1.8]]) * truth - noise))
        return [truth], [{"y_score": x} for x in scores], [_judge(judge, truth, scores[0] >= 0.5, 2, random)]

    return draw


def _graded(rate: float) -> Callable[[str, int, Random], Batch]:
    def draw(judge: str, size: int, random: Random) -> Batch:
        ease = np.where(random.random((2, size)) < 0.7, random.random(size), random.random((2, size)))
        grades = 1 * (ease < [[rate], [rate - 0.04]])
        return list(grades), [{}, {}], [_judge(judge, x, 1 - i, 2, random) for i, x in enumerate(grades)]

    return draw


def _multiclass(classes: int) -> Callable[[str, int, Random], Batch]:
    def draw(judge: str, size: int, random: Random) -> Batch:
        sizes = np.linspace(2, 1, classes)
        truth = random.choice(classes, size, p=sizes / sizes.sum())
        wrong = random.integers(0, classes, (2, size))
        answers = np.where(random.random((2, size)) < [[0.8], [0.75]], truth, wrong)
        return [truth], [{"y_pred": x} for x in answers], [_judge(judge, truth, answers[0], classes, random)]

    return draw


# A name that starts with a minus is the difference between the two models.
CASES = {
    "Binary, 30% positive": (
        "binary",
        _binary(0.3),
        "prevalence recall precision f1 roc_auc -accuracy -roc_auc",
    ),
    "Graded, 65% right": ("graded", _graded(0.65), "accuracy -accuracy"),
    "Graded, 95% right": ("graded", _graded(0.95), "accuracy -accuracy"),
    "3 classes": ("multiclass", _multiclass(3), "accuracy f1_macro -accuracy"),
    "10 classes": ("multiclass", _multiclass(10), "accuracy f1_macro -accuracy"),
}


def _measure(task: str, batch: Batch, names: list[str], labelled: Array | None, alone: bool = False) -> Array:
    """Each metric's value and limits: on all the truth, estimated from some labels, or on those `alone`."""
    (truths, outputs, judges), kept = batch, labelled if alone else slice(None)
    shared: dict[str, Any] = {}
    models = [{name: column[kept] for name, column in each.items()} for each in outputs]
    for holder, truth, judge in zip(models if task == "graded" else [shared], truths, judges, strict=True):
        holder[TASKS[task].truth.truth_field] = truth[kept]
        if labelled is not None and not alone:
            holder |= {TASKS[task].truth.truth_field: np.where(labelled, truth, np.nan), "proxy": judge}
            shared["missing"] = "estimate"

    def load(operation: str, fields: dict[str, Any]) -> Any:
        request = validate(OPERATIONS[operation].schemas[task].request, shared | fields, _LIMITS)
        return load_dataset(TASKS[task], read_request(task, request, _LIMITS), _LIMITS)

    one, both, found = load("score", models[0]), load("compare", {"models": models}), []
    for name in names:
        dataset = both if name[0] == "-" else one
        estimand = Estimand(CATALOG[name.lstrip("-")], dataset.options, 0.95)
        result = estimate(estimators(estimand, [model.rows for model in dataset.models]))
        found.append([result.value, *(result.interval or (None, None))[:2]])
    return np.array(found, np.float64)


def _labelled(batch: Batch, labels: int, chosen: bool, random: Random) -> Array:
    """At random; or with a five times higher chance where the model, or for graded rows the judge, says 1."""
    _, (model, _), judges = batch
    says = model["y_score"] >= 0.5 if "y_score" in model else model.get("y_pred", judges[0]) == 1
    chances = 1 + 4.0 * says * chosen
    labelled = np.zeros(_ROWS, np.bool_)
    labelled[random.choice(_ROWS, labels, replace=False, p=chances / chances.sum())] = True
    return labelled


def measure_case(case: str, judge: str, labels: int, chosen: bool, batches: int, seed: int) -> Iterator[dict]:
    """For each metric, its coverage, and its mean width over that of the labelled rows alone."""
    (task, draw, metrics), random = CASES[case], np.random.default_rng(seed)
    names, ours, alone = metrics.split(), [], []
    true = _truth(case, seed)
    for _ in range(batches):
        batch = draw(judge, _ROWS, random)
        labelled = _labelled(batch, labels, chosen, random)
        ours.append(_measure(task, batch, names, labelled))
        alone.append(ours[-1] * np.nan if chosen else _measure(task, batch, names, labelled, alone=True))
    (_, low, high), (_, plain_low, plain_high) = np.transpose(ours), np.transpose(alone)
    for line, name in enumerate(names):
        # An interval that is absent counts as a miss.
        covered = np.mean((low[line] <= true[line]) & (true[line] <= high[line]))
        width = (
            np.nan if chosen else np.nanmean((high - low)[line]) / np.nanmean((plain_high - plain_low)[line])
        )
        yield {"metric": name, "coverage": covered, "width": width}


@cache
def _truth(case: str, seed: int) -> Array:
    task, draw, metrics = CASES[case]
    return _measure(task, draw("good", _POPULATION, np.random.default_rng([seed, 1])), metrics.split(), None)[
        :, 0
    ]


def run(scale: float, seed: int) -> str:
    rows, batches = [], round(_BATCHES * scale)
    for case, judge in product(CASES, ("good", "lenient", "useless", "partial")):
        few, many, chosen = (
            list(measure_case(case, judge, labels, by_answer, batches, seed))
            for labels, by_answer in ((50, False), (300, False), (50, True))
        )
        coverage = [f"{100 * min(x['coverage'] for x in each):.1f}" for each in (few, many, chosen)]
        widths = [
            " to ".join(f"{f(x['width'] for x in each):.2f}" for f in (min, max)) for each in (few, many)
        ]
        rows.append([case, judge, *coverage, *widths])
    head = ["Rows", "Judge", "Coverage, 50", "300", "50 chosen", "Width, 50", "300"]
    return markdown(head, rows)


def run_audit(scale: float, seed: int) -> str:
    """The coverage where all flagged rows are labelled, and a small part of the others."""
    names = [
        "recall",
        "precision",
        "f1",
        "roc_auc",
        "average_precision",
        "brier",
        "log_loss",
        "-recall",
        "-roc_auc",
        "-average_precision",
    ]
    draw, rows, random = _binary(0.05), [], np.random.default_rng(seed)
    true = _measure("binary", draw("good", _POPULATION, random), names, None)[:, 0]
    for judge, part in product(("good", "useless"), (0.01, 0.1)):
        found = []
        for _ in range(round(_BATCHES * scale)):
            batch = draw(judge, _ROWS, random)
            labelled = (batch[1][0]["y_score"] >= 0.5) | (random.random(_ROWS) < part)
            found.append(_measure("binary", batch, names, labelled))
        _, low, high = np.transpose(found, (2, 0, 1))
        rows.append(
            [judge, f"{part:.0%}", *(f"{100 * x:.1f}" for x in ((low <= true) & (true <= high)).mean(0))]
        )
    return markdown(["Judge", "Labelled", *(f"`{name}`" for name in names)], rows)


# Each row's chance of a label, from the first model's score, the second's, and the row's site out of 20.
SELECTIONS: dict[str, Callable[[Array, Array, Array], Array | float]] = {
    "3% at random": lambda score, other, site: 0.03,
    "All from a score of 0.7, and 3% of the rest": lambda score, other, site: np.where(score >= 0.7, 1, 0.03),
    "All from 0.7 in either model": lambda score, other, site: np.where(
        np.fmax(score, other) >= 0.7, 1, 0.03
    ),
    "80% between 0.4 and 0.6": lambda score, other, site: np.where(abs(score - 0.5) < 0.1, 0.8, 0.03),
    "Rising with the score, from 1% to 50%": lambda score, other, site: 0.01 + 0.49 * score**2,
    "Rising with the score, from 6% to 10%": lambda score, other, site: 0.06 + 0.04 * score,
    "30% at five sites, and 3% at the others": lambda score, other, site: np.where(site % 4, 0.03, 0.3),
    "All from 0.3 or 0.8, by the site": lambda score, other, site: np.where(
        score >= np.where(site % 4, 0.8, 0.3), 1, 0.03
    ),
}
_SELECTED_METRICS = ["prevalence", "recall", "precision", "roc_auc", "brier"]


def measure_selection(name: str, batches: int, seed: int) -> list[float]:
    """The coverage of each metric and of a difference in accuracy, and then the proportion with no answer."""
    random, found = np.random.default_rng(seed), []

    def answer(size: int, hidden: bool) -> list[list[float]]:
        (truth,), models, _ = _binary(0.3)("good", size, random)
        # Every fourth site has more positives, which the models miss.
        site, scores = random.integers(0, 20, size), [each["y_score"] for each in models]
        truth = truth | ((site % 4 == 0) & (random.random(size) < 0.3))
        known = np.where(random.random(size) < SELECTIONS[name](*scores, site), truth, np.nan)
        rows: dict[str, Any] = {"y_true": known, "missing": "estimate"} if hidden else {"y_true": truth}
        rows["groups"] = {"site": site} if "site" in name else None
        both: Any = scoreline.compare(**rows, models=models, metrics=["accuracy"])
        report, (pair,) = both["models"][0]["report"], both["pairs"]
        if "either" not in name:
            report = scoreline.score(**rows, **models[0], metrics=_SELECTED_METRICS)
        own = [(report["metrics"][x], report["intervals"][x]) for x in _SELECTED_METRICS]
        return [[value, x["ci_low"], x["ci_high"]] for value, x in [*own, (pair["difference"], pair)]]

    true = np.array(answer(_POPULATION, False))[:, 0]
    for _ in range(batches):
        with suppress(scoreline.InputError):
            found.append(answer(_ROWS, True))
    found = [each for each in found if not any(None in limits for limits in each)]
    _, low, high = np.transpose(found, (2, 0, 1))
    return [*((low <= true) & (true <= high)).mean(0), 1 - len(found) / batches]


def run_selection(scale: float, seed: int) -> str:
    """The coverage where nothing in the request says how the rows were chosen for labelling."""
    found = {name: measure_selection(name, round(_BATCHES * scale), seed) for name in SELECTIONS}
    rows = [[name, *(f"{100 * x:.1f}" for x in each)] for name, each in found.items()]
    return markdown(["Labelled", *(f"`{x}`" for x in (*_SELECTED_METRICS, "-accuracy")), "No answer"], rows)


def run_against_ppi(scale: float, seed: int) -> str:
    """A pass rate beside that of PPI++ in ppi_py. Only this needs it: `pip install ppi-python`."""
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    rows, random = [], np.random.default_rng(seed)
    for rate, judge, labels in product((0.65, 0.95), ("good", "lenient"), (100, 1000)):
        found = []
        for _ in range(round(_BATCHES * scale)):
            truth = 1.0 * (random.random(_ROWS) < rate)
            proxy = 1.0 * _judge(judge, truth, truth, 2, random)
            known = np.where(np.arange(_ROWS) < labels, truth, np.nan)
            ours = scoreline.score(task="graded", correct=known, proxy=proxy, missing="estimate")
            interval, split = ours["intervals"]["accuracy"], (truth[:labels], proxy[:labels], proxy[labels:])
            theirs = np.ravel([ppi_mean_pointestimate(*split), *ppi_mean_ci(*split, alpha=0.05)])
            found.append([[ours["metrics"]["accuracy"], interval["ci_low"], interval["ci_high"]], theirs])
        value, low, high = np.transpose(found)
        figures = np.sqrt(np.square(value - rate).mean(1)), (high - low).mean(1)
        covered = 100 * ((low <= rate) & (rate <= high)).mean(1)
        pairs = [*("{:.4f} / {:.4f}".format(*each) for each in figures), "{:.1f} / {:.1f}".format(*covered)]
        rows.append([f"{rate:g}", judge, f"{labels:,}", f"{np.abs(value[0] - value[1]).mean():.4f}", *pairs])
    return markdown(["Pass rate", "Judge", "Labels", "Apart", "Error", "Width", "Coverage"], rows)
