"""How often an assured threshold breaks its constraints in the population that the batch came from."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
from scoreline.core.inference.estimands import Estimand
from scoreline.core.tallies.tally import MetricOptions

import scoreline
from scoreline.core.arrays import Array
from scoreline.core.inference.estimates import point_estimate
from scoreline.core.metrics import CATALOG
from tools.simulate.batches import Population, Setting, settings
from tools.tables import markdown

SEED, SETTINGS, TRIALS, ASSURANCE = 4, 4, 300, 0.9
# An exact rule breaks about as often as it may. A setting that comes near that gets more batches.
SECOND_LOOK, MORE_TRIALS = 0.08, 9
# The rows of the rarer class, or the clusters: enough that most batches can assure a cut.
SIZES = (60, 200)
RECALL, FPR = {"metric": "recall", "min": 0.8}, {"metric": "fpr", "max": 0.05}
PRECISION = {"metric": "precision", "min": 0.6}
KINDS = {
    "Recall of 0.8": ("independent", "specificity", [RECALL]),
    "False positive rate of 0.05": ("independent", "recall", [FPR]),
    "Precision of 0.6": ("independent", "recall", [PRECISION]),
    "Recall of 0.5 and that rate": ("independent", "recall", [RECALL | {"min": 0.5}, FPR]),
    "Recall of 0.8, weighted": ("weighted", "specificity", [RECALL]),
    "Recall of 0.8, clustered": ("clustered", "specificity", [RECALL]),
}


def _shares(job: tuple[str, Setting, int]) -> Array:
    """Of the batches: those that gave a cut, and those that gave one which breaks a constraint."""
    name, setting, trials = job
    (_, objective, constraints), population = KINDS[name], Population(setting)

    def breaks(constraint: dict, cut: float) -> bool:
        estimand = Estimand(CATALOG[constraint["metric"]], MetricOptions(), ASSURANCE)
        value = point_estimate(estimand, population.models[0].cut_at(cut)).value
        return value is not None and not constraint.get("min", 0) <= value <= constraint.get("max", 1)

    def try_batch() -> tuple[bool, bool]:
        rows = population.batch()[0]
        columns = {"y_true": rows.truth, "y_score": rows.scores}
        columns |= {"sample_weight": rows.weight, "cluster_id": rows.cluster}
        answer = scoreline.threshold(
            **columns, objective=objective, constraints=constraints, assurance=ASSURANCE, max_points=0
        )
        found = answer["feasible"]
        return found, found and any(breaks(constraint, answer["threshold"]) for constraint in constraints)

    outcomes = [try_batch() for _ in range(trials)]
    if np.mean(outcomes, axis=0)[1] > SECOND_LOOK:
        outcomes += [try_batch() for _ in range(MORE_TRIALS * trials)]
    return np.mean(outcomes, axis=0)


def run(scale: float) -> str:
    jobs = [
        (
            name,
            replace(setting, size=SIZES[i % 2], share=max(setting.share, 0.1)),
            max(int(TRIALS * scale), 1),
        )
        for index, (name, (sampling, *_)) in enumerate(KINDS.items())
        for i, setting in enumerate(settings("binary", sampling, SETTINGS, 100 * SEED + index))
    ]
    with ProcessPoolExecutor() as pool:
        shares = np.reshape(list(pool.map(_shares, jobs)), (len(KINDS), SETTINGS, 2)) * 100
    lines = (
        [name, f"{own[:, 0].mean():.0f}", f"{own[:, 1].mean():.1f} / {own[:, 1].max():.1f}"]
        for name, own in zip(KINDS, shares, strict=True)
    )
    return markdown(["Constraint", "A cut is found, %", "It breaks, mean / worst %"], lines)
