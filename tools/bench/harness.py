"""Servers, data and clocks for the benchmark. All traffic stays on loopback."""

import io
import math
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import orjson
import psutil

from scoreline.runtime import ARENAS, MMAP_THRESHOLD, TRIM_THRESHOLD
from scoreline.server.telemetry import memory_in_use

OURS = ["-m", "scoreline", "serve"]
# The allocator settings that Scoreline picks for itself, so that the peers are not at a disadvantage.
_ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": str(MMAP_THRESHOLD),
    "MALLOC_TRIM_THRESHOLD_": str(TRIM_THRESHOLD),
    "MALLOC_ARENA_MAX": str(ARENAS),
}
BASELINE = ["-m", "uvicorn", "tools.bench.baseline:app", "--no-access-log", "--timeout-keep-alive", "600"]
# What a dashboard or a training loop typically asks for.
THREE_METRICS = ["accuracy", "f1", "roc_auc"]
THREE_AVERAGES = ["accuracy", "f1_macro", "roc_auc_macro"]
random = np.random.default_rng(0)


class Connection:
    """A keep-alive client. It is bare, as a library's own work would blur the ratios of small requests."""

    def __init__(self, port: int) -> None:
        self._port, self._stream = port, None

    def send(self, path: str, body: bytes | None = None) -> tuple[float, int, bytes]:
        """Seconds from the first byte sent to the last received, the status, and the answer."""
        head = (
            f"{'GET' if body is None else 'POST'} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body or b'')}\r\n\r\n"
        ).encode()
        started = time.perf_counter()
        stream = self._stream = self._stream or self._connect()
        stream.writelines([head, body or b""])
        stream.flush()
        status_line, *lines = iter(lambda: stream.readline().strip().lower(), b"")
        headers = dict(line.split(b": ", 1) for line in lines)
        answer = stream.read(int(headers[b"content-length"]))
        seconds = time.perf_counter() - started
        if headers.get(b"connection") == b"close":
            self._stream = None
        return seconds, int(status_line.split()[1]), answer

    def _connect(self) -> io.BufferedRWPair:
        # The socket stays open for as long as its stream does.
        with socket.create_connection(("127.0.0.1", self._port), timeout=300) as opened:
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return opened.makefile("rwb")


class Server:
    def __init__(self, pid: int, port: int, startup: float) -> None:
        self.pid, self.port, self.startup = pid, port, startup
        self._connection = Connection(port)

    def post(self, path: str, body: bytes) -> tuple[float, dict]:
        seconds, status, answer = self._connection.send(path, body)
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


def check_agreement(ours: dict, theirs: dict, names: Sequence[str] | None = None) -> None:
    """Two reports must have the same matrix, and the same value for these metrics, or else for the peer's."""
    assert ours["confusion_matrix"]["matrix"] == theirs["confusion_matrix"]["matrix"]
    for name in names or theirs["metrics"]:
        assert math.isclose(ours["metrics"][name], theirs["metrics"][name], abs_tol=1e-9), name


def take_turns(
    entrants: Sequence[Callable], make: Callable[[], tuple], turns: int
) -> tuple[np.ndarray, list]:
    """Each entrant's seconds, and each turn's results. Every turn has fresh data, and another goes first."""
    times, results = np.empty((len(entrants), turns)), []
    for turn in range(turns):
        data, found = make(), [None] * len(entrants)
        for index in np.roll(range(len(entrants)), turn):
            started = time.perf_counter()
            found[index] = entrants[index](*data)
            times[index, turn] = time.perf_counter() - started
        results.append(found)
    return times, results


def quartiles(seconds: Sequence[float]) -> str:
    """The median in milliseconds, and the quartiles."""
    low, middle, high = (
        f"{ms:,.0f}" if ms >= 100 else f"{ms:.3g}" for ms in np.percentile(seconds, [25, 50, 75]) * 1000
    )
    return f"{middle} ({low} to {high})" if len(seconds) > 2 else middle


def ratio(theirs: Sequence[float], ours: Sequence[float]) -> str:
    return f"{np.median(theirs) / np.median(ours):.1f}x"
