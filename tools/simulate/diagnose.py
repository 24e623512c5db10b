"""How often a diagnosis invents a fault, and how often it finds a planted one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scoreline.operations.budget import Budget
from scoreline.operations.diagnose.diagnose import find_gaps, find_weak_slices
from scoreline.schemas.diagnose import BinaryDiagnoseRequest, Condition

from scoreline.core.arrays import Array
from scoreline.core.metrics import CATALOG
from scoreline.data.dataset import Dataset, load_dataset
from scoreline.library.values import read_column
from scoreline.operations.diagnose.columns import columns_to_search
from scoreline.readers.requests import read_request
from scoreline.schemas.base import validate
from scoreline.settings import Limits
from tools.tables import markdown

SLICE_TRIALS, GAP_TRIALS = 500, 300
GROUPS = {"site": 5, "device": 2, "hour": 12}
GAP_COLUMNS = ["site", "device"]
GAP_METRICS = ["recall", "specificity", "selection_rate", "roc_auc"]
# Scores cut at 0 are wrong on 10% of rows, and in the planted slice on 30%: normal quantiles.
USUAL, WEAK = 1.2816, 0.5244
PLANTED_ROWS = 100
# The share of a score's noise that the rows of a cluster have in common.
CORRELATION = 0.6
LIMITS = Limits()
Batch = tuple[Dataset, BinaryDiagnoseRequest]


@dataclass(frozen=True)
class Setting:
    title: str
    rows: int
    features: int = 0
    weighted: bool = False
    # The mean rows in a cluster. Its rows share their class, their site and their first feature.
    cluster: int = 1


SETTINGS = [
    Setting("300 rows", 300),
    Setting("5,000 rows", 5000),
    Setting("5,000 rows, 2 features", 5000, features=2),
    Setting("2,000 weighted rows", 2000, weighted=True),
    Setting("About 2,000 rows in 400 clusters", 2000, cluster=5),
    Setting("About 2,000 weighted rows in 50 clusters, 1 feature", 2000, 1, weighted=True, cluster=40),
]
PLANTED = [SETTINGS[1], SETTINGS[2]]


def _batch(setting: Setting, random: np.random.Generator, planted: bool) -> Batch:
    clusters = setting.rows // setting.cluster
    owner = np.arange(clusters).repeat(random.geometric(1 / setting.cluster, clusters))
    rows = len(owner)
    truth = (random.random(clusters) < 0.4)[owner]
    groups = {by: random.integers(0, size, rows) for by, size in GROUPS.items()}
    groups["site"] = random.integers(0, GROUPS["site"], clusters)[owner]
    features = [random.normal(size=clusters)[owner], random.normal(size=rows)][: setting.features]
    noise = CORRELATION**0.5 * random.normal(size=clusters)[owner]
    noise += (1 - CORRELATION) ** 0.5 * random.normal(size=rows)
    margin = np.where(_plant(groups), WEAK, USUAL) if planted else USUAL
    fields = {
        "y_true": truth,
        "y_score": np.where(truth, margin, -margin) + noise,
        "threshold": 0,
        "groups": groups,
        "features": {f"x{index}": column for index, column in enumerate(features)},
        "sample_weight": random.lognormal(size=rows) * np.where(truth, 1, 5) if setting.weighted else None,
        "cluster_id": owner if setting.cluster > 1 else None,
    }
    request = validate(BinaryDiagnoseRequest, fields, LIMITS)
    return load_dataset(read_request("binary", request, LIMITS, read_column), LIMITS), request


def _plant(groups: dict[str, Array]) -> Array:
    """Leaves exactly the planted rows with site 0 and device 0, and flags them."""
    groups["device"][np.flatnonzero((groups["site"] == 0) & (groups["device"] == 0))[PLANTED_ROWS:]] = 1
    planted: Array = (groups["site"] == 0) & (groups["device"] == 0)
    return planted


def _batches(setting: Setting, trials: float, planted: bool = False) -> Iterator[Batch]:
    random = np.random.default_rng([SETTINGS.index(setting), planted])
    return (_batch(setting, random, planted) for _ in range(max(int(trials), 1)))


def _weak(batch: Batch, names: list[str]) -> list[list[Condition]]:
    """The search alone: the report and the gaps would take most of the time."""
    metrics = [CATALOG[name] for name in names]
    found, _ = find_weak_slices(*batch, columns_to_search(batch[0]), metrics, Budget(LIMITS))
    return [weak["where"] for weak in found]


def _false_alarms(setting: Setting, scale: float) -> list[str]:
    """Of a gap test, the higher rate of the two columns."""
    weak = [
        bool(_weak(batch, ["recall", "specificity"])) for batch in _batches(setting, SLICE_TRIALS * scale)
    ]
    metrics, alarms = [CATALOG[name] for name in GAP_METRICS], []
    for dataset, _ in _batches(setting, GAP_TRIALS * scale):
        gaps = (gap for by in GAP_COLUMNS for gap in find_gaps(dataset, by, metrics, 0.95))
        found = {(gap["by"], gap["metric"]) for gap in gaps if gap["p_value"] <= 0.05}
        alarms.append([[(by, name) in found for name in GAP_METRICS] for by in GAP_COLUMNS])
    return [setting.title, *(f"{rate:.1%}" for rate in (np.mean(weak), *np.mean(alarms, 0).max(0)))]


def _finds(setting: Setting, scale: float) -> list[str]:
    where = [{"by": "device", "value": "0"}, {"by": "site", "value": "0"}]
    found = [_weak(batch, ["accuracy"]) for batch in _batches(setting, SLICE_TRIALS * scale, planted=True)]
    first = np.mean([listed[:1] == [where] for listed in found])
    others = np.mean([any(each != where for each in listed) for listed in found])
    return [setting.title, f"{first:.0%}", f"{others:.0%}"]


def run(scale: float) -> str:
    head = ["Equally good everywhere", "Any weak slice", *(f"Gap in `{name}`" for name in GAP_METRICS)]
    invented = markdown(head, (_false_alarms(setting, scale) for setting in SETTINGS))
    head = ["One planted slice", "It comes first", "Another is listed"]
    return f"{invented}\n\n{markdown(head, (_finds(setting, scale) for setting in PLANTED))}"
