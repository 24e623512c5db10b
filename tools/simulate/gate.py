"""How often each kind of check gives a wrong verdict, and how often its `rows_needed` settle it."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scoreline.core.inference.estimands import Estimand
from scoreline.core.tallies.tally import MetricOptions

import scoreline
from scoreline.core.arrays import Array
from scoreline.core.inference.estimates import point_estimate
from scoreline.core.metrics import CATALOG
from scoreline.core.rows import Rows, Task
from scoreline.core.thresholds import Bound
from tools.simulate.batches import Population, Setting, settings
from tools.simulate.hard_cases import HARD_CASES
from tools.tables import markdown

SEED, SETTINGS, TRIALS, RESAMPLES = 4, 4, 400, 200
AT, TARGET = Bound(CATALOG["specificity"], 0.9, None), 0.05
# `rows_needed` is tried on this share of the batches, where it is at most this many times their rows.
FOLLOWED, MOST_GROWTH = 0.25, 20


@dataclass(frozen=True)
class Kind:
    limit: str
    metric: str
    variant: str = "independent"
    task: Task = "binary"

    @property
    def name(self) -> str:
        notes = [word for word in (self.task, self.variant) if word not in ("binary", "independent")]
        return ", ".join([f"`{self.limit}` on `{self.metric}`", *notes])

    @property
    def sampling(self) -> str:
        return self.variant if self.variant in ("weighted", "clustered") else "independent"

    def value(self, rows: Rows) -> float:
        prevalence, at = (
            TARGET if self.variant == "prevalence" else None,
            AT if self.variant == "at" else None,
        )
        value = point_estimate(Estimand(CATALOG[self.metric], MetricOptions(), 0.95, 0, prevalence, at), rows)
        return value.value


KINDS = [
    *(Kind("min", metric) for metric in ("recall", "f1", "roc_auc", "average_precision")),
    Kind("max", "log_loss"),
    Kind("min", "recall", "at"),
    Kind("min", "precision", "prevalence"),
    Kind("min", "precision", "weighted"),
    Kind("min", "roc_auc", "clustered"),
    Kind("min", "f1_macro", task="multiclass"),
    Kind("min", "f1_micro", task="multilabel"),
    *(Kind("margin", metric) for metric in ("recall", "f1", "roc_auc", "average_precision", "log_loss")),
    Kind("margin", "recall", "at"),
    Kind("margin", "precision", "weighted"),
    Kind("margin", "accuracy", "clustered"),
    Kind("margin", "f1_macro", task="multiclass"),
    Kind("min_gain", "roc_auc"),
    Kind("min_gain", "roc_auc", "clustered"),
    Kind("max_gap", "recall"),
    Kind("max_gap", "recall", "equal slices"),
]


class Outcome(NamedTuple):
    name: str
    trials: int
    passes: int
    fails: int
    followed: int
    settled: int


def _labels(rows: Rows, codes: Array) -> Array:
    if rows.task != "multilabel":
        return codes
    return np.column_stack([rows.sets.holds(codes, index) for index in range(rows.classes)])


def _request(kind: Kind, models: list[Rows], limit: float, site: Array | None = None) -> dict:
    rows, check = models[0], {"metric": kind.metric, kind.limit: limit}
    request = {"task": rows.task, "y_true": _labels(rows, rows.truth), "count": rows.count}
    request |= {"sample_weight": rows.weight, "cluster_id": rows.cluster, "bootstrap": RESAMPLES}
    if rows.task == "multiclass":
        request["labels"] = list(range(rows.classes))
    for role, model in zip(("candidate", "incumbent"), models, strict=False):
        scored = kind.variant == "at" or CATALOG[kind.metric].needs != "matrix"
        request[role] = {"y_score": model.scores} if scored else {"y_pred": _labels(model, model.predicted)}
    if kind.variant == "at":
        check["at"] = {"metric": AT.metric.name, "min": AT.low}
    if kind.variant == "prevalence":
        request["target_prevalence"] = TARGET
    if site is not None:
        request["groups"], check["by"] = {"site": site}, "site"
    return request | {"checks": [check]}


def _batches(
    kind: Kind, population: Population
) -> tuple[float, Callable[[], tuple[list[Rows], Array | None]]]:
    """The true value, on which the limit is put, and a way to draw the models' rows and their sites."""
    first, second = (kind.value(model) for model in population.models)
    better = 0 if (first > second) == (CATALOG[kind.metric].direction == "higher") else 1

    def draw() -> tuple[list[Rows], Array | None]:
        models = population.batch()
        if kind.limit in ("min", "max"):
            return models[:1], None
        if kind.limit != "max_gap":
            candidate = better if kind.limit == "min_gain" else 1 - better
            return [models[candidate], models[1 - candidate]], None
        # Four sites, of which the last has the other model's errors.
        sites = [population.batch()[int(site == 3 and kind.variant == "independent")] for site in range(4)]
        truth, predicted = (
            np.concatenate([getattr(s, name) for s in sites]) for name in ("truth", "predicted")
        )
        return [Rows("binary", truth, predicted)], np.arange(4).repeat(len(sites[0]))

    if kind.variant == "equal slices":
        return 1e-9, draw
    return first if kind.limit in ("min", "max") else abs(first - second), draw


