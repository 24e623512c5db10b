"""One request at a time: speed, memory, and how both grow."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from tools.bench.harness import (
    BASELINE,
    OURS,
    THREE_AVERAGES,
    THREE_METRICS,
    as_json,
    binary_rows,
    check_agreement,
    multiclass_rows,
    quartiles,
    random,
    ratio,
    serving,
)
from tools.tables import markdown


def _binary(rows: int, **options: object) -> bytes:
    return as_json(binary_rows(rows) | options)


def _text_labels(rows: int) -> bytes:
    request = binary_rows(rows)
    names = np.array(["legitimate", "fraud"])[request["y_true"]].tolist()
    return as_json(request | {"y_true": names, "pos_label": "fraud"})


def _multiclass(rows: int, classes: int, **options: object) -> bytes:
    return as_json(multiclass_rows(rows, classes) | options)


def _sliced(slices: int) -> bytes:
    return as_json(binary_rows(1_000_000) | {"groups": {"site": random.integers(0, slices, 1_000_000)}})


def _file(method: str) -> bytes:
    out = io.BytesIO()
    getattr(pd.DataFrame(binary_rows(1_000_000)), method)(out, index=False)
    return out.getvalue()


def _race(cases: list[tuple[str, str, partial[bytes], int]], floors: tuple[str, ...] = ()) -> list[list[str]]:
    lines = []
    with serving(OURS) as ours, serving(BASELINE) as baseline:
        for name, path, make, turns in cases:
            entrants = [
                (ours, path),
                (baseline, path),
                *((baseline, floor) for floor in floors),
            ]
            times = np.empty((turns + 1, len(entrants)))
            for turn in range(turns + 1):
                body, answers = make(), {}
                for index in np.roll(range(len(entrants)), turn):
                    server, route = entrants[index]
                    times[turn, index], answers[index] = server.post(route, body)
                check_agreement(answers[0], answers[1], make.keywords.get("metrics"))
            # The first turn warms both up.
            mine, theirs, *rest = times[1:].T
            lines.append(
                [
                    name,
                    quartiles(mine),
                    quartiles(theirs),
                    ratio(theirs, mine),
                    *(f"{np.median(r) * 1000:.3g}" for r in rest),
                ]
            )
    return lines


def single_requests() -> str:
    three, averages = partial(_binary, metrics=THREE_METRICS), partial(_multiclass, metrics=THREE_AVERAGES)
    cases = [
        ("Binary, 100 rows", "/v1/binary", partial(_binary, 100), 500),
        ("Binary, 100 rows, three metrics", "/v1/binary", partial(three, 100), 500),
        ("Binary, 10,000 rows", "/v1/binary", partial(_binary, 10_000), 200),
        ("Binary, 10,000 rows, three metrics", "/v1/binary", partial(three, 10_000), 200),
        ("Binary, 1,000,000 rows", "/v1/binary", partial(_binary, 1_000_000), 11),
        ("Text labels, 1,000,000 rows", "/v1/binary", partial(_text_labels, 1_000_000), 3),
        ("Multiclass, 100,000 x 10", "/v1/multiclass", partial(_multiclass, 100_000, 10), 5),
        ("Multiclass, 100,000 x 10, three metrics", "/v1/multiclass", partial(averages, 100_000, 10), 5),
    ]
    head = [
        "Request",
        "Scoreline, ms",
        "Baseline, ms",
        "Ratio",
        "Receive only",
        "Receive and parse",
    ]
    return markdown(head, _race(cases, ("/receive", "/parse")))


def files() -> str:
    kinds = {"CSV": "to_csv", "Parquet": "to_parquet"}
    cases = [
        (f"{name}, 1,000,000 rows", "/v1/binary/file", partial(_file, method), 5)
        for name, method in kinds.items()
    ]
    return markdown(["File", "Scoreline, ms", "pandas and scikit-learn, ms", "Ratio"], _race(cases))


def _cost(
    arguments: list[str], path: str, make: Callable[[], bytes], turns: int
) -> tuple[float, int, int, int]:
    """In a fresh server: median seconds, resting and peak memory, and the size of the body."""
    # The baseline keeps the default allocator here, which returns memory sooner.
    with serving(arguments, tuned=False) as server:
        # This is just large enough to need a worker, which then counts as part of the server at rest.
        server.post("/v1/binary", _binary(15_000))
        resting, body = server.memory_now(), make()
        seconds = [server.post(path, body)[0]]
        peak = server.memory()
        seconds += [server.post(path, make())[0] for _ in range(turns - 1)]
        return float(np.median(seconds)), resting, peak, len(body)


def memory() -> str:
    lines = []
    for name, arguments in ("Scoreline", OURS), ("Baseline", BASELINE):
        _, resting, peak, size = _cost(arguments, "/v1/binary", partial(_binary, 1_000_000), 1)
        lines.append(
            [
                name,
                *(f"{x / 1e6:.0f}" for x in (size, resting, peak)),
                f"{peak / size:.1f}x",
                f"{(peak - resting) / size:.1f}x",
            ]
        )
    return markdown(["Service", "Body, MB", "At rest, MB", "Peak, MB", "Peak / body", "Growth / body"], lines)


def scaling() -> str:
    cases = [
        ("Rows: 500,000 to 5,000,000", "/v1/binary", _binary, 500_000),
        ("Classes: 30 to 300, on 20,000 rows", "/v1/multiclass", partial(_multiclass, 20_000), 30),
        ("Slices: 100 to 1,000, on 1,000,000 rows", "/v1/binary", _sliced, 100),
    ]
    lines = []
    for name, path, make, size in cases:
        small, large = (_cost(OURS, path, partial(make, amount), 3) for amount in (size, 10 * size))
        times, growth = (
            [small[0] * 1000, large[0] * 1000],
            [(cost[2] - cost[1]) / 1e6 for cost in (small, large)],
        )
        lines.append([name, *(f"{a:,.0f} to {b:,.0f} ({b / a:.1f}x)" for a, b in (times, growth))])
    return markdown(["Ten times the", "Time, ms", "Memory above rest, MB"], lines)
