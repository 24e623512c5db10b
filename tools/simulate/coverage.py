"""How often each 95% interval holds the true value, and how wide it is."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from scoreline.core.accumulators import ACCUMULATORS, MetricOptions, accumulate
from scoreline.core.arrays import Array
from scoreline.core.calibration_fit import calibration_fit
from scoreline.core.inference import standard
from scoreline.core.inference.estimates import Estimand, Estimator, draw, estimate
from scoreline.core.inference.measure import has_formula, measure
from scoreline.core.inference.sample import Sample, in_stacks
from scoreline.core.metrics import CATALOG, Metric, metrics_of
from scoreline.core.rows import Rows, unique_rows
from scoreline.core.thresholds import Bound
from tools.simulate.batches import SAMPLINGS, TASKS, Population, Setting, settings
from tools.tables import markdown

LEVEL, TARGET, OPTIONS = 0.95, 0.02, MetricOptions(beta=2, cost_fn=5, ordinal=True)
# For each way of sampling. Binary batches are measured in stacks, and so cost far less.
SETTINGS = {"binary": 8, "multiclass": 3, "multilabel": 3}
BATCHES = 150
# The worst of thousands of figures runs low by chance. One under this is measured afresh on more batches.
SECOND_LOOK, MORE_BATCHES = 0.935, 8
AT = Bound(CATALOG["specificity"], 0.9, None)
# The settings take turns with these, two at a time.
DIFFERENCES = {
    "binary": ("roc_auc", "f1", "average_precision", "accuracy", "log_loss", "partial_auc", "lr_positive"),
    "multiclass": ("f1_macro", "roc_auc_macro", "accuracy", "log_loss", "kappa_linear"),
    "multilabel": ("f1_macro", "average_precision_macro", "f1_samples"),
}
_FAMILIES = {"matrix": "Matrix metrics", "ranking": "Ranking metrics", "probabilities": "Losses"}


def _limits(metrics: Sequence[Metric], samples: Sequence[Sample], prevalence: float | None = None) -> Array:
    """The two limits by metric by sample."""
    found = np.empty((2, len(metrics), len(samples)))
    for index, sample in in_stacks(samples) if samples[0].is_binary else enumerate(samples):
        found[..., index] = measure(metrics, replace(sample, prevalence=prevalence)).limits(LEVEL)
    return found


def _of_models(estimand: Estimand, models: Sequence[Rows]) -> tuple[float, float]:
    interval = estimate([Estimator(estimand, rows) for rows in models]).interval
    return interval[:2] if interval else (np.nan, np.nan)


def _merged(rows: Rows) -> Sample:
    stored = accumulate(rows, OPTIONS).stored()
    return Sample(
        ACCUMULATORS[rows.target_type].from_stored(stored, rows.classes, OPTIONS, rows.weight is not None)
    )


class _View:
    """Some metrics of a setting: their lines in the table, their true values, and how to measure them."""

    def __init__(
        self,
        lines: Sequence[str],
        names: Sequence[str],
        truths: Sequence[float | None],
        limits: Callable[[list[list[Rows]]], Array],
    ) -> None:
        self.lines, self.names, self.truths, self.limits = lines, names, np.array(truths, np.float64), limits

    @np.errstate(invalid="ignore")
    def coverage(self, batches: list[list[Rows]]) -> Array:
        """One minus the proportion of batches with a wrong interval. A batch without one claims nothing."""
        (low, high), truths = self.limits(batches), self.truths[:, None]
        missed = (low > truths + 1e-12) | (high < truths - 1e-12)
        return np.where((low <= high).any(1), 1 - missed.mean(1), np.nan)


def _views(population: Population, turn: int) -> list[_View]:
    setting, task = population.setting, population.setting.task
    whole = accumulate(population.models[0], OPTIONS)

    def of_report(
        line: str | None,
        metrics: list[Metric],
        prevalence: float | None = None,
        sample: Callable[[Rows], Sample] = lambda rows: Sample.of(rows, OPTIONS),
    ) -> _View:
        return _View(
            [line or f"{_FAMILIES[metric.needs]}, {task}" for metric in metrics],
            [metric.name for metric in metrics],
            [float(metric.values(whole.at_prevalence(prevalence))) for metric in metrics],
            lambda batches: _limits(metrics, [sample(batch[0]) for batch in batches], prevalence),
        )

    def of_decision(line: str, name: str, models: int, at: Bound | None = None) -> _View:
        estimand = Estimand(CATALOG[name], OPTIONS, LEVEL, at=at, resamples=100)
        first, *others = (Estimator(estimand, rows).value for rows in population.models[:models])

        def limits(batches: list[list[Rows]]) -> Array:
            ordered = (unique_rows(batch[:models]) if at else batch[:models] for batch in batches)
            return np.transpose([_of_models(estimand, batch) for batch in ordered])[:, None]

        return _View([line], [name], [first - sum(others)], limits)

    metrics = [metric for metric in metrics_of(task) if metric.interval and has_formula(metric, task)]
    compared = [DIFFERENCES[task][(2 * turn + step) % len(DIFFERENCES[task])] for step in range(2)]
    views = [of_report(None, metrics), *(of_decision(f"Differences, {task}", name, 2) for name in compared)]
    if task == "binary":
        shifted = [
            m for m in metrics if m.needs == "matrix" and not m.prevalence_free and m.name != "prevalence"
        ]
        views.append(of_report("At a target prevalence", shifted, TARGET))
        if turn % 3 == 0:
            views.append(of_decision("Tuned thresholds", "recall", 1 + turn % 2, AT))
        if turn % 3 == 1 and setting.sampling not in ("clustered", "by stratum"):
            views.append(
                of_report("Merged summaries", [m for m in metrics if m.needs != "matrix"], None, _merged)
            )
    return views


def _coverage(setting: Setting, turn: int, trials: int) -> list[dict]:
    population = Population(setting)
    batches, more, results = [population.batch() for _ in range(trials)], [], []
    for view in _views(population, turn):
        if np.nanmin(covered := view.coverage(batches), initial=1) < SECOND_LOOK:
            more = more or [population.batch() for _ in range(MORE_BATCHES * trials)]
            covered = view.coverage(more)
        results += [
            {
                "line": line,
                "metric": name,
                "covered": value,
                "sampling": setting.sampling,
                "setting": str(setting),
            }
            for line, name, value in zip(view.lines, view.names, covered, strict=True)
        ]
    return results


def measure_coverage(
    scale: float, seed: int, tasks: Sequence[str] = TASKS, samplings: Sequence[str] = SAMPLINGS
) -> pd.DataFrame:
    jobs = [
        (setting, index + SAMPLINGS.index(sampling) + seed)
        for task in tasks
        for sampling in samplings
        for index, setting in enumerate(settings(task, sampling, SETTINGS[task], seed))
    ]
    return pd.DataFrame(
        [each for job in jobs for each in _coverage(*job, max(int(BATCHES * scale), 1))]
    ).dropna()


def run_coverage(scale: float, seed: int) -> str:
    """Each cell has the worst pair of a setting and a metric, and then the mean."""
    found = measure_coverage(scale, seed)

    def cell(part: pd.Series) -> str:
        return f"{100 * part.min():.1f} / {100 * part.mean():.1f}" if len(part) else ""

    lines = [
        [line, *(cell(own.covered[own.sampling == sampling]) for sampling in SAMPLINGS)]
        for line, own in found.groupby("line", sort=False)
    ]
    worst = found.nsmallest(15, "covered").drop(columns="sampling").to_string(index=False)
    count = f"{(found.covered < 0.93).sum()} of {len(found)} figures are under 93%. The lowest:"
    return f"{markdown(['Intervals', *SAMPLINGS], lines)}\n\n{count}\n\n{worst}"


def _against_textbook(setting: Setting, trials: int) -> list[dict]:
    """The padded width over that of Wilson's, DeLong's or the percentile interval."""
    population, task, results = Population(setting), setting.task, []
    batches = [unique_rows(population.batch()) for _ in range(trials)]
    metrics = [metric for metric in metrics_of(task) if metric.interval and has_formula(metric, task)]
    widths, random = np.zeros((2, len(metrics))), np.random.default_rng(setting.seed)
    for first, _ in batches:
        sample, rows = Sample.of(first, OPTIONS), first.repeats.sum()
        resampled = sample.counts.reweighted(random.multinomial(rows, first.repeats / rows, 1000))
        draws, padded = (
            {metric.name: metric.values(resampled) for metric in metrics},
            measure(metrics, sample),
        )
        widths[0] += np.ptp(limits := padded.limits(LEVEL), axis=0)
        standard.replace_limits(
            metrics, sample, draws, LEVEL, padded.value, limits, np.empty(len(metrics), object)
        )
        widths[1] += np.ptp(limits, axis=0)
    for metric, ratio in zip(metrics, widths[0] / widths[1], strict=True):
        results.append({"line": f"{_FAMILIES[metric.needs]}, {task}", "metric": metric.name, "ratio": ratio})
    for name in DIFFERENCES[task] if task == "binary" else ():
        estimand = Estimand(CATALOG[name], OPTIONS, LEVEL, resamples=1000)
        pairs = [[Estimator(estimand, rows) for rows in batch] for batch in batches]
        padded = sum(np.ptp(estimate(pair).interval[:2]) for pair in pairs)
        textbook = sum(np.ptp(np.quantile(draw(pair), [0.025, 0.975])) for pair in pairs)
        results.append({"line": "Differences, binary", "metric": name, "ratio": padded / textbook})
    return [each | {"auc": setting.auc} for each in results]


def _against_scatter(setting: Setting, trials: int) -> float:
    """The median width of a difference in AUC, over 3.92 times the estimate's true standard error."""
    population, estimand = Population(setting), Estimand(CATALOG["roc_auc"], OPTIONS, LEVEL)
    found = [estimate([Estimator(estimand, rows) for rows in population.batch()]) for _ in range(trials)]
    found = [each for each in found if each.interval]
    return np.median([np.ptp(each.interval[:2]) for each in found]) / (
        3.92 * np.std([each.value for each in found])
    )


