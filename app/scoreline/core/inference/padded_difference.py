"""The padded interval of a difference between two models. Its worst row is one that only one gets right."""

from collections.abc import Callable

import numpy as np

from scoreline.core.inference.beta import added_row, half_width
from scoreline.core.inference.clusters import ONE_CLUSTER, count_clusters
from scoreline.core.inference.estimands import Estimand, Estimator
from scoreline.core.inference.intervals import Interval
from scoreline.core.inference.padded import Padded, PaddedBootstrap, clusterings_on
from scoreline.core.inference.paired import PairedMethod, PairedTest, edge
from scoreline.core.inference.significance import normal_tail, z_for
from scoreline.core.inference.spreads import has_spread, spreads_of
from scoreline.core.inference.spreads.resampled import of_resamples
from scoreline.core.inference.spreads.spread import Spread, seen_shifts, variance_of
from scoreline.core.tallies.tallier import Tallier

# A normal tail beyond this is too small for a float.
_LARGEST_Z = 37.0


class PaddedDifference(PairedMethod):
    name = Padded.name

    def applies(self, estimand: Estimand, plain: bool) -> bool:
        return estimand.at is None and has_spread(estimand.metric)

    def spread(self, a: Estimator, b: Estimator, gap: float) -> tuple[Spread, float]:
        """Also how many ordinary rows the best row acts like."""
        first, second = (
            spreads_of([side.estimand.metric], np.array([side.value]), side.sample)[0] for side in (a, b)
        )
        influence = first.influence(a.judged) - second.influence(b.judged)
        # What leaves one model without an interval, such as one row of a class, leaves the pair without.
        variance = variance_of(influence, a.judged.rows) + 0 * (first.variance + second.variance)
        seen_down, seen_up = seen_shifts(influence, a.judged.rows)
        spread = first._replace(
            variance=variance,
            down=first.down + second.up,
            up=first.up + second.down,
            influence=lambda _: influence,
            members=lambda _: np.maximum(first.members(a.judged.rows), second.members(b.judged.rows)),
            bias=first.bias - second.bias,
            seen_down=seen_down,
            seen_up=seen_up,
        )
        return spread, float(second.down_rows)

    def test(self, a: Estimator, b: Estimator, gap: float) -> PairedTest | str:
        if count_clusters(a.judged.rows) == 1:
            return ONE_CLUSTER
        spread, up_rows = self.spread(a, b, gap)
        if np.isnan(spread.variance):
            return spread.undefined or "too_few_rows"
        ends = _ends(spread, up_rows, gap, a.judged)

        def excludes_zero(z: float) -> bool:
            low, high = ends(z)
            return low > 0 or high < 0

        # The p-value is that of the widest interval that leaves 0 out, so the two always agree.
        z = edge(excludes_zero, 0.0, _LARGEST_Z)
        return PairedTest(Interval(*ends(z_for(a.estimand.level)), self.name), self.name, 2 * normal_tail(z))


class PaddedBootstrapDifference(PaddedDifference):
    name = PaddedBootstrap.name
    resamples = True

    def applies(self, estimand: Estimand, plain: bool) -> bool:
        return True

    def spread(self, a: Estimator, b: Estimator, gap: float) -> tuple[Spread, float]:
        return of_resamples([a, b], gap), 1.0


def _ends(
    spread: Spread, up_rows: float, gap: float, tallier: Tallier
) -> Callable[[float], tuple[float, float]]:
    """The interval as a function of its z."""
    clusterings = None if tallier.rows.cluster is None else clusterings_on(spread, tallier)
    variance, bias = float(spread.variance), float(spread.bias)
    # For the lower and the upper end: the most extreme row, those seen, and how many rows it acts like.
    pads = np.array([[spread.down, spread.seen_down, spread.down_rows], [spread.up, spread.seen_up, up_rows]])

    def margin(z: float, end: int) -> float:
        extreme, seen, rows = pads[end].tolist()
        effect = clusterings[end].design_effect(z, variance, extreme) if clusterings else 1.0
        shift = added_row(extreme * effect, seen * effect, variance * effect)
        return half_width(variance * effect, float(shift), rows, z)

    return lambda z: (gap - margin(z, 0) - max(bias, 0), gap + margin(z, 1) - min(bias, 0))
