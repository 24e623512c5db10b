"""Many requests at once. Every loop is bounded in time."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np
import orjson

from tools.bench.harness import (
    BASELINE,
    OURS,
    Connection,
    Server,
    as_json,
    binary_rows,
    quartiles,
    ratio,
    serving,
)
from tools.tables import markdown

Result = tuple[float, int, bytes]


def _bodies(rows: int, count: int) -> list[bytes]:
    return [as_json(binary_rows(rows)) for _ in range(count)]


def _client(server: Server, path: str, bodies: list, seconds: float, pause: float = 0) -> list[Result]:
    connection, end, results = Connection(server.port), time.perf_counter() + seconds, []
    for body in cycle(bodies):
        if time.perf_counter() > end:
            break
        # Like an orchestrator's, each probe opens a connection of its own.
        results.append((Connection(server.port) if body is None else connection).send(path, body))
        time.sleep(pause)
    return results


def _percentiles(results: list[Result]) -> list[str]:
    assert {status for _, status, _ in results} == {200}
    return [f"{ms:,.1f}" for ms in np.percentile([seconds for seconds, _, _ in results], [50, 99]) * 1000]


def throughput() -> str:
    lines = []
    with serving(OURS) as ours, serving(BASELINE) as baseline:
        for rows, clients in ((rows, clients) for rows in (100, 10_000) for clients in (1, 8, 32)):
            bodies, line, rates = _bodies(rows, 100), [f"{rows:,}", str(clients)], []
            for server in ours, baseline:
                with ThreadPoolExecutor(clients) as pool:
                    started = time.perf_counter()
                    jobs = [pool.submit(_client, server, "/v1/binary", bodies, 2) for _ in range(clients)]
                    results = [result for job in jobs for result in job.result()]
                rates.append(len(results) / (time.perf_counter() - started))
                line += [f"{rates[-1]:,.0f}", _percentiles(results)[1]]
            lines.append([*line, f"{rates[0] / rates[1]:.1f}x"])
    return markdown(
        ["Rows", "Clients", "Scoreline, req/s", "p99, ms", "Baseline, req/s", "p99, ms", "Ratio"], lines
    )


def small_beside_large() -> str:
    lines, small, large = [], _bodies(100, 50), _bodies(1_000_000, 3)
    for name, arguments in ("Scoreline", OURS), ("Baseline", BASELINE):
        with serving(arguments) as server, ThreadPoolExecutor(4) as pool:
            for _ in range(2):
                pool.submit(_client, server, "/v1/binary", large, 8)
            probes = pool.submit(_client, server, "/readyz", [None], 8, 0.01)
            lines.append(
                [
                    name,
                    *_percentiles(_client(server, "/v1/binary", small, 8, 0.01)),
                    *_percentiles(probes.result()),
                ]
            )
    return markdown(["Service", "100 rows: median, ms", "p99, ms", "Probe: median, ms", "p99, ms"], lines)


def startup() -> str:
    times: tuple[list[float], list[float]] = [], []
    for _ in range(3):
        for seconds, arguments in zip(times, (OURS, BASELINE), strict=True):
            with serving(arguments) as server:
                seconds.append(server.startup)
    return markdown(
        ["Scoreline, ms", "Baseline, ms", "Ratio"], [[*map(quartiles, times), ratio(times[1], times[0])]]
    )


def soak(seconds: int = 20, clients: int = 48) -> str:
    """More large, resampled and invalid requests than the server can take."""
    resampled = [as_json(binary_rows(20_000) | {"bootstrap": 2000})]
    bodies = [*_bodies(100, 2), *_bodies(500_000, 2), *resampled]
    bodies.append(bodies[2].replace(b"]}", b",null]}"))
    statuses, lock, end = Counter(), threading.Lock(), time.perf_counter() + seconds
    with serving(OURS) as server, ThreadPoolExecutor(clients + 1) as pool:
        expected = [Connection(server.port).send("/v1/binary", body)[1:] for body in bodies]

        def client(offset: int) -> None:
            connection = Connection(server.port)
            while time.perf_counter() < end:
                offset = (offset + 1) % len(bodies)
                _, status, answer = connection.send("/v1/binary", bodies[offset])
                assert (status, answer) == expected[offset] or (
                    status == 503 and orjson.loads(answer)["detail"]
                )
                with lock:
                    statuses[status] += 1

        jobs = [pool.submit(client, offset) for offset in range(clients)]
        probes, memory = pool.submit(_client, server, "/readyz", [None], seconds, 0.05), []
        while time.perf_counter() < end:
            memory.append(server.memory_now())
            time.sleep(0.2)
        for job in jobs:
            job.result()
    quarters = " / ".join(f"{part.max() / 1e6:.0f}" for part in np.array_split(np.array(memory), 4))
    slowest = max(seconds for seconds, _, _ in probes.result())
    line = [*(f"{statuses[status]:,}" for status in (200, 422, 503)), quarters, f"{slowest * 1000:.0f}"]
    return markdown(
        ["Right reports", "Right refusals", "503", "Peak MB in each quarter", "Slowest probe, ms"], [line]
    )
