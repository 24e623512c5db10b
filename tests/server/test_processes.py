"""Starting, stopping, and losing a server process."""

import json
import os
import re
import signal
import socket

import httpx2
import psutil
import pytest

from tests.helpers import SCANS, problem_of
from tests.servers import (
    LARGE,
    PATIENCE,
    begin_upload,
    connect,
    has_ended,
    logged,
    response_on,
    samples_of,
    scoreline,
    serving,
    start_endless_work,
    wait_for,
)

pytestmark = pytest.mark.slow
BODY = json.dumps(SCANS).encode()


def server_processes(server, count):
    wait_for(lambda: server.log.read_text().count("startup complete") == count)
    return [int(pid) for pid in re.findall(r"Started server process \[(\d+)", server.log.read_text())]


def refuses_connections(server):
    try:
        connect(server).close()
    except ConnectionRefusedError:
        return True
    except ConnectionResetError:
        pass
    return False


@pytest.mark.parametrize("workers", [1, 2])
def test_after_sigterm_the_server_says_that_it_drains_and_still_serves(workers):
    with serving(workers=workers, drain_seconds=600) as server:
        server_processes(server, workers)
        server.process.terminate()
        wait_for(lambda: server.log.read_text().count("Draining") == workers)
        with httpx2.Client(base_url=server.url, timeout=None) as http:
            ready = http.get("/readyz")
            assert (ready.status_code, ready.json()["status"]) == (503, "draining")
            assert (http.get("/healthz").status_code, http.post("/v1/binary", json=SCANS).json()["n"]) == (
                200,
                165,
            )
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("workers", [1, 2])
def test_after_the_drain_the_port_closes_and_running_requests_finish(workers):
    with (
        serving(workers=workers, drain_seconds=1, shutdown_timeout=600) as server,
        begin_upload(server, len(BODY), BODY[:5]) as finishing,
    ):
        server.process.terminate()
        wait_for(lambda: refuses_connections(server))
        finishing.sendall(BODY[5:])
        assert response_on(finishing).json()["n"] == 165
        assert server.process.wait(PATIENCE) == 0


def test_requests_that_outlast_the_shutdown_get_a_503():
    with serving(shutdown_timeout=1) as server, begin_upload(server, len(BODY), BODY[:5]) as uploading:
        computing, worker = start_endless_work(server)
        # An init system sends the signal to every process.
        for process in (worker, server.process):
            process.terminate()
        for connection in (uploading, computing):
            assert "shutting down" in problem_of(response_on(connection), 503)["msg"]
        assert server.process.wait(PATIENCE) == 0
        wait_for(lambda: has_ended(worker))


@pytest.mark.parametrize(("workers", "draining"), [(1, False), (2, False), (1, True), (2, True)])
def test_ctrl_c_does_not_wait_for_requests(workers, draining):
    with (
        serving(workers=workers, shutdown_timeout=600) as server,
        begin_upload(server, len(BODY), BODY[:5]) as never,
    ):
        server_processes(server, workers)
        if draining:
            server.process.terminate()
            wait_for(lambda: "Waiting for connections" in server.log.read_text())
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 0
        assert b'"type":"overloaded"' in never.makefile("rb").read()
        assert "traceback" not in server.log.read_text().lower()


def test_a_paused_process_delays_neither_its_replacement_nor_the_shutdown():
    with serving(workers=2, shutdown_timeout=1) as server:
        first, second = map(psutil.Process, server_processes(server, 2))
        first.suspend()
        second.suspend()
        first.kill()
        server_processes(server, 3)
        server.process.terminate()
        server.process.wait(PATIENCE)
        assert not second.is_running()


def test_a_process_that_is_still_loading_does_not_keep_the_port_open():
    with serving(workers=2, shutdown_timeout=600) as server:
        first, _ = server_processes(server, 2)
        children = psutil.Process(server.process.pid).children
        before = set(children())
        psutil.Process(first).kill()
        (loading,) = wait_for(lambda: set(children()) - before)
        wait_for(lambda: "spawn_main" in " ".join(loading.cmdline()))
        loading.suspend()
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


def test_counts_outlive_the_processes_that_made_them():
    with serving(workers=2) as server:
        httpx2.post(f"{server.url}/v1/binary", json=SCANS, timeout=None)
        logged(server, route="/v1/binary")
        for pid in server_processes(server, 2):
            psutil.Process(pid).kill()
        server_processes(server, 4)
        labels = {"method": "POST", "route": "/v1/binary", "status": "200"}
        assert [each.value for each in samples_of(server) if each.labels == labels] == [1]


@pytest.mark.parametrize("workers", [1, 2])
def test_every_process_leaves_when_the_first_is_killed(workers):
    with serving(workers=workers, shutdown_timeout=600) as server:
        server_processes(server, workers)
        with start_endless_work(server)[0]:
            others = psutil.Process(server.process.pid).children(recursive=True)
            server.process.kill()
            wait_for(lambda: all(map(has_ended, others)))
        assert refuses_connections(server)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_port_in_use_stops_start_up(workers):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = scoreline("serve", "--port", taken.getsockname()[1], "--workers", workers, text=True)
    assert (result.returncode, "already in use" in json.loads(result.stderr)["message"]) == (3, True)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    "broken", ["scoreline.server.application.Admission", "scoreline.server.worker._start_process"]
)
def test_an_error_at_start_up_exits(workers, broken, tmp_path):
    module, _, name = broken.rpartition(".")
    (tmp_path / "sitecustomize.py").write_text(f"import {module}\n{module}.{name} = None")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = scoreline("serve", "--port", 0, "--workers", workers, env=environment, text=True)
    assert (result.returncode, "could not start: 'NoneType'" in result.stderr) == (3, True)


def test_pictures_need_no_writable_home_folder(tmp_path, monkeypatch):
    # Not even root can make a folder inside a file.
    (tmp_path / "file").touch()
    for name in ("MPLCONFIGDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "file/home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with serving() as server:
        for name, start in (("png", b"\x89PNG"), ("html", b"<!doctype html")):
            response = httpx2.post(f"{server.url}/v1/binary?format={name}", json=SCANS, timeout=None)
            assert response.content[: len(start)].lower() == start.lower()
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_start_up_says_when_there_is_no_folder_for_pictures_at_all(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(f"import tempfile\ntempfile.tempdir = {os.devnull!r}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("MPLCONFIGDIR", f"{os.devnull}/matplotlib")
    with serving() as server:
        assert "Set MPLCONFIGDIR" in logged(server, level="error")["message"]
        assert httpx2.post(f"{server.url}/v1/binary", content=LARGE, timeout=None).status_code == 200
