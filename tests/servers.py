"""Real processes on loopback."""

import http.client
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx2
import psutil
from prometheus_client.parser import text_string_to_metric_families

COMMAND = [sys.executable, "-m", "scoreline"]
# An environment that finds the commands installed beside this Python.
TOOLS = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
# Only a test that has failed waits this long, so it can be generous to a busy machine.
PATIENCE = 300
# Too long for the event loop, and quick to score.
LARGE = json.dumps({"y_true": [0, 1] * 50_000, "y_pred": [1] * 100_000}).encode()
# A test of one of these timeouts sets it. No other test may run into one.
_UNHURRIED = {"drain_seconds": 0, "stall_timeout": PATIENCE, "queue_timeout": PATIENCE}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def answers(url):
    try:
        return httpx2.get(url, timeout=PATIENCE).status_code == 200
    except httpx2.TransportError:
        return False


@contextmanager
def running(command, **options):
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    log: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


@contextmanager
def serving(*arguments, command=COMMAND, cwd=None, **settings):
    port, settings = free_port(), _UNHURRIED | settings
    environment = os.environ | {f"SCORELINE_{name.upper()}": str(value) for name, value in settings.items()}
    with (
        tempfile.NamedTemporaryFile() as log,
        running(
            [*command, "serve", "--port", str(port), *arguments],
            env=environment,
            cwd=cwd,
            stdout=log,
            stderr=log,
        ) as process,
    ):
        server = Server(process, port, Path(log.name))
        wait_for(lambda: process.poll() is not None or answers(f"{server.url}/readyz"))
        assert process.poll() is None, server.log.read_text()
        yield server


def connect(server, sent=b""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE)
    connection.sendall(sent)
    return connection


def begin_upload(server, announced, sent, headers=""):
    head = f"POST /v1/binary HTTP/1.1\r\n{headers}Expect: 100-continue\r\nContent-Length: {announced}\r\n\r\n"
    connection = connect(server, head.encode())
    assert b"100 Continue" in connection.recv(100)
    connection.sendall(sent)
    return connection


@cache
def endless_work():
    """A request that takes minutes."""
    draw = random.Random(0)
    scores = [round(draw.random(), 6) for _ in range(200_000)]
    return json.dumps({"y_true": [0, 1] * 100_000, "y_score": scores, "bootstrap": 100_000}).encode()


def post_raw(server, body=None):
    body = body or endless_work()
    return connect(server, b"POST /v1/binary HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))


def response_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return httpx2.Response(response.status, headers=response.getheaders(), content=response.read())


def workers_of(server):
    """The workers for large requests. Linux is told to kill them first when it runs out of memory."""
    found = []
    for process in psutil.Process(server.process.pid).children(recursive=True):
        with suppress(OSError):
            if Path(f"/proc/{process.pid}/oom_score_adj").read_text() == "1000\n" and not has_ended(process):
                found.append(process)
    return found


def start_endless_work(server):
    """The connection, and the worker once it is at work."""
    before = {worker: worker.cpu_times().user for worker in workers_of(server)}
    connection = post_raw(server)

    def at_work():
        with suppress(psutil.NoSuchProcess):
            for worker in workers_of(server):
                if worker.cpu_times().user > before.setdefault(worker, worker.cpu_times().user) + 0.2:
                    return worker
        return None

    return connection, wait_for(at_work)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def samples_of(server):
    text = httpx2.get(f"{server.url}/metrics", timeout=PATIENCE).text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def gauges(server):
    return {
        each.name.removeprefix("scoreline_"): each.value for each in samples_of(server) if not each.labels
    }


def logged(server, **fields):
    """Waits for a line of the log that has these fields."""

    def search():
        lines = map(json.loads, server.log.read_text().split("\n")[:-1])
        return next((line for line in lines if fields.items() <= line.items()), None)

    return wait_for(search)


def scoreline(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, timeout=PATIENCE, **options)
