"""Stopping, and losing a worker."""

import json
import re
import signal
import time

import psutil
import pytest

from tests.helpers import SCANS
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


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_does_not_wait_for_requests(workers):
    with (
        serving(workers=workers, shutdown_timeout=600, stall_timeout=600) as server,
        begin_upload(server, len(BODY), BODY[:5]) as never,
    ):
        workers_of(server, workers)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(20) == 0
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
