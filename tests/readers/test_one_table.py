"""One table, saved by the real writers in every format, gives one answer."""

import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest

from tests.helpers import TASKS, assert_close, codes, post, random_request, send, without
from tests.readers.test_arrow_files import arrow
from tests.readers.test_files import without_encoding


def by_duckdb(options):
    return lambda frame, path: duckdb.sql(f"COPY (FROM (SELECT * FROM frame)) TO '{path}' ({options})")


def by_polars(method, **options):
    return lambda frame, path: getattr(pl.from_pandas(frame), method)(path, **options)


def by_pandas(method, **options):
    return lambda frame, path: getattr(frame, method)(path, **options)


def by_numpy(frame, path):
    formats = ["%s" if name == "site" else "%.18e" for name in frame]
    np.savetxt(path, frame.to_numpy(), formats, header=" ".join(frame), encoding="utf-8")


# These have no lists, so they get a column for each class.
FLAT = {
    "NumPy": by_numpy,
    "pyarrow CSV": lambda frame, path: pyarrow.csv.write_csv(pa.table(frame), path),
    "polars CSV": by_polars("write_csv", separator=";", decimal_comma=True),
}
WRITERS = FLAT | {
    "pandas CSV": by_pandas("to_csv"),
    "pandas spaces": by_pandas("to_csv", sep=" ", index=False, encoding="cp1252"),
    "pandas JSON Lines": by_pandas("to_json", orient="records", lines=True),
    **{
        f"pandas {o}": by_pandas("to_json", orient=o)
        for o in ("records", "columns", "index", "split", "table")
    },
    "pandas Parquet": by_pandas("to_parquet"),
    "pandas Feather": by_pandas("to_feather"),
    "openpyxl": by_pandas("to_excel", engine="openpyxl"),
    "polars JSON": by_polars("write_json"),
    "polars JSON Lines": by_polars("write_ndjson"),
    "polars Parquet": by_polars("write_parquet"),
    "polars Arrow": by_polars("write_ipc"),
    "polars Arrow stream": by_polars("write_ipc_stream", compression="lz4"),
    "DuckDB CSV": by_duckdb("FORMAT csv"),
    "DuckDB JSON": by_duckdb("FORMAT json, ARRAY true"),
    "DuckDB Parquet": by_duckdb("FORMAT parquet, PARQUET_VERSION v2"),
    "pyarrow stream": lambda frame, path: path.write_bytes(arrow(frame, pa.ipc.new_stream, rows=7)),
}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("writer", WRITERS)
def test_every_writer(tmp_path, writer, task):
    seed = list(WRITERS).index(writer)
    request = random_request(task, seed, weighted=True)
    # pandas writes ten digits into JSON.
    request |= {name: np.round(request[name], 6).tolist() for name in ("y_score", "sample_weight")}
    sites = np.random.default_rng(seed).choice(["Orléans", "Leeds", "007"], len(request["y_true"])).tolist()
    columns, query = {"site": sites}, "group_by=site&sample_weight=sample_weight"
    for name, values in request.items():
        if np.ndim(values) == 1 or writer not in FLAT:
            columns[name] = list(np.array(values)) if seed % 2 else values
            continue
        for label, column in enumerate(np.transpose(values)):
            heading = str(label) if name == "y_score" else f"is_{label}"
            columns[heading], query = column, f"{query}&{name}={heading}"
    WRITERS[writer](pd.DataFrame(columns), path := tmp_path / "table.xlsx")
    expected = post(f"/v1/{task}", request | {"groups": {"site": sites}})
    found = post(f"/v1/{task}/file?{query}", path.read_bytes())
    found = without_encoding(found, writer == "pandas spaces")
    assert_close(without(found, "columns"), without(expected, "columns"), tolerance=0)


def test_the_shared_inputs(shared):
    cases = [json.loads(line) for line in (shared / "inputs/cases.jsonl").read_text().splitlines()]
    assert cases
    for case in cases:
        response = send(case["path"], case.get("body") or (shared / "inputs" / case["file"]).read_bytes())
        answer = response.json()
        assert response.status_code == case["status"], (case["name"], answer)
        assert case.get("says", "").lower() in response.text.lower(), case["name"]
        assert "warns" not in case or case["warns"] in codes(answer), case["name"]
        for path, expected in case.get("expect", {}).items():
            found = answer
            for step in path.split("."):
                found = found[int(step) if isinstance(found, list) else step]
            assert_close(found, expected, path=case["name"])
