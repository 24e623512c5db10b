"""Is the model's accuracy above that of always giving the most common answer?"""

import math
from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import dot
from scoreline.core.inference.clusters import cluster_sums
from scoreline.core.inference.significance import normal_tail, sign_test
from scoreline.core.rows import Rows
from scoreline.core.tallies.base import given
from scoreline.core.tallies.tallier import Tallier
from scoreline.core.tallies.tally import Tally, WeightedTallies

# The customary level. Up to this p-value, a model is said to beat the baseline.
SIGNIFICANT = 0.05


@dataclass(frozen=True)
class BaselineTest:
    # The most common class, or label set.
    index: int
    p_value: float


def against_baseline(tallies: WeightedTallies[Tally], tallier: Tallier | None = None) -> BaselineTest | None:
    """One-sided McNemar test of the model against always answering with the most common truth."""
    by_weight = tallies.tally.by_truth
    if by_weight is None or not tallies.n:
        return None
    hits, misses = by_weight
    sizes = hits + misses
    # Of equally large classes, the worst-predicted one is the hardest to beat: names play no part.
    least = sizes.max() * (1 - (1e-12 if tallies.weighted else 0))
    index = int(np.where(sizes >= least, misses, -1).argmax())

    def disagreements(tally: Tally) -> tuple[float, float]:
        right, wrong = given(tally.by_truth, "truths")
        others = right.tolist()
        del others[index]
        return math.fsum(others), float(wrong[index])

    if tallier is not None and tallier.rows.cluster is not None:
        return BaselineTest(index, _in_clusters(tallier.rows, index))
    if not tallies.weights_differ:
        wins, losses = disagreements(tallies.rows)
        return BaselineTest(index, sign_test(int(wins), int(losses)))
    (wins, losses), variance = disagreements(tallies.tally), sum(disagreements(tallies.squares))
    return BaselineTest(index, normal_tail((wins - losses) / math.sqrt(variance)) if variance else 1.0)


def _in_clusters(rows: Rows, index: int) -> float:
    """The sign test on as many independent rows as would vary, by chance, as much as these clusters do."""
    from scipy.special import betainc  # Half a second that only clustered rows need.

    # Label sets are numbered by their place among those that occur.
    truth = np.unique(rows.truth, return_inverse=True)[1] if rows.task == "multilabel" else rows.truth
    ahead = (rows.truth == rows.predicted).astype(np.float64) - (truth == index)
    weights = rows.weigh(rows.repeats)
    wins, losses = float(dot(weights, ahead > 0)), float(dot(weights, ahead < 0))
    if not wins:
        return 1.0
    sums = cluster_sums(ahead, rows)
    one_row = max(dot(sums, sums), dot(rows.weigh(weights), ahead != 0)) / (wins + losses)
    return float(betainc(wins / one_row, losses / one_row + 1, 0.5))
