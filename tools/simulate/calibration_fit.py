"""How often the calibration fit's 95% intervals hold the truth: python -m tools.simulate.calibration_fit."""

import numpy as np
from scipy.special import expit, ndtr

from scoreline.core.calibration_fit import calibration_fit
from scoreline.core.rows import Rows, unique_rows

BATCHES = 2000
# Clusters, the most rows in one, and whether three negatives in four are left out and the rest weighted.
SETTINGS = {
    "100 rows": (100, 1, False),
    "1,000 rows": (1000, 1, False),
    "400 rows, negatives thinned and weighted": (400, 1, True),
    "20 clusters of 1 to 10 rows": (20, 10, False),
    "100 clusters of 1 to 10 rows": (100, 10, False),
}
TRUTH = {"slope": 1, "intercept": 0}
# The share of the variance, in logits and in luck, that the rows of a cluster have in common.
_SHARED = 0.6


def batch(rng: np.random.Generator, clusters: int, most: int, thinned: bool) -> Rows:
    cluster = np.repeat(np.arange(clusters), rng.integers(1, most + 1, clusters))

    def normal() -> np.ndarray:
        shared, own = rng.normal(size=clusters)[cluster], rng.normal(size=len(cluster))
        return np.asarray(np.sqrt(_SHARED) * shared + np.sqrt(1 - _SHARED) * own)

    scores = expit(1.5 * normal() - 1)
    truth = ndtr(normal()) < scores
    weight = np.where(truth, 1.0, 4.0) if thinned else None
    rows = Rows("binary", truth, scores >= 0.5, scores, weight=weight, cluster=cluster if most > 1 else None)
    if thinned:
        rows = rows.take(np.flatnonzero(truth | (rng.random(len(truth)) < 0.25)))
    return unique_rows([rows])[0]


def main() -> None:
    rng = np.random.default_rng(0)
    print("| Rows | Slope | Intercept |\n| --- | --- | --- |")
    for name, setting in SETTINGS.items():
        held: dict[str, list[bool]] = {term: [] for term in TRUTH}
        for _ in range(BATCHES):
            for term, found in calibration_fit(batch(rng, *setting), 0.95).items():
                if not isinstance(found, str):
                    held[term].append(found.low <= TRUTH[term] <= found.high)
        print(f"| {name} | {np.mean(held['slope']):.1%} | {np.mean(held['intercept']):.1%} |")


if __name__ == "__main__":
    main()
