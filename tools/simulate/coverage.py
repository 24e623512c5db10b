"""How often each 95% interval holds the true value, and how wide it is."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict

import numpy as np
import pandas as pd
from scoreline.core.inference.estimands import Estimand
from scoreline.core.inference.intervals import Confidence, Sample
from scoreline.core.inference.measure import Measured, measure, method_of
from scoreline.core.tallies.tallier import canonical, tallier_of
from scoreline.core.tallies.tally import MetricOptions
from scoreline.operations.report.measures import draw

from scoreline.core.arrays import Array
from scoreline.core.inference.estimates import difference, point_estimate
from scoreline.core.metrics import CATALOG, Metric, metrics_of
from scoreline.core.rows import TASKS, Rows
from tools.simulate.batches import SAMPLINGS, Population, Setting, settings
from tools.tables import markdown

# The methods were fixed on the settings of lower seeds. The published figures are from these.
SEED = 4
TRIALS, WIDTH_TRIALS, RESAMPLES = 400, 8, 1000
# The worst of thousands of figures runs low by chance. A setting with one under this gets more batches.
SECOND_LOOK, MORE_TRIALS = 0.95, 4
# For each task and way of sampling.
SETTINGS = 8
LEVEL, TARGET, OPTIONS = 0.95, 0.02, MetricOptions(beta=2, cost_fn=5, ordinal=True)
PADDED, STANDARD = Confidence(LEVEL, keep_level=True), Confidence(LEVEL)
# Each batch of a binary setting also tests the difference in one of these, which the settings take in turn.
DIFFERENCES = ("roc_auc", "f1", "average_precision", "accuracy", "log_loss")
_TEXTBOOK = "Wilson and DeLong"


def _measured(rows: Rows, metrics: list[Metric], confidence: Confidence, target: float | None) -> Measured:
    tallier = tallier_of(canonical(rows, confidence.resamples > 0), OPTIONS)
    draws = draw(tallier, confidence, None, with_classes=False).overall
    return measure(metrics, Sample(tallier.tallies, target, draws, tallier), confidence)


def _family(metric: Metric, task: str) -> str:
    kind = {"matrix": "Matrix metrics", "ranking": "Ranking metrics", "probabilities": "Losses"}[metric.needs]
    return f"{kind}, {task}"


def _views(setting: Setting) -> Iterator[tuple[str | None, list[Metric], Confidence, float | None]]:
    """What is measured on each batch: its line in the table, or None for the family's, and how."""
    metrics = [metric for metric in metrics_of(setting.task) if method_of(metric, PADDED)]
    yield None, metrics, PADDED, None
    if setting.task == "binary":
        shifted = [m for m in metrics_of("binary", "matrix") if m in metrics and not m.prevalence_free]
        yield "At a target prevalence", [m for m in shifted if m.name != "prevalence"], PADDED, TARGET


def _coverage(job: tuple[Setting, int, str]) -> list[dict]:
    setting, trials, compared = job
    population, views = Population(setting), list(_views(setting))
    textbook = [CATALOG[name] for name in ("recall", "precision", "accuracy", "roc_auc")]
    if setting.task == "binary" and setting.sampling != "clustered":
        views.append((_TEXTBOOK, textbook, STANDARD, None))
    whole = tallier_of(population.models[0], OPTIONS).tallies.tally
    truths = [
        np.array([m.values(whole.at_prevalence(target, m.needs)) for m in ms]) for _, ms, _, target in views
    ]
    estimand = Estimand(CATALOG[compared], OPTIONS, LEVEL) if compared else None
    gap = np.subtract(*(point_estimate(estimand, m).value for m in population.models)) if estimand else None
    ends: list[list] = [[] for _ in range(len(views) + 1)]

    def try_batch() -> None:
        first, second = population.batch()
        tallier = tallier_of(canonical(first), OPTIONS)
        for (_, metrics, confidence, target), found in zip(views, ends, strict=False):
            measured = measure(metrics, Sample(tallier.tallies, target, tallier=tallier), confidence)
            found.append((measured.low, measured.high, measured.doubtful))
        if estimand and (interval := difference(estimand, first, second).interval):
            ends[-1].append((interval.low, interval.high, interval.doubtful))

    def after(batches: int) -> list[dict]:
        for _ in range(batches):
            try_batch()
        results = [
            _result(setting, line or _family(metric, setting.task), metric.name, truth, *columns)
            for (line, metrics, _, _), true, found in zip(views, truths, ends, strict=False)
            for metric, truth, columns in zip(metrics, true, np.transpose(found, (2, 1, 0)), strict=True)
        ]
        if estimand:
            results.append(_result(setting, "Differences", compared, gap, *np.transpose(ends[-1])))
        return results

    results = after(trials)
    unsure = any(each["covered"] < SECOND_LOOK for each in results if each["line"] != _TEXTBOOK)
    return after(MORE_TRIALS * trials) if unsure else results


