import pytest

from scoreline.core.progress import Watcher, tracked, watching
from scoreline.readers.tables.table import find_column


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


def test_a_search_for_many_columns_can_be_stopped():
    names, found = list("abcd"), []
    with watching(Impatient()), pytest.raises(TimeoutError):
        found.extend(find_column(names, name, ()) for name in names)
    assert found == [0, 1]
