"""Work ends when nobody waits for it, and memory is granted before it is taken."""

import gc
import gzip
import io
import json
import subprocess
import sys
import threading
import time
import tracemalloc
from dataclasses import replace
from functools import partial

import httpx2
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet
import pytest

from scoreline.core.inference import textbook
from scoreline.core.progress import Watcher, checkpoint, reserve, watching
from scoreline.errors import InputError
from scoreline.readers.tables.parquet import ParquetTable
from scoreline.readers.tables.table import Hints
from scoreline.server.capacity import container_limits, worker_capacity
from scoreline.server.memory import Memory, Share
from scoreline.server.watchers import Job
from scoreline.settings import MIB, Settings
from tests.helpers import problem_of, refused, send
from tests.servers import connect, serving, wait_for
from tools.bench.harness import resident_bytes
from tools.stress.search import CAPS, search
from tools.stress.shapes import draw


def long_work():
    """A minute or more."""
    scores = np.random.default_rng(0).random(30_000).round(6).tolist()
    return json.dumps({"y_true": [0, 1] * 15_000, "y_score": scores, "bootstrap": 100_000}).encode()


def post_raw(server, body):
    return connect(server, b"POST /v1/binary HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))


def start_long_work(server):
    process = psutil.Process(server.process.pid)
    before = process.cpu_times().user
    connection = post_raw(server, long_work())
    wait_for(lambda: process.cpu_times().user > before + 0.5)
    return connection


def test_work_stops_when_its_client_leaves_and_when_the_server_does():
    with serving(max_concurrent=1, shutdown_timeout=1) as server:
        start_long_work(server).close()
        rows = {"y_true": [0, 1] * 50_000, "y_pred": [1] * 100_000}
        assert httpx2.post(f"{server.url}/v1/binary", json=rows, timeout=30).status_code == 200
        with start_long_work(server) as connection:
            server.process.terminate()
            assert b" 503 " in connection.recv(100)
            server.process.wait(10)


def test_work_stops_at_its_deadline():
    assert "SCORELINE_MAX_SECONDS" in refused("/v1/binary", long_work(), max_seconds=0.2)["msg"]


def test_what_could_never_fit_is_refused():
    zeros = {"y_true": [0] * 2000, "y_score": [[0] * 1000] * 2000, "sample_weight": [1] * 2000}
    file = gzip.compress(json.dumps(zeros).encode())
    assert "MAX_MEMORY_BYTES" in refused("/v1/multiclass/file", file, max_memory_bytes=32 * MIB)["msg"]
    assert (
        "MAX_MEMORY_BYTES" in problem_of(send("/v1/binary", b" " * 2 * MIB, max_memory_bytes=MIB), 413)["msg"]
    )


@pytest.mark.parametrize(
    "settings", [{"max_memory_bytes": 6 * MIB}, {"max_seconds": 1e-6}, {"max_rows": 9}, {"max_work": 9}]
)
def test_a_refused_request_leaves_nothing_of_its_body_behind(settings):
    body = b'{"y_true": [%b0], "y_score": [%b0]}' % (b"1," * 10**5, b"0.5," * 10**5) + b" " * 4 * MIB
    refused("/v1/binary", body, **settings)
    gc.disable()
    tracemalloc.start()
    try:
        refused("/v1/binary", body, **settings)
        # The thread that did the work lets go of it just after the answer. A cycle would stay.
        wait_for(lambda: tracemalloc.get_traced_memory()[0] < MIB, 10)
    finally:
        tracemalloc.stop()
        gc.enable()


def test_the_resamples_of_every_class_are_granted_before_they_are_drawn():
    body = {"y_true": list(range(200)), "y_pred": [0] * 200, "bootstrap": 5000}
    assert "MAX_MEMORY_BYTES" in refused("/v1/multiclass", body, max_memory_bytes=64 * MIB)["msg"]
    assert send("/v1/multiclass", body | {"bootstrap": 100}, max_memory_bytes=64 * MIB).status_code == 200


def test_percentiles_are_taken_in_pieces_between_which_the_work_can_stop(monkeypatch):
    draws, stops = np.random.default_rng(0).random((50, 3, 5)), []
    draws[::4, 1:, ::2] = np.nan
    monkeypatch.setattr(textbook, "_DRAWS_AT_ONCE", 200)
    monkeypatch.setattr(textbook, "checkpoint", lambda: stops.append(1))
    ends = textbook.percentiles(draws, 0.5)
    np.testing.assert_allclose([ends.low, ends.high], np.nanquantile(draws, [0.25, 0.75], axis=0))
    assert len(stops) == 4


def test_a_merge_too_large_is_refused_before_it_is_read():
    # Reading would end at the fault.
    body = b'{"summaries": [' + b'{"n": 1},' * 50_000 + b"fault]}"
    problem = refused("/v1/binary/merge", body, max_json_values=40_000)
    assert ("at least 50001" in problem["msg"], "steps" in problem["msg"]) == (True, True)


def test_an_unread_answer_holds_its_memory_until_its_client_is_dropped():
    scores = np.random.default_rng(0).random(100_000).round(7).tolist()
    body = json.dumps({"y_true": [0, 1] * 50_000, "y_score": scores, "max_points": 100_000}).encode()
    with serving(stall_timeout=1) as server, post_raw(server, body) as connection:
        head = connection.recv(200)
        length = int(head.split(b"content-length: ")[1].split()[0])
        wait_for(lambda: '"route":"/v1/binary"' in server.log.read_text())
        received = 0
        with pytest.raises((ConnectionResetError, EOFError)):
            while data := connection.recv(MIB):
                received += len(data)
            raise EOFError
        assert received < length - 200


def test_work_that_does_not_fit_now_waits_for_its_turn():
    memory, settings, started, events = Memory(100), Settings(), threading.Event(), []

    def run(name, work):
        share = Share(memory)
        Job(settings, share).run(work)
        events.append(name)
        share.resize(0)

    def first():
        reserve(60)
        started.set()
        time.sleep(0.1)
        reserve(30)

    def second():
        reserve(35)
        time.sleep(0.2)
        reserve(35)

    older = threading.Thread(target=run, args=("first", first))
    older.start()
    started.wait()
    run("second", second)
    older.join()
    assert events == ["first", "second"]
    assert memory.take(100)


def test_memory_that_nobody_asked_for_stops_the_work():
    memory, hoard = Memory(32 * MIB, ceiling=psutil.Process().memory_info().rss + 64 * MIB), []

    def grow():
        for _ in range(40):
            hoard.append(np.ones(MIB))
            time.sleep(0.01)
            checkpoint()

    with pytest.raises(InputError, match="MAX_MEMORY_BYTES"):
        Job(Settings(), Share(memory)).run(grow)
    assert len(hoard) < 40


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits what a process maps")
def test_one_step_cannot_take_a_worker_past_its_container():
    cap = 600 * MIB
    program = f"{CAPS['container'].format(cap=cap)}; from scoreline.__main__ import main; main()"
    # Unpacked in pieces, it stays under the ceiling. Joining them doubles it, and this budget lets that pass.
    body, headers = gzip.compress(b" " * MIB) * 350, {"Content-Encoding": "gzip"}
    with serving(command=[sys.executable, "-c", program], max_memory_bytes=10 * cap) as server:
        post = partial(httpx2.post, f"{server.url}/v1/binary", timeout=60)
        assert (
            "more memory than the server has" in problem_of(post(content=body, headers=headers), 422)["msg"]
        )
        assert resident_bytes(server.process.pid, "VmHWM") < cap
        assert post(json={"y_true": [0, 1] * 10**5, "y_score": [0.2, 0.7] * 10**5}).status_code == 200


GAPS = """
import numpy as np
from scoreline.runtime import keep_freed_memory
from scoreline.server.capacity import DataLimit
from scoreline.server.memory import Memory
from scoreline.settings import MIB, Settings

keep_freed_memory()
memory = Memory(500 * MIB)
memory.enforce(DataLimit(Settings()))
memory.take(400 * MIB)
pieces = [np.ones(size, np.uint8) for _ in range(40) for size in (10 * MIB, MIB)]
del pieces[::2]
memory.adjust(-400 * MIB)
# As an upload asks for it.
for _ in range(300):
    memory.take(MIB)
print(np.ones(300 * MIB, np.uint8).size // MIB)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits what a process maps")
def test_gaps_that_one_request_left_in_the_heap_do_not_count_against_the_next():
    program = CAPS["container"].format(cap=600 * MIB) + GAPS
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "300\n", done.stderr


class Grants(Watcher):
    held = most = 0

    def reserve(self, size):
        self.held += size
        self.most = max(self.most, self.held)


def test_the_pages_of_a_parquet_file_are_granted_before_they_are_unpacked():
    file, names = io.BytesIO(), [f"c{number}" for number in range(40)]
    table = pa.table(dict.fromkeys(names, np.zeros(100_000)))
    pyarrow.parquet.write_table(table, file, use_dictionary=False, max_rows_per_page=100_000)
    before = pa.total_allocated_bytes()
    with watching(grants := Grants()):
        blocks = ParquetTable(file, Hints(names), Settings()).blocks(list(range(40)))
        block = next(blocks)
    beside_the_block = (
        pa.total_allocated_bytes() - before - sum(cells.nbytes for cells in block.cells.values())
    )
    assert table.nbytes / 2 < beside_the_block < 1.1 * grants.most


@pytest.mark.parametrize(("distinct", "status"), [(1, 200), (20_000, 422)])
def test_the_distinct_texts_of_a_file_are_granted(distinct, status):
    answers = "".join(f"a,{number % distinct:0900}x\n" for number in range(20_000))
    path = "/v1/multiclass/file?labels=a&labels=b&unknown_predictions=wrong"
    response = send(path, f"y_true,y_pred\n{answers}".encode(), max_memory_bytes=32 * MIB)
    assert (response.status_code, "MAX_MEMORY_BYTES" in response.text) == (status, status == 422)


@pytest.mark.parametrize(
    ("working", "queued", "kind"),
    [(0, 1000, "limit_exceeded"), (1, 0, "overloaded"), (0, 90 * MIB, "overloaded")],
)
def test_memory_that_the_system_refuses_is_worth_a_retry_only_beside_other_requests(working, queued, kind):
    memory = Memory(100 * MIB)
    memory.working += [Share(memory)] * working
    Share(memory).take(queued)
    with pytest.raises(InputError, match="MAX_MEMORY_BYTES") as caught:
        Job(Settings(), Share(memory)).run(lambda: np.ones(2**50))
    assert caught.value.kind == kind


def test_a_slice_of_the_search_over_shapes():
    shapes = [replace(draw(seed, 3000), bootstrap=0, format="json", summaries=2) for seed in range(12)]
    # Beside other tests, times say little: this looks for crashes.
    outcome = search(shapes, 10**9, "ulimit", seconds=2, callers=1, slack=60, log=print)
    assert (outcome.faults, outcome.statuses[200] > 5) == ([], True)


def test_the_budget_follows_the_container(tmp_path):
    files = {
        "proc/self/cgroup": "0::/pod/app\n4:memory:/old\n3:cpu:/\n",
        "sys/fs/cgroup/pod/app/memory.max": "max\n",
        "sys/fs/cgroup/pod/memory.max": "1000\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "2000\n",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert list(container_limits(tmp_path)) == [1000, 2000]
    assert worker_capacity(Settings(max_memory_bytes=1000, workers=4)) == 250


@pytest.mark.parametrize("label", [b"1", b"1.5"])
def test_small_requests_do_not_pile_up_until_the_next_collection(label):
    body = b'{"y_true": [0, %b], "y_score": [0.1, 0.9]}' % label + b" " * 250_000
    send("/v1/binary", body)
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(200):
            send("/v1/binary", body)
        assert tracemalloc.get_traced_memory()[1] < (8 if label == b"1" else 24) * MIB
    finally:
        tracemalloc.stop()
        gc.enable()
