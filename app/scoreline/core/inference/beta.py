"""The arithmetic of the padded interval: add the worst row or the best, then take a Beta quantile."""

import math

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.significance import z_for

# Paulson's form turns back for a second shape below about 1/9. The padding keeps that near 1 or above.
_MAX_SECOND = 0.5
# The minimum of the Gamma function between 1 and 2.
_LEAST_GAMMA = 0.8856
# Chosen by simulation: where a batch expects two or three extreme rows, that tail's risk is still about 5%.
_COVERED_ERRORS = 0.6


def added_row(extreme: Array | float, seen: Array | float, variance: Array | float) -> Array:
    """How far the row that pads an end moves the estimate.

    The most extreme row possible can dwarf those that the batch holds, which move it by `seen`. The normal
    margin has room for such a row already, so only what it adds to a part of the standard error counts.
    """
    shift: Array = np.minimum(extreme, np.maximum(seen, extreme - _COVERED_ERRORS * np.sqrt(variance)))
    return shift


def odds_factor(first: Array, second: Array, level: float) -> Array:
    """The odds of the lower end of a central interval of Beta(a, b), over the odds of its mean.

    The arguments are 1 / (9 a) and 1 / (9 b). This is Paulson's (1942) form: the cube root of a Gamma
    variable is nearly normal. Exact quantiles would cost every process half a second to import SciPy.
    """
    second, z_squared = np.minimum(second, _MAX_SECOND), z_for(level) ** 2
    centre, other = np.maximum(1 - first, 0), 1 - second
    room = np.maximum(centre * centre - z_squared * first, 0)
    root = room / (centre * other + np.sqrt(z_squared * (room * second + other * other * first)))
    # For a small `a` that falls to 0 too soon. The first term of the tail's series is a bound from below.
    inverse = 9 * first
    series = np.exp(inverse * math.log(_LEAST_GAMMA * (1 - level) / 2)) * inverse
    factor: Array = np.maximum(root * root * root, series * np.minimum(first / second, 1))
    return factor


def padded_ends(
    room: Array,
    variance: Array,
    shift: Array,
    level: float,
    rows: Array | float = 1.0,
    effect: Array | None = None,
    seen: Array | None = None,
) -> tuple[Array, Array]:
    """The ends for an estimate between 0 and 1. `room`, `shift` and `rows` have the two on their first axis.

    `room` is the estimate's distance from that bound, and `shift` how far the added row moves it there, as
    `rows` ordinary ones would. With e = shift / room, the variance becomes
    (1 - e)^2 variance + (1 - e) shift^2 / rows. A design `effect` divides the number of rows.
    """
    shift = np.minimum(shift, room)
    if effect is not None:
        variance, shift = variance * effect, np.fmin(shift * effect / (1 + (effect - 1) * shift / room), room)
    if seen is not None:
        shift = added_row(shift, seen if effect is None else seen * effect, variance)
    near, far = room - shift, room[::-1] + shift
    kept = near / room
    scale = kept * (kept * variance + shift * shift / rows) / (9 * near * far)
    near = near * odds_factor(scale / near, scale / far, level)
    # 0 / 0 comes of an estimate that is on its bound or is moved there, or that no row can move.
    near = np.where(near >= 0, near, room * (shift == 0))
    total = near + far
    return near[0] / total[0], far[1] / total[1]


@np.errstate(all="ignore")
def share_interval(share: Array, size: Array, level: float) -> tuple[Array, Array]:
    """The padded interval of a share of `size` independent rows, which is Clopper and Pearson's."""
    room = np.array([share, 1 - share])
    return padded_ends(room, room[0] * room[1] / size, room / (size + 1), level)


def exact_share_interval(hits: float, misses: float, level: float) -> list[float]:
    """The same from exact quantiles, for where a single row decides the answer."""
    from scipy.special import betaincinv

    tail = (1 - level) / 2
    low = float(betaincinv(hits, misses + 1, tail)) if hits else 0.0
    return [low, 1 - float(betaincinv(misses, hits + 1, tail)) if misses else 1.0]


def half_width(variance: float, shift: float, rows: float, z: float) -> float:
    """How far one end of a difference lies from it.

    A difference has no near bound, so the rows seen add a normal error. The added row's weight is Gamma
    distributed, and the two margins join by their squares, as in Zou and Donner's (2008) MOVER.
    """
    inverse = 1 / (9 * rows)
    tail = (1 - inverse + z * math.sqrt(inverse)) ** 3 - 1
    return shift + math.hypot(z * math.sqrt(variance), max(tail, 0) * shift)
