import numpy as np
import pytest

from scoreline.core.precision import shortest_threshold


@pytest.mark.parametrize(
    ("threshold", "scores", "expected"),
    [
        # Rounding to the nearest, 0.205, would lose the row that scores 0.20496.
        (0.20496, [0.2031, 0.20496, 0.3], 0.204),
        (0.2218837701680634, [0.19, 0.2218837701680634], 0.2),
        # 0.2 itself would flag the lower row.
        (0.2218837701680634, [0.2, 0.2218837701680634], 0.22),
        (0.4999, [0.1, 0.9], 0.5),
        (-1234.5, [-2000.5, -1234.5], -2000),
        (np.nextafter(0.3, 1), [0.3, 0.31], 0.31),
        (np.nextafter(0.3, 1), [0.3, np.nextafter(0.3, 1)], np.nextafter(0.3, 1)),
        (1.75e308, [1.74e308], 1.75e308),
        (0, [-1, 1], 0),
    ],
)
def test_by_hand(threshold, scores, expected):
    assert shortest_threshold(threshold, np.array(scores)) == expected


@pytest.mark.parametrize("seed", range(20))
def test_no_shorter_number_flags_the_same_rows(seed):
    scores = np.random.default_rng(seed).uniform(0.1, 1, 40)
    same = [
        digits
        for digits in range(1, 5)
        for step in range(10**digits)
        if np.array_equal(scores >= step / 10**digits, scores >= scores[0])
    ]
    cut = shortest_threshold(scores[0], scores)
    assert np.array_equal(scores >= cut, scores >= scores[0])
    assert len(repr(cut)) - len("0.") == min(same)
