import pytest

from scoreline.core.progress import Watcher, tracked, watching
from scoreline.data.columns import READERS
from scoreline.schemas.raw import Pieces
from scoreline.settings import Limits


class Impatient(Watcher):
    calls = 0

    def checkpoint(self):
        self.calls += 1
        if self.calls > 2:
            raise TimeoutError


def test_a_watcher_can_stop_a_loop_and_only_within_its_block():
    done = []
    with watching(Impatient()), pytest.raises(TimeoutError):
        done.extend(tracked(range(9), "steps"))
    assert done == [0, 1]
    assert list(tracked(range(9), "steps")) == list(range(9))


@pytest.mark.parametrize(("kind", "row"), [("label_sets", ["a"]), ("labels", "a"), ("numbers", 0.5)])
def test_reading_a_column_can_stop_between_its_pieces(kind, row):
    with watching(Impatient()), pytest.raises(TimeoutError):
        READERS[kind](Pieces([[row]] * 9), Limits())
