"""Finds when a rate of failures rose, in a series of periods.

`find_episodes` may be asked again after every period. It is a mixture of Shiryaev-Roberts e-detectors, and
what it says of a period depends on no later one. `find_lasting_rise` looks back once, with a stronger test.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.padded import Padded, student_factor

# The detector bets that the odds of a failure have risen by each of these factors.
_ODDS_RATIOS = np.array([[1.25], [1.5], [2], [4]])
# Rates that wobble have a longer bad tail than their variance implies. A reference's confidence limit leaves
# room for that, and a fixed limit does not, so there the wobble counts this many times.
_WITHOUT_MARGIN = 1.5
# A rise is a lasting one if it has this many periods. One bad period is a weak slice.
_LASTING = 2


class Episode(NamedTuple):
    """A stretch of periods with a raised rate. Each field is the index of a period."""

    since: int
    # The first period that is back to normal, or the number of periods if there is none.
    until: int
    # The period that settled that the rate had risen, and the one that settled that it was back.
    raised: int
    recovered: int | None = None


@np.errstate(all="ignore")
def as_counts(padded: Padded, good: float, bad: float, favourable: bool = False) -> Array:
    """The failures and the rows of a proportion that would be as precise as each of these estimates.

    The rate of failures is 0 where the metric is `good`, and 1 where it is `bad`. With `favourable` it is
    the one behind the favourable confidence limit, since a small period's own value may be biased.
    """
    means = np.where(np.isnan(padded.means), padded.value, padded.means)
    *rates, own = np.nan_to_num((np.array([*means, padded.value]) - good) / (bad - good)).clip(0, 1)
    sizes = np.multiply(rates, np.subtract(1, rates)) * (bad - good) ** 2 / padded.variances
    sizes[~(np.isfinite(sizes) & (sizes > 0))] = np.nan
    better, rows = int(good > bad), np.fmin(*sizes)
    if favourable:
        # A period without failures has no variance on the favourable side.
        own, rows = rates[better], np.where(np.isnan(sizes[better]), rows, sizes[better])
    # An estimate with no usable variance on either side counts as one row.
    rows = np.nan_to_num(rows, nan=1)
    return np.array([rows * own, rows])


@np.errstate(all="ignore")
def _wobble(counts: Array, skipped: int | None = None) -> Array:
    """How much the true rate varies between periods, as the correlation of two rows in one period.

    Each period gets the estimate from the periods up to itself. Only neighbours are compared, so a lasting
    change counts once, or not at all if it comes at `skipped`.
    """
    (failures, rows), (both_failures, both_rows) = counts, counts[:, 1:] + counts[:, :-1]
    weight = rows[1:] * rows[:-1] / both_rows
    variance = both_failures * (both_rows - both_failures) / (both_rows * np.maximum(both_rows - 1, 1))
    terms = np.array([weight * np.diff(failures / rows) ** 2 - variance, variance * (2 * weight - 1).clip(0)])
    used = np.arange(1, len(rows)) != skipped
    excess, possible = (terms * used).cumsum(1)
    return np.append(0, np.where(possible > 0, excess / possible, 0).clip(0))


def _discounted(counts: Array, wobble: Array) -> Array:
    """The counts of independent rows that would tell as much."""
    discounted: Array = counts / (1 + wobble.clip(max=1) * (counts[1] - 1).clip(0))
    return discounted


def _deviance(counts: Array, rate: Array | float) -> Array:
    """Twice the log likelihood ratio of the observed rate to `rate`. It is negative where that is lower."""
    from scipy.special import rel_entr

    failures, rows = counts
    rate = np.clip(rate, 1e-12, 1 - 1e-12)
    size = rel_entr(failures, rows * rate) + rel_entr((rows - failures).clip(0), rows * (1 - rate))
    signed: Array = 2 * size.clip(0) * np.sign(failures - rows * rate)
    return signed


def _at_odds(rate: float, ratio: float) -> float:
    return rate * ratio / (1 + rate * (ratio - 1))


def _from_each(counts: Array) -> Array:
    """The sums from each period to the last."""
    return counts[:, ::-1].cumsum(1)[:, ::-1]


def _crossings(counts: Array, allowed: Array | float, risks: Array, ratios: Array) -> Array:
    """The periods at which the evidence against the `allowed` rate reaches 1.

    The evidence is R = (R + w) L, for the period's likelihood ratio L and its part w of the risk. This takes
    it for all periods at once, in logarithms.
    """
    gains = counts[0] * np.log(ratios) - counts[1] * np.log1p(allowed * (ratios - 1))
    totals = gains.cumsum(1)
    evidence = totals + np.logaddexp.accumulate(np.log(risks) - (totals - gains), axis=1)
    return np.flatnonzero(np.logaddexp.reduce(evidence) >= np.log(len(ratios)))


def find_episodes(
    counts: Array, first: int, normal: Array | float, risks: Array, looks: int
) -> Iterator[Episode]:
    """Every stretch in which the rate was shown to be above normal.

    `normal` is the highest rate allowed, or else the counts of the `first` periods together, as a reference.
    Those periods also give the first estimate of the wobble, so no alarm comes before the last of them.
    `risks` has, at each period, the risk of a false alarm in `looks` periods that this series may take.
    """
    from scipy.special import betainccinv

    size = counts.shape[1]
    # A period is judged by the wobble that was known some time before, or else a fall would excuse itself.
    # Like any variance from few values, that is widened by Student's factor.
    known = np.maximum(np.arange(size) - first, first - 1)
    wobble = _wobble(counts)[known] * student_factor(known) ** 2
    if isinstance(normal, np.ndarray):
        shrunk = _discounted(counts, wobble)
        failures, rows = normal * shrunk[1, :first].sum() / counts[1, :first].sum()
        allowed = float(np.nan_to_num(betainccinv(failures + 1, rows - failures, risks[first - 1]), nan=1))
        # The reference may have been lucky, so a rate that is too near to bet against counts as normal.
        start, usual, back = first, failures / rows, _at_odds(allowed, _ODDS_RATIOS.min() ** 0.5)
    else:
        shrunk = _discounted(counts, wobble * _WITHOUT_MARGIN)
        start, usual, allowed, back = 0, normal, normal, normal
    while start < size:
        found = start + _crossings(shrunk[:, start:], allowed, risks[start:] / looks, _ODDS_RATIOS)
        if not len(found := found[found >= first - 1]):
            return
        raised = int(found[0])
        since = start + int(_deviance(_from_each(shrunk[:, start : raised + 1]), usual).argmax())
        episode = _until_recovery(shrunk, Episode(since, size, raised), back, risks / looks)
        yield episode
        start = (episode.recovered or size) + 1


def _until_recovery(counts: Array, episode: Episode, allowed: float, risks: Array) -> Episode:
    """The same detector, turned round, must show a fall in the rate, and to a rate that is allowed."""
    since, _, raised, _ = episode
    start, (failures, rows) = raised + 1, counts[:, since:-1].cumsum(1)[:, raised - since :]
    # After an outage almost any rate is a fall, so it must also be under twice the allowed odds.
    high = np.minimum(failures / rows, _at_odds(allowed, 2) or 1)
    for last in _crossings(counts[:, start:], high, risks[start:], 1 / _ODDS_RATIOS).tolist():
        tails = _from_each(counts[:, start : start + last + 1])
        best = int(_deviance(tails, high[last]).argmin())
        if tails[0, best] <= allowed * tails[1, best]:
            return Episode(since, start + best, raised, start + last)
    return episode


def _best_split(counts: Array) -> tuple[int, float]:
    """The first period after the best split into before and after, and the p-value that the rate rose there.

    It is a one-sided likelihood ratio test, with Bonferroni's correction for the number of splits. The
    wobble is estimated from the periods, so the tail is Student's.
    """
    from scipy.special import stdtr

    def deviances(counts: Array) -> Array:
        before, after = counts.cumsum(1)[:, :-1], _from_each(counts)[:, 1:]
        rate = counts[0].sum() / counts[1].sum()
        return _deviance(after, rate) - _deviance(before, rate)

    if (size := counts.shape[1]) < 2:
        return 0, 1.0
    split = int(deviances(counts).argmax()) + 1
    deviance = deviances(_discounted(counts, _wobble(counts, split)[-1]))[split - 1]
    return split, min(float(stdtr(max(size - 2, 1), -np.sqrt(max(deviance, 0)))) * (size - 1), 1.0)


def find_lasting_rise(
    failures: Array, successes: Array, rows: Array, risk: float, tests: int
) -> tuple[slice, float] | None:
    """The periods in which the rate was raised, and the p-value of that with a correction for all `tests`.

    `failures` and `successes` are each period's weights, which tell as much as that many independent `rows`.
    """
    total = failures + successes

    def rate(start: int, stop: int | None) -> float:
        return float(failures[start:stop].sum() / total[start:stop].sum())

    if len(rows) < 2 * _LASTING:
        return None
    since, p_value = _best_split(np.array([failures * rows / total, rows]))
    if p_value * tests > risk:
        return None
    # The same test, turned round, tells whether the latest periods are back near the first ones.
    length, p_back = _best_split(np.array([successes * rows / total, rows])[:, since:])
    until, before = since + length, rate(0, since)
    if p_back > risk or abs(rate(until, None) - before) > abs(rate(until, None) - rate(since, until)) / 2:
        until = len(rows)
    lasts = until - since >= _LASTING and rate(since, until) > before
    return (slice(since, until), p_value * tests) if lasts else None