def run_width(scale: float, seed: int) -> str:
    even = [
        Setting(task, "independent", "calibrated", classes, share, auc, 500, 1, seed)
        for task, classes, share in (("binary", 2, 0.5), ("multiclass", 3, 1 / 3), ("multilabel", 3, 0.5))
        for auc in (0.6, 0.75, 0.9)
    ]
    widths = pd.DataFrame(
        [each for setting in even for each in _against_textbook(setting, max(int(20 * scale), 1))]
    )
    lines = [
        [line, f"{own.ratio.mean():.2f}", f"{own.ratio.max():.2f} (`{own.metric[own.ratio.idxmax()]}`)"]
        for line, own in widths.groupby("line", sort=False)
    ]
    designs = {
        f"Weights {sampling}, {size} positives": Setting(
            "binary", sampling, "calibrated", 2, 0.3, 0, size, 20, seed
        )
        for sampling in SAMPLINGS[1:-1]
        for size in (100, 500)
    }
    for size in 20, 50:
        designs[f"{size} clusters of 25"] = Setting(
            "binary", "clustered", "calibrated", 2, 0.3, 0, size, 0.3, seed, 25
        )
    trials = max(int(1000 * scale), 2)
    scatter = [
        [name, *(f"{_against_scatter(replace(setting, auc=auc), trials):.2f}" for auc in (0.8, 0.9, 0.97))]
        for name, setting in designs.items()
    ]
    return "\n\n".join(
        [
            markdown(["Against the textbook", "Mean", "Largest"], lines),
            widths[widths.ratio > 1.15].to_string(index=False),
            markdown(["Against the true scatter", "AUC 0.8", "AUC 0.9", "AUC 0.97"], scatter),
        ]
    )


