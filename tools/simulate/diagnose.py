"""How often a diagnosis or a gate's search invents a fault, and how often it finds a planted one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

import scoreline
from scoreline.core.arrays import Array
from tools.tables import markdown

TRIALS = 300
GROUPS = {"site": 5, "device": 2, "hour": 12}
GAP_COLUMNS = ["site", "device"]
GAP_METRICS = ["recall", "specificity", "selection_rate", "roc_auc"]
# Scores cut at 0 are wrong on 10% of rows, and in the planted slice on 30%: normal quantiles.
USUAL, WEAK = 1.2816, 0.5244
PLANTED_ROWS = 100
PLANTED_SLICE = [{"by": "device", "value": "0"}, {"by": "site", "value": "0"}]
MARGIN = 0.03
# Metrics that the sign test cannot take. A missed positive costs its row's amount.
SEARCHED = ["cost", "f1", "roc_auc", "log_loss"]
# The share of a score's noise that the rows of a cluster have in common.
CORRELATION = 0.6


@dataclass(frozen=True)
class Scenario:
    title: str
    rows: int
    features: int = 0
    weighted: bool = False
    # The mean rows in a cluster. Its rows share their class, their site and their first feature.
    cluster: int = 1


SETTINGS = [
    Scenario("300 rows", 300),
    Scenario("5,000 rows", 5000),
    Scenario("5,000 rows, 2 features", 5000, features=2),
    Scenario("2,000 weighted rows", 2000, weighted=True),
    Scenario("About 2,000 rows in 400 clusters", 2000, cluster=5),
    Scenario("About 2,000 weighted rows in 50 clusters, 1 feature", 2000, 1, weighted=True, cluster=40),
]
PLANTED = [SETTINGS[1], SETTINGS[2]]


def _batch(setting: Scenario, random: np.random.Generator, planted: bool) -> dict:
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
    return {
        "y_true": truth,
        "y_score": np.where(truth, margin, -margin) + noise,
        "threshold": 0,
        "groups": groups,
        "features": {f"x{index}": column for index, column in enumerate(features)},
        "sample_weight": random.lognormal(size=rows) * np.where(truth, 1, 5) if setting.weighted else None,
        "cluster_id": owner if setting.cluster > 1 else None,
    }


def _plant(groups: dict[str, Array]) -> Array:
    """Leaves exactly the planted rows with site 0 and device 0, and flags them."""
    groups["device"][np.flatnonzero((groups["site"] == 0) & (groups["device"] == 0))[PLANTED_ROWS:]] = 1
    planted: Array = (groups["site"] == 0) & (groups["device"] == 0)
    return planted


def _diagnoses(setting: Scenario, scale: float, seed: int, planted: bool = False) -> Iterator[dict]:
    random = np.random.default_rng([seed, SETTINGS.index(setting), planted])
    metrics = ["accuracy"] if planted else ["recall", "specificity"]
    for _ in range(max(int(TRIALS * scale), 1)):
        yield scoreline.diagnose(**_batch(setting, random, planted), metrics=metrics, max_points=0)


def _false_alarms(setting: Scenario, scale: float, seed: int) -> list[str]:
    """Of a gap test, the higher rate of the two columns."""
    weak, alarms = [], []
    for answer in _diagnoses(setting, scale, seed):
        found = {(gap["by"], gap["metric"]) for gap in answer["gaps"] if gap["p_value"] <= 0.05}
        weak.append(bool(answer["weak_slices"]))
        alarms.append([[(by, name) in found for name in GAP_METRICS] for by in GAP_COLUMNS])
    return [setting.title, *(f"{rate:.1%}" for rate in (np.mean(weak), *np.mean(alarms, 0).max(0)))]


def _finds(setting: Scenario, scale: float, seed: int) -> list[str]:
    found = [
        [weak["where"] for weak in each["weak_slices"]] for each in _diagnoses(setting, scale, seed, True)
    ]
    first = np.mean([listed[:1] == [PLANTED_SLICE] for listed in found])
    others = np.mean([any(each != PLANTED_SLICE for each in listed) for listed in found])
    return [setting.title, f"{first:.0%}", f"{others:.0%}"]


def run(scale: float, seed: int) -> str:
    head = ["Equally good everywhere", "Any weak slice", *(f"Gap in `{name}`" for name in GAP_METRICS)]
    invented = markdown(head, (_false_alarms(setting, scale, seed) for setting in SETTINGS))
    head = ["One planted slice", "It comes first", "Another is listed"]
    return f"{invented}\n\n{markdown(head, (_finds(setting, scale, seed) for setting in PLANTED))}"


def _release(setting: Scenario, random: np.random.Generator, planted: bool) -> dict:
    """Two models that share half of their noise, and are equally good but for the planted slice."""
    batch = _batch(setting, random, planted=False)
    del batch["y_score"]
    truth, owner = batch["y_true"], batch["cluster_id"]
    owner = np.arange(len(truth)) if owner is None else owner
    common, *own = (
        CORRELATION**0.5 * random.normal(size=(3, owner.max() + 1))[:, owner]
        + (1 - CORRELATION) ** 0.5 * random.normal(size=(3, len(truth)))
    ) * 0.5**0.5
    margins = np.where(_plant(batch["groups"]), WEAK, USUAL) if planted else USUAL, USUAL
    new, old = (
        {"y_score": expit(np.where(truth, margin, -margin) + common + noise)}
        for margin, noise in zip(margins, own, strict=True)
    )
    return batch | {"candidate": new, "incumbent": old, "threshold": 0.5}


def _gates(setting: Scenario, scale: float, seed: int, planted: bool = False) -> list[str]:
    random, outcomes = np.random.default_rng([seed, SETTINGS.index(setting), planted]), []
    for _ in range(max(int(TRIALS * scale), 1)):
        checks = [{"metric": "accuracy", "margin": MARGIN, "search": each} for each in (False, True)]
        answer = scoreline.gate(**_release(setting, random, planted), checks=checks)
        (alone, check), listed = answer["checks"], [each["where"] for each in answer["regressions"]]
        found = listed[:1] == [PLANTED_SLICE] if planted else bool(listed)
        outcomes.append([found, alone["verdict"] == "pass", check["verdict"] == "pass"])
    return [setting.title + ", one slice worse" * planted, *(f"{rate:.1%}" for rate in np.mean(outcomes, 0))]


def _searches(setting: Scenario, scale: float, seed: int, planted: bool = False) -> list[str]:
    """How often a search with no margin names a slice, for each metric in a gate of its own."""
    random, outcomes = np.random.default_rng([seed, SETTINGS.index(setting), planted]), []
    for _ in range(max(int(TRIALS * scale), 1)):
        release = _release(setting, random, planted)
        release |= {"row_cost": random.lognormal(size=len(release["y_true"])), "row_cost_for": "fn"}
        checks = [{"metric": metric, "margin": 0, "search": True} for metric in SEARCHED]
        answers = (scoreline.gate(**release, checks=[check]) for check in checks)
        outcomes.append([bool(answer["checks"][0]["where"]) for answer in answers])
    return [setting.title + ", one slice worse" * planted, *(f"{rate:.1%}" for rate in np.mean(outcomes, 0))]


def run_regressions(scale: float, seed: int) -> str:
    heads = {
        _gates: ["Batch", "A regression is listed", "Passes without `search`", "Passes with it"],
        _searches: ["A slice fails the check", *(f"`{name}`" for name in SEARCHED)],
    }
    lines = [*((setting, False) for setting in SETTINGS), (PLANTED[0], True)]
    return "\n\n".join(
        markdown(head, (measure(setting, scale, seed, planted) for setting, planted in lines))
        for measure, head in heads.items()
    )
