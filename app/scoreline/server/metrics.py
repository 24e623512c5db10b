"""The numbers behind /metrics.

Each server process counts in its own row of one table in shared memory, and whichever is asked adds up the
rows. prometheus-client's own way for several processes keeps files in a folder, and fails if that is cleaned.
"""

import multiprocessing
import os
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate, count, product
from typing import Any

import psutil
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from scoreline.server.errors import STATUSES
from scoreline.server.routes import ROUTES

_SERVICE_PATHS = ("/healthz", "/readyz", "/metrics", "/v1/catalog", "/openapi.json", "/", "/docs", "/docs/")
_PATHS = tuple(dict.fromkeys([*(route.path for route in ROUTES), *_SERVICE_PATHS, "/static/{name}", "other"]))
METHODS = ("GET", "HEAD", "POST", "OPTIONS", "other")
_STATUSES = sorted({200, 307, 409, 413, 422, *STATUSES.values()})
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, float("inf"))
_GAUGES = {
    "queued_requests": "Large requests that wait for a worker.",
    "running_requests": "Large requests that a worker is computing.",
    "held_bytes": "Bytes of bodies and unsent answers.",
    "memory_limit_bytes": "Bytes that requests may use.",
}

# Where each number lies in a row.
_next = count()
# The heartbeat is when the process's event loop last ran, or 0 until it has started.
_STATE = {name: next(_next) for name in (*_GAUGES, "heartbeat")}
_REQUESTS = {labels: next(_next) for labels in product(METHODS, _PATHS, _STATUSES)}
_DURATIONS = {path: [next(_next) for _ in _BUCKETS] for path in _PATHS}
_SECONDS = {path: next(_next) for path in _PATHS}
_RECEIVED = {path: next(_next) for path in _PATHS}
_WIDTH = next(_next)


def shared_table(rows: int) -> Any:
    """A table that can be passed to new processes."""
    return multiprocessing.get_context("spawn").RawArray("d", rows * _WIDTH)


class Meters(Collector):
    """One server process's row. Counters outlive the process, since its replacement takes over the row."""

    def __init__(self, table: Any = None, row: int = 0) -> None:
        """Without a table, this process is the whole server."""
        self._shared = table is not None
        self._table: Any = memoryview(table if self._shared else bytearray(8 * _WIDTH)).cast("B").cast("d")
        self._row = self._table[row * _WIDTH : (row + 1) * _WIDTH]

    def record(self, method: str, path: str, status: int, seconds: float, received: int) -> None:
        row = self._row
        row[_REQUESTS[method, path, status]] += 1
        row[_DURATIONS[path][bisect_left(_BUCKETS, seconds)]] += 1
        row[_SECONDS[path]] += seconds
        row[_RECEIVED[path]] += received

    def set(self, gauge: str, value: float) -> None:
        self._row[_STATE[gauge]] = value

    @contextmanager
    def counting(self, gauge: str) -> Iterator[None]:
        self._row[_STATE[gauge]] += 1
        try:
            yield
        finally:
            self._row[_STATE[gauge]] -= 1

    def gauge(self, name: str) -> float:
        return float(self._row[_STATE[name]])

    def clear_gauges(self) -> None:
        for name in _STATE:
            self.set(name, 0)

    def exposition(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        if not self._shared:
            ProcessCollector(registry=registry)
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        total = [sum(self._table[place::_WIDTH]) for place in range(_WIDTH)]
        requests = CounterMetricFamily(
            "scoreline_requests", "Requests answered.", labels=["method", "route", "status"]
        )
        for (method, path, status), place in _REQUESTS.items():
            if total[place]:
                requests.add_metric([method, path, str(status)], total[place])
        durations = HistogramMetricFamily(
            "scoreline_request_duration_seconds", "Time to answer.", labels=["route"]
        )
        received = CounterMetricFamily(
            "scoreline_request_bytes", "Bytes of bodies received.", labels=["route"]
        )
        bounds = [*(str(float(bound)) for bound in _BUCKETS[:-1]), "+Inf"]
        for path in _PATHS:
            counts = list(accumulate(total[place] for place in _DURATIONS[path]))
            if counts[-1]:
                durations.add_metric([path], list(zip(bounds, counts, strict=True)), total[_SECONDS[path]])
                received.add_metric([path], total[_RECEIVED[path]])
        yield from (requests, durations, received)
        for name, description in _GAUGES.items():
            yield GaugeMetricFamily(f"scoreline_{name}", description, total[_STATE[name]])
        memory = memory_in_use(os.getppid() if self._shared else os.getpid())
        yield GaugeMetricFamily("scoreline_memory_bytes", "Memory of all the server's processes.", memory)


def memory_in_use(pid: int) -> int:
    """The resident bytes of a process and all below it. On Linux, pages that they share count once."""
    root, total = psutil.Process(pid), 0
    for process in (root, *root.children(recursive=True)):
        # A worker may end at any moment.
        with suppress(psutil.Error):
            total += process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss
    return total