def _result(setting: Setting, line: str, metric: str, truth: float, *columns: Array) -> dict:
    """Of the batches that give the metric an interval."""
    low, high, warned = (column[~np.isnan(columns[0])] for column in columns)
    missed = (low > truth + 1e-12) | (high < truth - 1e-12)
    shares = {"covered": 1 - np.mean(missed), "missed_unwarned": np.mean(missed & (warned == 0))}
    return asdict(setting) | {"line": line, "metric": metric} | shares


def _widths(setting: Setting) -> list[dict]:
    """The padded width over that of Wilson's, DeLong's or the percentile interval."""
    population = Population(setting)
    _, metrics, _, _ = next(_views(setting))
    widths = np.zeros((2, len(metrics)))
    for _ in range(WIDTH_TRIALS):
        rows = population.batch()[0]
        for total, confidence in zip(widths, (PADDED, Confidence(LEVEL, resamples=RESAMPLES)), strict=True):
            measured = _measured(rows, metrics, confidence, None)
            total += np.nan_to_num(measured.high - measured.low)
    found = [
        {"line": _family(metric, setting.task), "metric": metric.name, "ratio": ratio}
        for metric, ratio in zip(metrics, widths[0] / widths[1], strict=True)
    ]
    if setting.task == "binary":
        batches = [population.batch() for _ in range(WIDTH_TRIALS)]
        found += [
            {"line": "Differences", "metric": name, "ratio": _difference_ratio(CATALOG[name], batches)}
            for name in DIFFERENCES
        ]
    return [each | {"auc": setting.auc} for each in found]


def _difference_ratio(metric: Metric, batches: list[list[Rows]]) -> float:
    def width(keep_level: bool) -> float:
        estimand = Estimand(metric, OPTIONS, LEVEL, keep_level=keep_level, resamples=RESAMPLES)
        intervals = (difference(estimand, *models).interval for models in batches)
        return sum(interval.high - interval.low for interval in intervals)

    return width(True) / width(False)


def jobs(scale: float, seed: int) -> list[tuple[Setting, int, str]]:
    return [
        (setting, max(int(TRIALS * scale), 1), DIFFERENCES[index % 5] if task == "binary" else "")
        for task in TASKS
        for sampling in SAMPLINGS
        for index, setting in enumerate(settings(task, sampling, SETTINGS, seed))
    ]


def width_settings(seed: int) -> list[Setting]:
    """500 independent rows of each class."""
    return [
        Setting(task, "independent", "calibrated", classes, share, auc, 500, 1, seed)
        for task, classes, share in (("binary", 2, 0.5), ("multiclass", 3, 1 / 3), ("multilabel", 3, 0.5))
        for auc in (0.6, 0.75, 0.9)
    ]


def table(coverage: pd.DataFrame, widths: pd.DataFrame) -> str:
    """Each cell is the worst pair of setting and metric, and the mean."""

    def cell(part: pd.DataFrame) -> str:
        return f"{part.covered.min():.1%} / {part.covered.mean():.1%}" if len(part) else ""

    ratios = widths[widths.metric != "log_loss"].groupby("line").ratio
    lines = [
        [
            line,
            *(cell(own[own.sampling == sampling]) for sampling in SAMPLINGS),
            f"{ratios.max()[line]:.2f} / {ratios.mean()[line]:.2f}" if line in ratios.groups else "",
        ]
        for line, own in coverage.groupby("line", sort=False)
    ]
    return markdown(["Intervals", "Independent", "Weighted", "Clustered", "Width"], lines)


def run(scale: float) -> str:
    with ProcessPoolExecutor() as pool:
        coverage, widths = (
            pd.DataFrame([result for part in pool.map(simulate, work) for result in part])
            for simulate, work in ((_coverage, jobs(scale, SEED)), (_widths, width_settings(SEED)))
        )
    worst = coverage[coverage.line != _TEXTBOOK].nsmallest(10, "covered")
    widest = widths[widths.metric != "log_loss"].nlargest(10, "ratio")
    lists = (frame.to_string(index=False) for frame in (worst, widest))
    return "{}\n\nThe worst settings:\n\n{}\n\nThe widest:\n\n{}".format(table(coverage, widths), *lists)
