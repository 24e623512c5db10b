import threading
from concurrent.futures import ThreadPoolExecutor

from scoreline.core.arrays import cached_property


def test_two_objects_compute_a_property_side_by_side_and_each_once():
    both_inside = threading.Barrier(2, timeout=20)

    class Meeting:
        @cached_property
        def value(self):
            both_inside.wait()
            return object()

    meetings = [Meeting(), Meeting()]
    with ThreadPoolExecutor(2) as threads:
        found = list(threads.map(lambda meeting: meeting.value, meetings))
    assert [meeting.value for meeting in meetings] == found and found[0] is not found[1]
