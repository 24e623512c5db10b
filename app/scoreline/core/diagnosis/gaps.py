"""Do groups differ? The pair that differs most clearly is tested, with a correction for all pairs."""

import math
from collections.abc import Sequence

import numpy as np

from scoreline.core.accumulators import canonical
from scoreline.core.diagnosis.shares import Contrast, hits_and_misses, outcomes_of, trials_of
from scoreline.core.inference.estimates import Estimand
from scoreline.core.inference.exact import shared_level
from scoreline.core.inference.gaps import Gap
from scoreline.core.inference.padded import z_for
from scoreline.core.rows import Rows


def p_value_of(gap: Gap, estimand: Estimand, groups: Sequence[Rows]) -> float:
    """Fisher's test for a share. Any other metric's is read off its interval, taken as a normal one."""
    z = z_for(shared_level(estimand.level, math.comb(len(groups), 2)))
    if estimand.metric.split:
        higher, lower = (_trials(estimand, groups[index]) for index in gap.clearest)
        tail = math.exp(Contrast(higher, lower).log_p(z))
    else:
        tail = math.erfc(z * gap.clearance / math.sqrt(2)) / 2
    return min(2 * math.comb(len(groups), 2) * tail, 1.0)


def _trials(estimand: Estimand, rows: Rows) -> Rows:
    """The event is a hit."""
    outcomes, examples = outcomes_of(rows, estimand.options)
    hits, misses = hits_and_misses(estimand.metric, rows.take(examples), estimand.options)
    members = np.flatnonzero((hits | misses).take(outcomes))
    return canonical(trials_of(rows, hits.take(outcomes)).take(members))
