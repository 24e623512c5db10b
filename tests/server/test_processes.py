"""Stopping, and losing a worker."""

import json
import re
import signal
import time
from pathlib import Path

import psutil
import pytest

from tests.helpers import SCANS, need
from tests.servers import begin_upload, connect, serving, wait_for

BODY = json.dumps(SCANS).encode()


def workers_of(server, count):
    wait_for(lambda: server.log.read_text().count("startup complete") == count, 40)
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
def test_sigterm_refuses_new_connections_lets_requests_finish_and_then_stops_waiting(workers):
    with (
        serving(workers=workers, shutdown_timeout=4, stall_timeout=600) as server,
        begin_upload(server, len(BODY), BODY[:5]) as finishing,
        begin_upload(server, len(BODY), BODY[:5]) as never,
    ):
        workers_of(server, workers)
        server.process.terminate()
        wait_for(lambda: refuses_connections(server))
        finishing.sendall(BODY[5:])
        assert b'"n":165' in finishing.makefile("rb").read()
        server.process.wait(20)
        assert b'"type":"overloaded"' in never.makefile("rb").read()


@pytest.mark.parametrize(("workers", "draining"), [(1, False), (2, False), (1, True), (2, True)])
def test_ctrl_c_does_not_wait_for_requests(workers, draining):
    with (
        serving(workers=workers, shutdown_timeout=600, stall_timeout=600) as server,
        begin_upload(server, len(BODY), BODY[:5]) as never,
    ):
        workers_of(server, workers)
        if draining:
            server.process.terminate()
            wait_for(lambda: "Waiting for connections" in server.log.read_text())
        server.process.send_signal(signal.SIGINT)
        # uvicorn ends a lone process by the SIGTERM that it caught.
        assert server.process.wait(20) == (-signal.SIGTERM if draining and workers == 1 else 0)
        assert b'"type":"overloaded"' in never.makefile("rb").read()
        assert "traceback" not in server.log.read_text().lower()


def test_a_paused_worker_delays_neither_its_replacement_nor_the_shutdown():
    with serving(workers=2, shutdown_timeout=1) as server:
        first, second = map(psutil.Process, workers_of(server, 2))
        first.suspend()
        second.suspend()
        # Long enough for a health check to be pending.
        time.sleep(1.5)
        first.kill()
        workers_of(server, 3)
        server.process.terminate()
        server.process.wait(20)
        assert not second.is_running()


def catches_sigterm(process):
    caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return int(caught, 16) >> (signal.SIGTERM - 1) & 1


def test_a_worker_that_is_still_loading_does_not_keep_the_port_open_in_a_drain():
    need(psutil.LINUX, "signal handlers are read from /proc")
    with serving(workers=2) as server:
        first, _ = workers_of(server, 2)
        children = psutil.Process(server.process.pid).children
        before = set(children())
        psutil.Process(first).kill()
        (loading,) = wait_for(lambda: set(children()) - before)
        wait_for(lambda: catches_sigterm(loading))
        loading.suspend()
        server.process.terminate()
        wait_for(lambda: f"Terminated child process [{loading.pid}]" in server.log.read_text())
        loading.resume()
        server.process.wait(20)
        assert f"Started server process [{loading.pid}]" not in server.log.read_text()
