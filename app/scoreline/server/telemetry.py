"""A log line for every request, and the numbers behind /metrics. Neither holds request data.

Each server process counts in its own row of one table in shared memory, and whichever is asked adds up the
rows. prometheus-client's own way for several processes keeps files in a folder, and fails if that is cleaned.
"""

import logging
import math
import multiprocessing
import os
import time
from bisect import bisect_left
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import accumulate, product
from typing import Any

import orjson
import psutil
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily as Counters
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histograms

from scoreline.server.exchange import Exchange
from scoreline.server.responses import STATUSES, Response, UnexpectedError
from scoreline.server.routes import ROUTES

log = logging.getLogger("scoreline")

_QUIET_PATHS = ("/healthz", "/readyz", "/metrics")
_OTHER_PATHS = ("/v1/catalog", "/openapi.json", "/", "/docs", "/docs/", "/static/{name}", "other")
_PATHS = tuple(dict.fromkeys([*(route.path for route in ROUTES), *_QUIET_PATHS, *_OTHER_PATHS]))
_METHODS = ("GET", "HEAD", "POST", "OPTIONS", "other")
_REQUESTS = list(product(_METHODS, _PATHS, sorted({200, 307, 409, 413, 422, *STATUSES.values()})))
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, math.inf)
_GAUGES = {
    "queued_requests": "Large requests that wait for a worker.",
    "running_requests": "Large requests that a worker is computing.",
    "held_bytes": "Bytes of bodies and unsent answers.",
    "memory_limit_bytes": "Bytes that requests may use.",
}
# The key of each number in a row. The heartbeat is when the event loop last ran, or 0 until it has started.
_KEYS = ["heartbeat", *_GAUGES, *_REQUESTS, *product(_PATHS, ("seconds", "bytes", *_BUCKETS))]
_PLACES: dict[Hashable, int] = {key: place for place, key in enumerate(_KEYS)}


def shared_table(rows: int) -> Any:
    """A table that can be passed to new processes."""
    return multiprocessing.get_context("spawn").RawArray("d", rows * len(_KEYS))


class Meters:
    """One server process's row. Counters outlive the process, since its replacement takes over the row."""

    def __init__(self, table: Any = None, row: int = 0) -> None:
        """Without a table, this process is the whole server."""
        self._shared, width = table is not None, len(_KEYS)
        self._table: Any = memoryview(table if self._shared else bytearray(8 * width)).cast("B").cast("d")
        self._row = self._table[row * width : (row + 1) * width]

    def __getitem__(self, key: Hashable) -> float:
        return float(self._row[_PLACES[key]])

    def __setitem__(self, key: Hashable, value: float) -> None:
        self._row[_PLACES[key]] = value

    @contextmanager
    def counting(self, gauge: str) -> Iterator[None]:
        self[gauge] += 1
        try:
            yield
        finally:
            self[gauge] -= 1

    def clear_gauges(self) -> None:
        for name in ("heartbeat", *_GAUGES):
            self[name] = 0

    def exposition(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        if not self._shared:
            ProcessCollector(registry=registry)
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        total = {key: sum(self._table[place :: len(_KEYS)]) for key, place in _PLACES.items()}
        requests = Counters("scoreline_requests", "Requests answered.", labels=["method", "route", "status"])
        for labels in filter(total.get, _REQUESTS):
            requests.add_metric(list(map(str, labels)), total[labels])
        durations = Histograms("scoreline_request_duration_seconds", "Time to answer.", labels=["route"])
        received = Counters("scoreline_request_bytes", "Bytes of bodies received.", labels=["route"])
        bounds = [*(str(float(bound)) for bound in _BUCKETS[:-1]), "+Inf"]
        for path in _PATHS:
            counts = list(accumulate(total[path, bound] for bound in _BUCKETS))
            if counts[-1]:
                durations.add_metric([path], list(zip(bounds, counts, strict=True)), total[path, "seconds"])
                received.add_metric([path], total[path, "bytes"])
        yield from (requests, durations, received)
        yield from (Gauge(f"scoreline_{name}", about, total[name]) for name, about in _GAUGES.items())
        memory = memory_in_use(os.getppid() if self._shared else os.getpid())
        yield Gauge("scoreline_memory_bytes", "Memory of all the server's processes.", memory)


def memory_in_use(pid: int) -> int:
    """The resident bytes of a process and all below it. On Linux, pages that they share count once."""
    root, total = psutil.Process(pid), 0
    for process in (root, *root.children(recursive=True)):
        # A worker may end at any moment.
        with suppress(psutil.Error):
            total += process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss
    return total


def record(meters: Meters, request_id: str, route: str, exchange: Exchange, response: Response) -> None:
    """Counts and logs a request by its route's pattern. The path and the query are the caller's text."""
    method = exchange.method if exchange.method in _METHODS else "other"
    seconds = time.perf_counter() - exchange.started
    meters[method, route, response.status] += 1
    meters[route, _BUCKETS[bisect_left(_BUCKETS, seconds)]] += 1
    meters[route, "seconds"] += seconds
    meters[route, "bytes"] += exchange.received
    fields = {
        "request_id": request_id,
        "method": method,
        "route": route,
        "status": response.status,
        "duration_ms": round(seconds * 1000, 2),
        "request_bytes": exchange.received,
    }
    if response.kinds:
        fields["error_type"] = response.kinds[0]
    log.log(logging.DEBUG if route in _QUIET_PATHS else logging.INFO, "request", extra={"fields": fields})


class JsonFormatter(logging.Formatter):
    """Writes one JSON object per line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            error = UnexpectedError.of(record.exc_info[1])
            line["exception"], line["traceback"] = error.name, error.frames
        return orjson.dumps(line).decode()


def log_config(level: str) -> dict[str, Any]:
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": JsonFormatter}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "scoreline": {"level": level.upper()},
            "uvicorn.error": {"level": "ERROR" if level == "error" else "INFO"},
            # These quote the bytes they stumble on.
            "python_multipart": {"level": "CRITICAL"},
            "matplotlib": {"level": "CRITICAL"},
        },
    }
