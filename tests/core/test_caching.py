import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from scoreline.core.rows import Rows
from scoreline.core.tallies.tallier import BinaryTallier
from scoreline.core.tallies.tally import MetricOptions


def test_two_batches_are_tallied_side_by_side_and_each_once():
    both_inside = threading.Barrier(2, timeout=20)

    class Meeting(BinaryTallier):
        def tally(self, weights):
            both_inside.wait()
            return super().tally(weights)

    flags = np.ones(3, bool)
    talliers = [Meeting(Rows("binary", flags, flags), MetricOptions()) for _ in range(2)]
    with ThreadPoolExecutor(2) as threads:
        found = list(threads.map(lambda tallier: tallier.tallies, talliers))
    assert found[0].n == 3 and talliers[0].tallies is found[0]
