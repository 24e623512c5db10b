"""Large requests run in a worker, which is killed when it takes too long or too much, and then replaced."""

import asyncio
import gc
import gzip
import json
import shutil
import signal
import sys
import tracemalloc

import httpx2
import numpy as np
import psutil
import pytest

from scoreline.errors import InputError
from scoreline.operations.operation import Operation
from scoreline.server.admission import container_limits, memory_for_requests
from scoreline.server.responses import UnexpectedError
from scoreline.server.routes import Job
from scoreline.server.worker import Worker, WorkerDiedError
from scoreline.settings import MIB, Settings
from tests.helpers import SCANS, InProcessWorker, assert_close, new_client, problem_of, random_request, send
from tests.servers import (
    LARGE,
    gauges,
    has_ended,
    logged,
    post_raw,
    response_on,
    serving,
    start_endless_work,
    wait_for,
    workers_of,
)

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a worker's memory")


def serves_large_requests(server):
    return httpx2.post(f"{server.url}/v1/binary", content=LARGE, timeout=None).json()["n"] == 100_000


async def in_a_worker(memory, job, body):
    worker = Worker(Settings(), memory)
    try:
        await worker.start()
        return await worker.run(job, body)
    finally:
        worker.kill()


@pytest.fixture(scope="module")
def single():
    """One worker, so a request is served only if the one before has let go of it."""
    with serving(max_concurrent=1, queue_timeout=600) as server:
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("query", ["", "?format=markdown"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_a_worker_gives_the_same_answers_and_errors(single, task, query):
    request = random_request(task, 0, rows=20_000) | {"max_points": 20_000}
    for body in (request, request | {"y_true": request["y_true"][1:]}):
        found = httpx2.post(f"{single.url}/v1/{task}{query}", json=body, timeout=None)
        expected = send(f"/v1/{task}{query}", body)
        assert found.status_code == expected.status_code == (200 if body is request else 422)
        assert found.headers["content-type"] == expected.headers["content-type"]
        assert_close(*((each.text if query else each.json()) for each in (found, expected)))


@pytest.mark.slow
def test_the_worker_is_killed_when_its_client_leaves(single):
    connection, worker = start_endless_work(single)
    connection.close()
    wait_for(lambda: has_ended(worker))
    assert serves_large_requests(single)
    assert logged(single, status=499)["error_type"] == "disconnected"


@pytest.mark.slow
def test_a_client_that_leaves_gives_up_its_place_in_the_queue(single):
    with start_endless_work(single)[0]:
        with post_raw(single, LARGE):
            wait_for(lambda: gauges(single)["queued_requests"] == 1)
            found = gauges(single)
            assert (found["running_requests"], found["held_bytes"] > len(LARGE)) == (1, True)
        wait_for(lambda: gauges(single)["queued_requests"] == 0)
    wait_for(lambda: gauges(single)["running_requests"] == gauges(single)["held_bytes"] == 0)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGBUS])
def test_a_worker_that_dies_costs_one_request(single, number):
    connection, worker = start_endless_work(single)
    with connection:
        worker.send_signal(number)
        problem = problem_of(response_on(connection), 500)
    assert (problem["type"], number.name in problem["msg"]) == ("worker_died", True)
    assert serves_large_requests(single)


@pytest.mark.slow
@linux_only
def test_only_the_server_holds_the_port_and_the_connections(single):
    with start_endless_work(single)[0]:
        helpers = psutil.Process(single.process.pid).children(recursive=True)
        assert [each.net_connections("tcp") for each in helpers] == [[]] * len(helpers)


@pytest.mark.slow
def test_an_idle_worker_that_dies_costs_no_request(single):
    assert serves_large_requests(single)
    (worker,) = workers_of(single)
    worker.kill()
    worker.wait(600)
    assert serves_large_requests(single)


