"""How often a gate or an assured threshold is wrong, and how often a gate passes a good model."""

from dataclasses import replace

import numpy as np
from scipy.stats import binom

import scoreline
from scoreline.core.accumulators import MetricOptions
from scoreline.core.arrays import Array
from scoreline.core.inference.estimates import Estimand, Estimator, Gap, estimate, estimators
from scoreline.core.inference.padded import Padded
from scoreline.core.metrics import CATALOG
from scoreline.core.rows import Rows
from scoreline.core.thresholds import Bound
from tools.simulate.batches import SAMPLINGS, Population, Setting, settings
from tools.tables import markdown

BATCHES = 400
# An ideal test has a power of 80% against a limit that is this many standard errors from the true value.
DISTANCE = 1.96 + 0.84
AT = Bound(CATALOG["specificity"], 0.9, None)
# The kind of check, its metric, and whether each model's threshold is tuned.
CHECKS = [
    *(("min", name, False) for name in ("recall", "f1", "roc_auc", "average_precision")),
    *(("margin", name, False) for name in ("accuracy", "f1", "roc_auc", "average_precision")),
    ("min", "recall", True),
]


def _errors(check: tuple[str, str, bool], population: Population, batches: list[list[Rows]]) -> str:
    """False passes and false fails with the limit on the true value, and then the power."""
    kind, name, tuned = check
    estimand = Estimand(CATALOG[name], MetricOptions(), 0.95, at=AT if tuned else None, resamples=100)
    models = 1 if kind == "min" else 2
    first, *others = (Estimator(estimand, rows).value for rows in population.models[:models])
    truth, found = first - sum(others), [estimate(estimators(estimand, batch[:models])) for batch in batches]
    low, high = np.array([each.interval[:2] if each.interval else (np.nan, np.nan) for each in found]).T
    error = np.std([each.value for each in found if each.value is not None])
    passes, fails, power = 100 * np.mean(
        [low >= truth, high < truth, low >= truth - DISTANCE * error], axis=1
    )
    return f"{passes:.1f} / {fails:.1f} / {power:.0f}"


def _gap_errors(population: Population, trials: int) -> list[str]:
    """Four sites, of which the last has the second model's errors; and four that are alike."""
    estimand = Estimand(CATALOG["recall"], MetricOptions(), 0.95)
    truth = abs(np.subtract(*(Estimator(estimand, rows).value for rows in population.models)))

    def limits(models: tuple[int, ...]) -> tuple[float, float]:
        sites = [estimate(estimators(estimand, [population.batch()[model]])).padded for model in models]
        return Gap(estimand, Padded.join(sites)).interval[:2]

    unequal, equal = (
        np.array([limits(models) for _ in range(trials)]) for models in ((0, 0, 0, 1), (0, 0, 0, 0))
    )
    rates = unequal[:, 1] <= truth, unequal[:, 0] > truth, equal[:, 0] > 0
    return [f"{np.mean(rate):.1%}" for rate in rates]


def _settled(name: str, kind: str, population: Population, trials: int) -> str:
    """Of inconclusive checks, how many are settled on `rows_needed` rows drawn from the same batch."""
    random, settled = np.random.default_rng(population.setting.seed), []
    for _ in range(trials):
        first, second = population.batch()
        rows = {
            "y_true": first.truth,
            "candidate": {"y_score": second.scores},
            "incumbent": {"y_score": first.scores},
        }
        value = Estimator(Estimand(CATALOG[name], MetricOptions(), 0.95), first.cut_at(0.5)).value
        rows["checks"] = [{"metric": name, kind: 0.03 if kind == "margin" else value - 0.06}]
        if needed := scoreline.gate(**rows)["checks"][0]["rows_needed"]:
            count = random.multinomial(needed, np.full(len(first), 1 / len(first)))
            settled.append(scoreline.gate(**rows, count=count)["verdict"] != "inconclusive")
    return f"{np.mean(settled):.0%} of {len(settled)}" if settled else ""


