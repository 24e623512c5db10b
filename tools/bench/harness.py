"""Servers, data and clocks for the benchmark. All traffic stays on loopback."""

import http.client
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import orjson
import psutil

from scoreline.runtime import ARENAS, MMAP_THRESHOLD, TRIM_THRESHOLD
from scoreline.server.metrics import memory_in_use

OURS = ["-m", "scoreline", "serve"]
# The allocator settings that Scoreline picks for itself, so that the peers are not at a disadvantage.
_ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": str(MMAP_THRESHOLD),
    "MALLOC_TRIM_THRESHOLD_": str(TRIM_THRESHOLD),
    "MALLOC_ARENA_MAX": str(ARENAS),
}
BASELINE = ["-m", "uvicorn", "tools.bench.baseline:app", "--no-access-log", "--timeout-keep-alive", "600"]
random = np.random.default_rng(0)


class Connection:
    def __init__(self, port: int) -> None:
        self._http = http.client.HTTPConnection("127.0.0.1", port, timeout=300)

    def send(self, path: str, body: bytes | None = None) -> tuple[float, int, bytes]:
        """Seconds from the first byte sent to the last received, the status, and the answer."""
        started = time.perf_counter()
        self._http.request(
            "GET" if body is None else "POST", path, body, {"Content-Type": "application/json"}
        )
        response = self._http.getresponse()
        answer = response.read()
        return time.perf_counter() - started, response.status, answer


class Server:
    def __init__(self, pid: int, port: int, startup: float) -> None:
        self.pid, self.port, self.startup = pid, port, startup

    def post(self, path: str, body: bytes) -> tuple[float, dict]:
        connection = Connection(self.port)
        connection.send("/readyz")
        seconds, status, answer = connection.send(path, body)
        assert status == 200, answer[:300]
        return seconds, orjson.loads(answer)

    def memory_now(self) -> int:
        """The resident bytes of the server and its workers. Pages that they share count once."""
        return memory_in_use(self.pid)

    def memory(self) -> int:
        """The peak: the present memory, plus all that each process has given back since its own peak."""
        processes = [self.pid, *(child.pid for child in psutil.Process(self.pid).children(recursive=True))]
        freed = sum(resident_bytes(pid, "VmHWM") - resident_bytes(pid, "VmRSS") for pid in processes)
        return self.memory_now() + freed


def resident_bytes(pid: int, kind: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024 for line in lines if line.startswith(kind)), 0)


@contextmanager
def serving(arguments: Sequence[str], tuned: bool = True) -> Iterator[Server]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = os.environ | {"SCORELINE_DRAIN_SECONDS": "0"}
    if arguments is BASELINE and tuned:
        environment |= _ALLOCATOR
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments, "--port", str(port)],
        env=environment,
        stderr=subprocess.DEVNULL,
    )
    try:
        while not _ready(port):
            assert process.poll() is None, "the server did not start"
            time.sleep(0.005)
        yield Server(process.pid, port, time.perf_counter() - started)
    finally:
        process.terminate()
        process.wait()


def _ready(port: int) -> bool:
    try:
        return Connection(port).send("/readyz")[1] == 200
    except OSError:
        return False


def binary_rows(rows: int) -> dict[str, np.ndarray]:
    truth = (random.random(rows) < 0.3).astype(np.int8)
    return {"y_true": truth, "y_score": 1 / (1 + np.exp(1 - 1.5 * truth - random.normal(size=rows)))}


def multiclass_rows(rows: int, classes: int) -> dict[str, np.ndarray]:
    truth = random.permutation(rows) % classes
    scores = np.exp(random.normal(size=(rows, classes)) + 2 * (truth[:, None] == np.arange(classes)))
    return {"y_true": truth, "y_score": scores / scores.sum(1, keepdims=True)}


def as_json(request: dict) -> bytes:
    return orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)


def quartiles(seconds: Sequence[float]) -> str:
    """The median in milliseconds, and the quartiles."""
    low, middle, high = (
        f"{ms:,.0f}" if ms >= 100 else f"{ms:.3g}" for ms in np.percentile(seconds, [25, 50, 75]) * 1000
    )
    return f"{middle} ({low} to {high})"


def ratio(theirs: Sequence[float], ours: Sequence[float]) -> str:
    return f"{np.median(theirs) / np.median(ours):.1f}x"
