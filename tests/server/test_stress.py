"""A slice of the search that `scripts/stress` makes."""

from dataclasses import replace

import pytest

from tests.servers import PATIENCE
from tools.stress.search import search
from tools.stress.shapes import draw


@pytest.mark.slow
def test_small_shapes_of_every_kind_get_an_answer():
    shapes = [replace(draw(seed, 3000), bootstrap=0, format="json", summaries=2) for seed in range(12)]
    # Beside other tests, times say little: this looks for crashes.
    findings = search(shapes, 10**9, seconds=PATIENCE, callers=1, slack=PATIENCE, log=print)
    assert (findings.faults, findings.statuses[200] > 5) == ([], True)
