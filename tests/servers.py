"""Real processes on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2

COMMAND = [sys.executable, "-m", "scoreline"]
# An environment that finds the commands installed beside this Python.
TOOLS = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def answers(url):
    try:
        return httpx2.get(url).status_code == 200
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
            process.wait(30)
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
    port = free_port()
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
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    connection.sendall(sent)
    return connection


def begin_upload(server, announced, sent, headers=""):
    head = f"POST /v1/binary HTTP/1.1\r\n{headers}Expect: 100-continue\r\nContent-Length: {announced}\r\n\r\n"
    connection = connect(server, head.encode())
    assert b"100 Continue" in connection.recv(100)
    connection.sendall(sent)
    return connection


def scoreline(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, timeout=180, **options)