def run_gate(scale: float, seed: int) -> str:
    trials, usual = (
        max(int(BATCHES * scale), 2),
        Setting("binary", "independent", "calibrated", 2, 0.2, 0.9, 100, 20, seed),
    )
    designs = {"20 positives": replace(usual, size=20), "100 positives": usual}
    designs |= {f"Weights {sampling}": replace(usual, sampling=sampling) for sampling in SAMPLINGS[1:4]}
    designs["20 clusters"] = replace(
        usual, sampling="clustered", size=20, strength=0.3, share=0.3, cluster=25
    )
    columns = []
    for setting in designs.values():
        population = Population(setting)
        batches = [population.batch() for _ in range(trials)]
        columns.append([_errors(check, population, batches) for check in CHECKS])
    names = [f"`{kind}` on `{name}`{', with `at`' * tuned}" for kind, name, tuned in CHECKS]
    population = Population(usual)
    followed = [
        [f"`{kind}` on `{name}`", _settled(name, kind, population, trials // 2)]
        for kind in ("min", "margin")
        for name in ("recall", "roc_auc")
    ]
    return "\n\n".join(
        [
            markdown(["Check", *designs], zip(names, *columns, strict=True)),
            markdown(
                ["`max_gap`: false passes", "False fails", "False fails on equal slices"],
                [_gap_errors(population, trials)],
            ),
            markdown(["Check", "`rows_needed` settle it"], followed),
        ]
    )


def run_slices(scale: float, seed: int) -> str:
    """A gate on recall by day. The true recall is on the limit every day, or far below on one.

    A day's verdict depends only on its misses. So one gate whose days have 0 to 99 misses shows which
    numbers fail, and the binomial distribution gives the exact chances. Nothing is drawn.
    """
    days, lines = 100, []
    rows = {
        "y_true": [1] * 2 * days,
        "candidate": {"y_pred": [1, 0] * days},
        "groups": {"day": np.arange(days).repeat(2)},
    }
    checks = [{"metric": "recall", "min": 0.9, "by": "day"}]
    for positives in 50, 500:
        misses = np.arange(days).clip(max=positives)
        answer = scoreline.gate(
            **rows, count=np.column_stack([positives - misses, misses]).ravel(), checks=checks
        )
        fewest = min(misses[int(row["group"])] for row in answer["checks"] if row["verdict"] == "fail")
        usual, poor = binom.cdf(fewest - 1, positives, [0.1, 0.3])
        lines.append([str(positives), f"{1 - usual**days:.1%}", f"{1 - usual ** (days - 1) * poor:.1%}"])
    return markdown(["Positives a day", "False fails", "Fails when one day's recall is 0.7"], lines)


ASSURANCE = 0.9
RECALL, FPR = {"metric": "recall", "min": 0.8}, {"metric": "fpr", "max": 0.05}
ASSURED = {
    "Recall of 0.8": ("independent", "specificity", [RECALL]),
    "False positive rate of 0.05": ("independent", "recall", [FPR]),
    "Precision of 0.6": ("independent", "recall", [{"metric": "precision", "min": 0.6}]),
    "Recall of 0.5 and that rate": ("independent", "recall", [RECALL | {"min": 0.5}, FPR]),
    "Recall of 0.8, log-normal weights": ("log-normal", "specificity", [RECALL]),
    "Recall of 0.8, audit sample": ("by prediction", "specificity", [RECALL]),
    "Recall of 0.8, clusters": ("clustered", "specificity", [RECALL]),
}


def _assured(setting: Setting, objective: str, constraints: list[dict], trials: int) -> Array:
    """The proportions of batches that give a threshold, and that give one which breaks a constraint."""
    population = Population(setting)

    def breaks(constraint: dict, threshold: float) -> bool:
        estimand = Estimand(CATALOG[constraint["metric"]], MetricOptions(), ASSURANCE)
        value = Estimator(estimand, population.models[0].cut_at(threshold)).value
        return value is not None and not constraint.get("min", 0) <= value <= constraint.get("max", 1)

    def try_batch(rows: Rows) -> tuple[bool, bool]:
        columns = {
            "y_true": rows.truth,
            "y_score": rows.scores,
            "sample_weight": rows.weight,
            "cluster_id": rows.cluster,
        }
        answer = scoreline.threshold(
            **columns, objective=objective, constraints=constraints, assurance=ASSURANCE, max_points=0
        )
        found = answer["feasible"]
        return found, found and any(breaks(constraint, answer["threshold"]) for constraint in constraints)

    return np.mean([try_batch(population.batch()[0]) for _ in range(trials)], axis=0)


def run_assurance(scale: float, seed: int) -> str:
    lines = []
    for name, (sampling, objective, constraints) in ASSURED.items():
        # These sizes let most batches assure a threshold.
        sized = zip(settings("binary", sampling, 2, seed), (60, 200), strict=True)
        chosen = [replace(setting, size=size, share=max(setting.share, 0.1)) for setting, size in sized]
        found, broken = 100 * np.transpose(
            [_assured(each, objective, constraints, max(int(200 * scale), 1)) for each in chosen]
        )
        lines.append([name, f"{found.mean():.0f}", f"{broken.mean():.1f}"])
    return markdown(["Constraint", "A threshold is found, %", "It breaks the constraint, %"], lines)
