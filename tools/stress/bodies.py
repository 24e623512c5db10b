"""The request that a shape stands for."""

import gzip
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import httpx2
import numpy as np
import openpyxl
import orjson
import polars as pl
import pyarrow as pa

from scoreline.settings import Limits
from tools.stress.shapes import Shape

Column = np.ndarray | list


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes
    headers: dict[str, str]


def request_for(shape: Shape, ask: Callable[[Request], bytes | None]) -> Request:
    """`ask` gives a request's answer, or None if it is refused. A merge needs it for its summaries."""
    path = f"/v1/{shape.task}" + ("" if shape.operation == "score" else f"/{shape.operation}")
    query = "" if shape.format == "json" else f"?format={shape.format}"
    headers = {"Content-Type": "application/json"}
    if shape.operation == "merge":
        first = request_for(replace(shape, operation="summarize", format="json"), ask)
        if not (summary := ask(first)):
            return first
        copies = max(1, min(shape.summaries, Limits().max_body_bytes // 2 // len(summary)))
        points = orjson.dumps(shape.max_points or None)
        body = b'{"max_points":%b,"summaries":[%b]}' % (points, b",".join([summary] * copies))
    elif shape.body == "json":
        body = orjson.dumps(_fields(shape, lambda name, column: column), option=orjson.OPT_SERIALIZE_NUMPY)
    else:
        table: dict[str, Column] = {}
        spec = _fields(shape, lambda name, column: _add_column(table, shape, name, column))
        if groups := spec.pop("groups", None):
            spec["group_by"] = list(groups)
        if features := spec.get("features"):
            spec["features"] = list(features)
        parts = {
            "data": {"request": orjson.dumps(spec).decode()},
            "files": {"file": _file(table, shape.body)},
        }
        form = httpx2.Request("POST", "http://127.0.0.1", **parts)
        path, body, headers = f"{path}/file", form.read(), {"Content-Type": form.headers["content-type"]}
    if shape.gzipped:
        body, headers = gzip.compress(body, 1), headers | {"Content-Encoding": "gzip"}
    return Request(path + query, body, headers)


def _fields(shape: Shape, place: Callable[[str, Column], Any]) -> dict[str, Any]:
    """The request, with what `place` gives for each column."""
    random, rows = np.random.default_rng(0), shape.rows
    index = np.arange(rows)
    names = [f"c{number}".ljust(shape.name_length, "x") for number in range(shape.classes)]

    def labels(codes: np.ndarray) -> Column:
        if shape.task == "multilabel" and (shape.name_length or shape.output == "labels"):
            return [[names[code]] for code in codes.tolist()]
        if shape.task == "multilabel":
            return (codes[:, None] == np.arange(shape.classes)).view(np.int8)
        return [names[code] for code in codes.tolist()] if shape.name_length else codes

    def output(number: int) -> dict[str, Any]:
        if shape.output == "labels":
            guess = np.where(random.random(rows) < 0.7, index, random.permutation(rows)) % shape.classes
            return {"y_pred": place(f"m{number}", labels(guess))}
        size = rows if shape.task == "binary" else (rows, shape.classes)
        scores = np.zeros(size, np.int8) if shape.output == "zeros" else random.random(size)
        if shape.task == "multiclass" and shape.output == "distinct":
            scores /= scores.sum(1, keepdims=True)
        return {"y_score": place(f"m{number}", scores.round(2) if shape.output == "rounded" else scores)}

    fields = {"y_true": place("truth", labels(index % shape.classes))}
    if shape.task != "binary":
        fields["labels"] = names if shape.name_length or shape.task == "multilabel" else [*range(len(names))]
    details: dict[str, tuple[bool, Callable[[], Column]]] = {
        "sample_weight": (shape.weighted, lambda: random.integers(1, 1000, rows) / 8),
        "count": (shape.counted, lambda: random.integers(1, 1000, rows)),
        "cluster_id": (shape.clustered, lambda: index // 3),
        "time": (
            shape.timed,
            lambda: (np.datetime64("2026-01-01T00:00") + index % 9999).astype(str).tolist(),
        ),
    }
    fields |= {name: place(name, column()) for name, (wanted, column) in details.items() if wanted}
    groups = {
        f"g{number}": place(f"g{number}", random.integers(0, shape.slices, rows, np.int16))
        for number in range(shape.group_columns)
    }
    options = {
        "groups": groups,
        "bootstrap": shape.bootstrap,
        # A summary does not take this option of the report. Its merge does.
        "max_points": shape.operation != "summarize" and shape.max_points,
        "bins": shape.bins,
        "period": shape.timed and "day",
        "extras": shape.extras and ["calibration_fit", "decision_curve"],
    }
    fields |= {name: value for name, value in options.items() if value}
    if shape.operation == "diagnose":
        fields["features"] = {"f": place("f", random.random(rows).round(3))}
    return fields | _models(shape, [output(number) for number in range(shape.models)])


def _models(shape: Shape, outputs: list[dict[str, Any]]) -> dict[str, Any]:
    metrics = ["accuracy", "f1"] if shape.task == "binary" else ["f1_macro", "f1_micro"]
    if shape.output != "labels":
        metrics.insert(0, "roc_auc" if shape.task == "binary" else "roc_auc_macro")
    if shape.operation == "compare":
        return {"models": outputs, "metrics": metrics}
    if shape.operation == "gate":
        by = {"by": "g0"} if shape.group_columns else {}
        checks = [
            {"metric": metrics[n % len(metrics)], "min" if n % 2 else "margin": n / 200, **by}
            for n in range(shape.checks)
        ]
        return {"candidate": outputs[0], "incumbent": outputs[1], "checks": checks}
    if shape.operation == "threshold":
        return outputs[0] | {
            "constraints": [{"metric": "recall", "min": n / 200} for n in range(shape.checks)]
        }
    return outputs[0]


def _add_column(table: dict[str, Column], shape: Shape, name: str, column: Column) -> str | list[str]:
    if isinstance(column, np.ndarray) and column.ndim == 2:
        columns = {f"{name}_{number}": values for number, values in enumerate(column.T)}
        table |= columns
        return list(columns)
    if shape.body in ("csv", "xlsx") and isinstance(column[0], list):
        column = [orjson.dumps(cell).decode() for cell in column]
    table[name] = column
    return name


def _file(columns: dict[str, Column], kind: str) -> bytes:
    frame, file = pl.DataFrame(pa.table(columns)), io.BytesIO()
    if kind == "xlsx":
        workbook = openpyxl.Workbook(write_only=True)
        sheet = workbook.create_sheet()
        for row in (frame.columns, *frame.iter_rows()):
            sheet.append(row)
        workbook.save(file)
    elif kind == "arrow":
        frame.write_ipc(file, compression="zstd")
    else:
        getattr(frame, "write_" + {"jsonl": "ndjson", "records": "json"}.get(kind, kind))(file)
    return file.getvalue()