@pytest.mark.slow
def test_workers_start_after_the_loss_of_the_temporary_folder_or_the_fork_server(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with serving(max_concurrent=1) as server:
        connection, worker = start_endless_work(server)
        for helper in set(worker.parents()) & set(psutil.Process(server.process.pid).children(True)):
            helper.kill()
        connection.close()
        wait_for(lambda: has_ended(worker))
        connection, worker = start_endless_work(server)
        shutil.rmtree(tmp_path)
        connection.close()
        wait_for(lambda: has_ended(worker))
        assert serves_large_requests(server)


@pytest.mark.slow
def test_the_worker_is_killed_at_the_deadline():
    with serving(max_seconds=0.2, max_concurrent=1) as server:
        (worker,) = wait_for(lambda: workers_of(server))
        with post_raw(server) as connection:
            assert "SCORELINE_MAX_SECONDS" in problem_of(response_on(connection))["msg"]
        wait_for(lambda: has_ended(worker))


@pytest.mark.slow
@linux_only
def test_a_request_gets_all_the_memory_if_its_part_is_too_little_and_is_refused_if_that_is_too():
    # Each of the four workers has 128 MiB, and a request that runs alone has all 512.
    with serving(max_memory_bytes="512MiB", max_concurrent=4, queue_timeout=600) as server:

        def padded(size):
            body = gzip.compress(json.dumps(SCANS).encode()) + gzip.compress(b" " * MIB) * size
            headers = {"Content-Encoding": "gzip"}
            return httpx2.post(f"{server.url}/v1/binary", content=body, headers=headers, timeout=None)

        assert padded(140).json()["n"] == 165
        assert "the 512 MiB of memory that SCORELINE_MAX_MEMORY_BYTES" in problem_of(padded(500))["msg"]
        assert serves_large_requests(server)


@pytest.mark.slow
@linux_only
def test_a_body_that_does_not_fit_in_its_worker_is_a_lack_of_memory():
    with pytest.raises(MemoryError):
        asyncio.run(in_a_worker(16 * MIB, Job("score_binary", [], "", False), [bytes(MIB)] * 64))


@pytest.mark.slow
def test_a_bug_in_a_worker_comes_back_with_its_frames_and_without_its_text():
    with pytest.raises(UnexpectedError) as caught:
        asyncio.run(in_a_worker(512 * MIB, Job("private", [], "", False), []))
    assert (caught.value.name, caught.value.frames[-1].endswith("in answer")) == ("KeyError", True)
    assert "private" not in repr(caught.value)


def test_a_lack_of_memory_is_not_reported_as_bad_input(monkeypatch):
    def misled(*arguments):
        try:
            np.ones(2**50)
        except Exception:
            raise InputError((), "The file is damaged.") from None

    monkeypatch.setattr(Operation, "answer", misled)
    assert "SCORELINE_MAX_MEMORY_BYTES" in problem_of(send("/v1/binary", LARGE))["msg"]


@pytest.mark.parametrize(("crashes", "status"), [(1, 200), (2, 500)])
def test_a_crash_may_be_a_lack_of_memory_so_the_request_is_tried_once_more_alone(crashes, status):
    started = []

    class Crashing(InProcessWorker):
        def __init__(self, limits, memory, alone):
            super().__init__(limits, memory, alone)
            started.append(alone)

        def compute(self, *arguments):
            if len(started) <= crashes:
                raise WorkerDiedError("SIGSEGV")
            return super().compute(*arguments)

    response = new_client(Settings(), Crashing).post("/v1/binary", content=LARGE)
    assert (response.status_code, started) == (status, [False, True])
    assert ("SIGSEGV" in response.text) == (status == 500)


def test_while_a_request_runs_alone_only_small_bodies_are_taken():
    class Needy(InProcessWorker):
        def __init__(self, limits, memory, alone):
            super().__init__(limits, memory, alone)
            self.alone = alone

        def compute(self, *arguments):
            if not self.alone:
                raise MemoryError
            beside.extend(
                http.post("/v1/binary", content=body).status_code for body in (LARGE, json.dumps(SCANS))
            )
            return super().compute(*arguments)

    with new_client(Settings(), Needy) as http:
        for _ in range(2):
            beside = []
            assert (http.post("/v1/binary", content=LARGE).status_code, beside) == (200, [503, 200])


def test_a_body_that_could_never_be_held_is_refused():
    problem = problem_of(send("/v1/binary", b" " * 2 * MIB, max_memory_bytes=4 * MIB), 413)
    assert "SCORELINE_MAX_MEMORY_BYTES" in problem["msg"]


def test_the_memory_follows_the_container(tmp_path, monkeypatch):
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
    assert memory_for_requests(Settings(max_memory_bytes=1000, workers=4)) == 250
    monkeypatch.setattr("scoreline.server.admission.container_limits", lambda root: [1000 * MIB])
    assert memory_for_requests(Settings(workers=2)) == (450 - 160) * MIB


ROWS = {"y_true": [0, 1] * 10, "y_pred": [0, 1, 1, 1] * 5}
MODEL = {"y_pred": ROWS["y_pred"]}


@pytest.mark.parametrize(
    ("path", "body", "small"),
    [
        ("binary", ROWS, True),
        ("binary", ROWS | {"y_pred": [1]}, True),
        ("binary", {"y_true": [0, 1] * 5000, "y_score": [0.123456789, 0.7] * 5000}, True),
        ("binary", ROWS | {"groups": {"g": [*range(5)] * 4}}, True),
        ("binary/compare", {"y_true": ROWS["y_true"], "models": [MODEL] * 2}, True),
        ("binary?tp=1&fp=2&tn=3&fn=4", None, True),
        ("binary?tp=1&fp=2&tn=3&fn=4&bootstrap=100", None, False),
        ("binary", LARGE, False),
        ("binary", ROWS | {"bootstrap": 100}, False),
        ("binary", ROWS | {"groups": {"g": [*range(10)] * 2}}, False),
        ("binary", ROWS | {"cluster_id": [*range(10)] * 2}, False),
        ("multiclass", ROWS | {"groups": {"g": [*range(5)] * 4}}, False),
        ("binary?format=markdown", ROWS, False),
        ("binary/compare", {"y_true": ROWS["y_true"], "models": [MODEL] * 4}, False),
        ("binary/diagnose", ROWS | {"groups": {"g": [0, 1] * 10}}, False),
        ("binary/file", b"y_true,y_pred\n1,1\n0,1\n", False),
        ("multiclass", {"y_true": [*range(40)] * 2, "y_pred": [*range(40)] * 2}, False),
    ],
    ids=lambda value: value if isinstance(value, str | bool) else "",
)
def test_plain_sizes_decide_which_requests_stay_on_the_event_loop(path, body, small):
    jobs = []

    class Noting(InProcessWorker):
        def compute(self, job, *arguments):
            jobs.append(job)
            return super().compute(job, *arguments)

    content = json.dumps(body) if isinstance(body, dict) else body
    response = new_client(Settings(), Noting).request(
        "POST" if body else "GET", f"/v1/{path}", content=content
    )
    assert response.status_code == 200 or problem_of(response)["type"] == "length_mismatch"
    assert len(jobs) == (not small)


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"max_seconds": 0.001}])
def test_refused_requests_leave_nothing_of_their_bodies_behind(settings):
    body = b'{"y_true": [0, 1.5], "y_score": [0.1, 0.9]}'.ljust(30 * MIB)
    with serving(**settings) as server:
        for _ in range(20):
            assert httpx2.post(f"{server.url}/v1/binary", content=body, timeout=None).status_code == 422
        for process in (psutil.Process(server.process.pid), *workers_of(server)):
            assert process.memory_info().rss < 300 * MIB