def _grown(models: list[Rows], site: Array | None, size: int, random: np.random.Generator) -> tuple:
    """That many rows, drawn from these, so that their measured values are the true ones."""
    rows = models[0]
    if rows.cluster is None:
        count = random.multinomial(size, np.full(len(rows), 1 / len(rows)))
        return [replace(model, count=count) for model in models], site
    members = list(pd.Series(rows.cluster).groupby(rows.cluster).indices.values())
    chosen = [members[i] for i in random.integers(len(members), size=round(size * len(members) / len(rows)))]
    cluster = np.arange(len(chosen)).repeat([len(each) for each in chosen])
    return [replace(model.take(np.concatenate(chosen)), cluster=cluster) for model in models], site


def _fresh(draw: Callable[[], tuple[list[Rows], None]], size: int) -> list[Rows]:
    batches = [draw()[0] for _ in range(MOST_GROWTH)]
    columns = ("truth", "predicted", "scores")
    return [
        Rows("binary", *(np.concatenate([getattr(rows, name) for rows in own])[:size] for name in columns))
        for own in zip(*batches, strict=True)
    ]


def _judge(request: dict) -> dict:
    return scoreline.gate(**request)["checks"][0]


def _try_setting(job: tuple[Kind, Setting, int]) -> Outcome:
    kind, setting, trials = job
    (limit, draw), random = _batches(kind, Population(setting)), np.random.default_rng(setting.seed)
    verdicts, settled = [], []
    for trial in range(trials):
        models, site = draw()
        found = _judge(_request(kind, models, limit, site))
        verdicts.append(found["verdict"])
        if trial >= FOLLOWED * trials or not 0 < (found["rows_needed"] or 0) <= MOST_GROWTH * len(models[0]):
            continue
        moved = limit
        if kind.variant == "at":
            # Copies of a batch tie at the threshold. So draw new rows, and keep the limit's distance.
            models = _fresh(draw, found["rows_needed"])
            moved += limit - (found["candidate"] if kind.limit == "min" else -found["difference"])
        else:
            models, site = _grown(models, site, found["rows_needed"], random)
        if moved >= 0 and (moved <= 1 or kind.metric == "log_loss"):
            settled.append(_judge(_request(kind, models, moved, site))["verdict"] != "inconclusive")
    return Outcome(
        kind.name, trials, verdicts.count("pass"), verdicts.count("fail"), len(settled), sum(settled)
    )


def _try_hard_case(job: tuple[str, int]) -> Outcome:
    (name, trials), random = job, np.random.default_rng(SEED)
    case = HARD_CASES[name]
    population, kind = case.population(random), Kind(case.limit, case.metric)
    limit = kind.value(population)
    batches = (population.take(random.integers(len(population), size=case.rows)) for _ in range(trials))
    verdicts = [_judge(_request(kind, [batch], limit))["verdict"] for batch in batches]
    return Outcome(f"{kind.name}: {name}", trials, verdicts.count("pass"), verdicts.count("fail"), 0, 0)


def run(scale: float) -> str:
    trials = max(int(TRIALS * scale), 1)
    jobs = [
        (kind, setting, trials)
        for index, kind in enumerate(KINDS)
        for setting in settings(kind.task, kind.sampling, SETTINGS, 100 * SEED + index)
    ]
    with ProcessPoolExecutor() as pool:
        found = [*pool.map(_try_setting, jobs), *pool.map(_try_hard_case, [(n, trials) for n in HARD_CASES])]

    def line(name: str, own: pd.DataFrame) -> list[str]:
        errors = [f"{100 * (own[verdict] / own.trials).max():.1f}" for verdict in ("passes", "fails")]
        followed = own.followed.sum()
        return [name, *errors, f"{100 * own.settled.sum() / followed:.0f} of {followed}" if followed else ""]

    head = ["Check", "False passes, %", "False fails, %", "`rows_needed` settle, %"]
    return markdown(head, (line(*group) for group in pd.DataFrame(found).groupby("name", sort=False)))
