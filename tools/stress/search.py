"""Sends shapes to a server that has the memory of a small container, while another process probes it."""

import http.client
import multiprocessing
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.sharedctypes import Synchronized

import orjson

from scoreline.server.admission import memory_in_container
from scoreline.server.telemetry import memory_in_use
from scoreline.settings import MIB, Settings
from tools.stress.bodies import Request, request_for
from tools.stress.shapes import Shape

_SMALL = Request("/v1/binary", b'{"y_true": [1, 0, 1, 0], "y_score": [0.9, 0.5, 0.4, 0.1]}', {})


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    statuses: Counter[int] = field(default_factory=Counter)
    slowest_probe: float = 0
    peak_bytes: int = 0


def search(
    shapes: Iterable[Shape],
    memory: int,
    seconds: float,
    callers: int,
    slack: float,
    log: Callable[[str], None],
) -> Findings:
    """`slack` is the time that a small request may take, and that work may run past its deadline."""
    findings, spawn = Findings(), multiprocessing.get_context("spawn")
    # A request may wait for a worker, and then again to run alone.
    waiting = 0 if callers == 1 else 2 * Settings().queue_timeout
    slowest, largest = spawn.Value("d", 0, lock=False), spawn.Value("q", 0, lock=False)

    def try_shape(shape: Shape) -> None:
        def ask(request: Request) -> bytes | None:
            took, status, answer = _send(port, request)
            probe, peak, slowest.value, largest.value = slowest.value, largest.value, 0, 0
            message = "" if status in (0, 200, 409) else orjson.loads(answer)["detail"][0]["msg"]
            faults = {
                "no answer": status == 0,
                "a 500": status == 500,
                "more memory than the container has": peak > memory,
                "a 503 with no other caller": status == 503 and callers == 1,
                "past its deadline": took > seconds + waiting + slack,
                "a small request was slow or failed": probe > slack,
            }
            found = [fault for fault, happened in faults.items() if happened]
            findings.faults += [f"{fault}: {shape}" for fault in found]
            findings.statuses[status] += 1
            findings.peak_bytes = max(findings.peak_bytes, peak)
            findings.slowest_probe = max(findings.slowest_probe, probe)
            measured = f"{status} {took:5.1f} s, {peak // MIB} MiB, probe {probe:.2f} s"
            log(f"{measured}, {shape} {message[:120]} {found or ''}")
            return answer if status == 200 else None

        ask(request_for(shape, ask))

    with _serving(memory, seconds) as (pid, port):
        prober = spawn.Process(target=_probe, args=(pid, port, slowest, largest), daemon=True)
        prober.start()
        try:
            with ThreadPoolExecutor(callers) as pool:
                list(pool.map(try_shape, shapes))
        finally:
            prober.kill()
    return findings


@contextmanager
def _serving(memory: int, seconds: float) -> Iterator[tuple[int, int]]:
    """The process id and the port of a server that takes what it would in a container of this size."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "PORT": port,
        "MAX_MEMORY_BYTES": memory_in_container(memory),
        "MAX_SECONDS": seconds,
        "DRAIN_SECONDS": 0,
        "LOG_LEVEL": "error",
    }
    environment = os.environ | {f"SCORELINE_{name}": str(value) for name, value in settings.items()}
    with subprocess.Popen([sys.executable, "-m", "scoreline", "serve"], env=environment) as server:
        try:
            # A file goes to a worker, so the first worker is ready too.
            while _send(port, Request("/v1/columns", b"a,b\n1,2\n", {}))[1] != 200:
                assert server.poll() is None, "the server did not start"
                time.sleep(0.1)
            yield server.pid, port
        finally:
            server.terminate()


def _send(port: int, request: Request) -> tuple[float, int, bytes]:
    """Seconds from the last byte sent to the first received, the status or 0 for none, and the answer."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        # With a timeout, each piece of the body would wait for the interpreter. A caller that is building
        # its own holds that for seconds, and the server would take this one to have stalled.
        connection.request("POST", request.path, request.body, request.headers)
        connection.sock.settimeout(600)
        started = time.perf_counter()
        response = connection.getresponse()
        return time.perf_counter() - started, response.status, response.read()
    except (OSError, http.client.HTTPException):
        return 0, 0, b""
    finally:
        connection.close()


def _probe(pid: int, port: int, slowest: Synchronized, largest: Synchronized) -> None:
    """Notes the slowest small request and the most memory. It takes samples, so it may miss a short peak."""
    while True:
        took, status, _ = _send(port, _SMALL)
        slowest.value = max(slowest.value, took if status == 200 else float("inf"))
        largest.value = max(largest.value, memory_in_use(pid))
        time.sleep(0.05)
