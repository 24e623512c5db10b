"""The padded interval: the one function from which every default interval and p-value comes.

A small batch often lacks the rare rows that would move a metric most. So each confidence limit is computed as
if the batch held one more row, an adverse one for that limit. That gives each limit its own mean and
variance, and the limit is a quantile of the Beta distribution that has them. For an unweighted proportion the
result is exactly the Clopper-Pearson interval.

SciPy is imported on first use, because commands that give no interval would wait 0.2 s for it.
"""

from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from scoreline.core.arrays import Array

PADDED, PADDED_BOOTSTRAP = "padded", "padded_bootstrap"
# With both shapes above this, a Beta quantile is slow to find, and within 0.001 deviations of the normal.
_NORMAL_FROM = 1e6
_MANY_QUANTILES = 1000
_BELOW_ONE = np.nextafter(1, 0)


class ConfidenceInterval(NamedTuple):
    low: float
    high: float
    method: str


def z_for(level: float) -> float:
    """How many standard errors a two-sided normal interval reaches."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def student_factor(degrees: Array) -> Array:
    """t / z: how much wider a 95% interval must be when its variance comes from few clusters."""
    from scipy.special import stdtrit

    factor: Array = stdtrit(degrees, 0.975) / z_for(0.95)
    return factor


class Padded(NamedTuple):
    """Estimates with all that their confidence limits need, at any level.

    The arrays share one shape, such as metrics by slices. `means` and `variances` have one more axis in
    front, for the lower and the upper limit. A variance of NaN means that there is no interval.
    """

    value: Array
    means: Array
    variances: Array
    # The range of the metric. Only a ratio has an infinite ceiling.
    floor: Array
    ceiling: Array
    # The design effect, which the means and variances already include, and its degrees of freedom.
    # Independent rows have 1 and infinity.
    effect: Array
    degrees: Array

    @staticmethod
    def join(parts: Sequence["Padded"]) -> "Padded":
        """Joins lists of estimates along their last axis."""
        return Padded(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))

    @np.errstate(all="ignore")
    def limits(self, level: float) -> Array:
        """The lower and the upper confidence limits, on a new first axis."""
        from scipy.special import betainccinv, betaincinv, ndtr, ndtri, stdtrit

        tail: Array | float = (1 - level) / 2
        if np.count_nonzero(np.isfinite(self.degrees)):
            # The design effect allows for few clusters at 95%. Student's tails are heavier further out.
            tail = ndtr(stdtrit(self.degrees, tail) / student_factor(self.degrees))
        unit, is_ratio, means, a, b = self._shapes()
        a[np.minimum(a, b) > _NORMAL_FROM] = np.nan
        quantiles = np.array([_once(betaincinv, a[0], b[0], tail), _once(betainccinv, a[1], b[1], tail)])
        limits = self.floor + unit * quantiles / (1 - is_ratio * np.minimum(quantiles, _BELOW_ONE))
        # There is also no Beta distribution for a mean that lies on a bound of the range, or has no variance.
        margins = ndtri(tail) * np.sqrt(self.variances)
        np.negative(margins[1], out=margins[1])
        np.copyto(limits, means + margins, where=np.isnan(limits))
        np.minimum(np.maximum(limits[0], self.floor), self.value, out=limits[0])
        np.maximum(np.minimum(limits[1], self.ceiling), self.value, out=limits[1])
        return np.asarray(limits)

    @np.errstate(all="ignore")
    def tails(self, null: float) -> Array:
        """The one-sided p-values for "the metric is above `null`" and "it is below", on a new first axis.

        Each is the tail probability at which that confidence limit would just reach `null`.
        """
        from scipy.special import betainc, betaincc, ndtri, stdtr

        unit, is_ratio, means, a, b = self._shapes()
        x = (null - self.floor) / (unit + is_ratio * (null - self.floor))
        tails = np.array([betainc(a[0], b[0], x), betaincc(a[1], b[1], x)])
        tails = np.where(np.isnan(tails), [means[0] <= null, means[1] >= null], tails)
        if np.isfinite(self.degrees).any():
            tails = stdtr(self.degrees, ndtri(tails) * student_factor(self.degrees))
        return np.where(np.isnan(self.variances), np.nan, tails)

    def on_more_rows(self, factor: float) -> "Padded":
        """What the same estimates would be on `factor` times as many rows, or clusters."""
        degrees = (self.degrees + 1) * factor - 1
        change = np.square(student_factor(degrees) / student_factor(self.degrees))
        shifts = self.means - self.value
        sampling = np.maximum(self.variances - shifts * shifts, 0) * change / factor
        shifts = shifts * change / factor
        return self._replace(
            means=self.value + shifts,
            variances=sampling + shifts * shifts,
            effect=self.effect * change,
            degrees=degrees,
        )

    def _shapes(self) -> tuple[Array, ...]:
        """The unit, which metrics are ratios, the means within range, and each limit's two Beta shapes.

        The unit c maps a metric to [0, 1]: by x / c, or for a ratio by x / (c + x). One more row makes the
        odds a / b of two counts fall to a / (b + 1), or rise to (a + 1) / b. A ratio's c makes it move as
        such odds would, so it gets the Clopper-Pearson interval of those two counts.
        """
        means, is_ratio = np.minimum(np.maximum(self.means, self.floor), self.ceiling), np.isinf(self.ceiling)
        above, below, unit = means - self.floor, self.ceiling - means, self.ceiling - self.floor
        if np.count_nonzero(is_ratio):
            value, lowered, raised = self.value, self.means[0], self.means[1]
            implied = (raised - value) * lowered / (value - lowered)
            of_ratio = np.where((implied > 1) & (lowered < value * (1 - 1e-14)), implied, 1)
            unit, below = np.where(is_ratio, of_ratio, unit), np.where(is_ratio, of_ratio, below)
        # This is p (1 - p) / v on the scale from 0 to 1, divided by above + below.
        size = above / unit * below / self.variances * (above + below) / unit
        size[size <= 0] = np.nan
        return unit, is_ratio, means, _mended(above * size), _mended(below * size)


def clopper_pearson(hits: Array, misses: Array, level: float) -> Array:
    """What the padded limits of a proportion come to on independent rows of equal weight; NaN on none."""
    from scipy.special import betainccinv, betaincinv

    tail = (1 - level) / 2
    hits, misses, more_hits, more_misses = _mended(np.array([hits, misses, hits + 1.0, misses + 1.0]))
    limits = np.array([betaincinv(hits, more_misses, tail), betainccinv(more_hits, misses, tail)])
    limits[0, hits == 0], limits[1, misses == 0] = 0, 1
    return np.where(hits + misses, limits, np.nan)


def _once(quantile: Callable[..., Array], a: Array, b: Array, tail: Array | float) -> Array:
    """A quantile is slow to find, and many small slices have the same counts. So each is found only once."""
    if a.size < _MANY_QUANTILES or np.ndim(tail):
        return quantile(a, b, tail)
    shapes, places = np.unique(a + 1j * b, return_inverse=True)
    return quantile(shapes.real, shapes.imag, tail)[places]


def _mended(shapes: Array) -> Array:
    """SciPy 1.17 gives wrong quantiles when one shape is exactly 1000 and the other is large."""
    shapes[shapes == 1000] = 1000 + 1e-10
    return shapes