def _calibrated_batch(random: np.random.Generator, clusters: int, most: int, thinned: bool) -> Rows:
    cluster = np.repeat(np.arange(clusters), random.integers(1, most + 1, clusters))

    def normal() -> Array:
        """The rows of a cluster have 60% of the variance in common."""
        return 0.6**0.5 * random.normal(size=clusters)[cluster] + 0.4**0.5 * random.normal(size=len(cluster))

    scores = expit(1.5 * normal() - 1)
    truth = ndtr(normal()) < scores
    weight = np.where(truth, 1.0, 4.0) if thinned else None
    rows = Rows("binary", truth, scores >= 0.5, scores, weight=weight, cluster=cluster if most > 1 else None)
    if thinned:
        rows = rows.take(np.flatnonzero(truth | (random.random(len(truth)) < 0.25)))
    return unique_rows([rows])[0]


def run_calibration_fit(scale: float, seed: int) -> str:
    # The clusters, the most rows in one, and whether only a quarter of the negatives is kept, and weighted.
    designs = {
        "100 rows": (100, 1, False),
        "1,000 rows": (1000, 1, False),
        "400 rows, negatives thinned and weighted": (400, 1, True),
        "20 clusters of 1 to 10 rows": (20, 10, False),
        "100 clusters of 1 to 10 rows": (100, 10, False),
    }
    random, lines = np.random.default_rng(seed), []
    for name, design in designs.items():
        fits = [calibration_fit(_calibrated_batch(random, *design), LEVEL) for _ in range(int(2000 * scale))]
        held = (
            [fit[term].low <= truth <= fit[term].high for fit in fits if not isinstance(fit[term], str)]
            for term, truth in (("slope", 1), ("intercept", 0))
        )
        lines.append([name, *(f"{np.mean(each):.1%}" for each in held)])
    return markdown(["Rows", "Slope", "Intercept"], lines)
