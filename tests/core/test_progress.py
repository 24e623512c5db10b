from scoreline.core.progress import tracked, watching


def test_a_watcher_sees_the_loops_within_its_block_and_no_others():
    seen = []

    class Noting:
        def track(self, steps, unit, total):
            seen.append((unit, total))
            yield from steps

    with watching(Noting()):
        assert list(tracked(range(3), "slices", 3)) == [0, 1, 2]
    assert list(tracked(range(2), "checks")) == [0, 1]
    assert seen == [("slices", 3)]
