"""Each limit just below and just above, and the defaults against bombs, under a cap on memory."""

import gzip
import json
import sys

import httpx2
import numpy as np
import orjson
import pyarrow as pa
import pytest

from scoreline.settings import Limits
from tests.helpers import client, problem_of, send
from tests.readers.test_files import parquet
from tests.servers import COMMAND, serving


def rows(n, **more):
    return {"y_true": [i % 2 for i in range(n)], "y_score": [i / n for i in range(n)], **more}


def padded(size):
    return json.dumps(rows(2)).ljust(size)


def classes(n):
    return {"y_true": list(range(n)), "y_pred": list(range(n))}


CSV = "y_true,y_score\n"
MODEL = {"y_pred": [0, 1]}
# The limit, its value, the route, a body by size, the largest size that passes, and the status past it.
CASES = [
    ("max_body_bytes", 500, "binary", padded, 500, 413),
    (
        "max_decompressed_bytes",
        500,
        "binary/file",
        lambda n: gzip.compress((CSV + "1,1").ljust(n).encode()),
        500,
        413,
    ),
    (
        "max_parquet_bytes",
        16_000,
        "binary/file",
        lambda n: parquet({"y_true": [1] * n, "y_pred": [1] * n}),
        1000,
        413,
    ),
    ("max_depth", 2, "binary", lambda n: rows(2, groups={"a": [1, 2]} if n > 2 else None), 2, 422),
    ("max_json_values", 8, "binary", lambda n: rows(2, groups={str(i): [1, 1] for i in range(n)}), 4, 422),
    ("max_rows", 300, "binary", rows, 300, 422),
    ("max_rows", 300, "binary/file", lambda n: CSV + "1,0.5\n" * n, 300, 422),
    ("max_rows", 300, "binary/file", lambda n: parquet(rows(n)), 300, 422),
    ("max_cells", 600, "binary", rows, 300, 422),
    ("max_cells", 600, "binary/file", lambda n: CSV + "1,0.5\n" * n, 300, 422),
    (
        "max_cells",
        20,
        "multilabel",
        lambda n: {"y_true": [[str(i)] for i in range(n)], "y_pred": [[]] * n},
        10,
        422,
    ),
    ("max_classes", 9, "multiclass", classes, 9, 422),
    ("max_classes", 9, "multiclass", lambda n: {"y_true": [0], "y_score": [[0] * n]}, 9, 422),
    ("max_classes", 9, "multiclass", lambda n: {"y_true": [0] * n, "y_pred": list(range(n))}, 9, 422),
    ("max_slices", 9, "binary", lambda n: rows(20, groups={"a": [i % n for i in range(20)]}), 9, 422),
    ("max_models", 3, "binary/compare", lambda n: {"y_true": [0, 1], "models": [MODEL] * n}, 3, 422),
    (
        "max_checks",
        3,
        "binary/threshold",
        lambda n: rows(4, constraints=[{"metric": "f1", "min": 0}] * n),
        3,
        422,
    ),
    ("max_label_length", 30, "multiclass", lambda n: {"y_true": ["a"], "y_pred": ["b" * n]}, 30, 422),
    ("max_bootstrap", 30, "binary", lambda n: rows(4, bootstrap=n), 30, 422),
    ("max_answer_values", 1000, "binary", lambda n: rows(300, max_points=n), 100, 422),
]


@pytest.mark.parametrize(("name", "limit", "route", "body", "size", "status"), CASES)
def test_just_below_and_just_above(name, limit, route, body, size, status):
    assert send(f"/v1/{route}", body(size), **{name: limit}).status_code == 200
    problem = problem_of(send(f"/v1/{route}", body(size + 1), **{name: limit}), status)
    assert f"SCORELINE_{name.upper()}" in problem["msg"]


def test_every_limit_has_a_case():
    assert {case[0] for case in CASES} == set(Limits.model_fields)


def test_a_body_of_unannounced_size_is_limited_too():
    response = client(max_body_bytes=500).post("/v1/binary", content=iter([padded(501).encode()]))
    assert problem_of(response, 413)["type"] == "limit_exceeded"


@pytest.fixture(scope="module")
def capped():
    """Default limits, in a process that cannot get more than 1.25 GiB."""
    if sys.platform != "linux":
        pytest.skip("the cap on memory needs Linux")
    with (
        serving(command=["prlimit", f"--data={1280 * 2**20}", *COMMAND]) as server,
        httpx2.Client(base_url=server.url, timeout=None) as http,
    ):
        yield http


def long_texts():
    column = pa.DictionaryArray.from_arrays(np.zeros(2_000_000, np.int32), ["x" * 100_000])
    return parquet({"y_true": np.zeros(len(column), np.int8), "y_score": column}, store_schema=False)


def zeros(n):
    return parquet({"y_true": np.zeros(n, np.int8), "y_score": np.zeros(n, np.int8)})


BOMBS = {
    "gzip": ("binary/file", lambda: gzip.compress(bytes(2**24)) * 200, "MAX_DECOMPRESSED_BYTES"),
    "parquet rows": ("binary/file", lambda: zeros(30_000_000), "MAX_ROWS"),
    "parquet texts": ("binary/file", long_texts, "not a number"),
    "rows": ("binary", lambda: b'{"y_true":[' + b"1," * 50_000_000 + b"1]}", "MAX_ROWS"),
    "empty lists": ("multilabel", lambda: b'{"y_true":[' + b"[]," * 30_000_000 + b"[]]}", "MAX_ROWS"),
    "objects": ("binary", lambda: b'{"y_true":[' + b"{}," * 30_000_000 + b"{}]}", "SCORELINE_MAX_"),
    "nesting": ("binary", lambda: b"[" * 5_000_000, "MAX_DEPTH"),
    "one wide row": ("multiclass", lambda: b'{"y_score":[[' + b"1," * 30_000_000 + b"1]]}", "SCORELINE_MAX_"),
    "ids as classes": ("multiclass", lambda: json.dumps(classes(500_000)), "MAX_CLASSES"),
    "slices by classes": (
        "multiclass",
        lambda: json.dumps(classes(2000) | {"groups": {"g": [*range(1000)] * 2}}),
        "MAX_ANSWER_VALUES",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("bomb", BOMBS)
def test_bombs_are_refused_within_the_cap(capped, bomb):
    route, body, words = BOMBS[bomb]
    response = capped.post(f"/v1/{route}", content=body())
    assert (response.status_code in (413, 422), words in response.text) == (True, True), response.text


@pytest.mark.slow
def test_five_million_rows_and_a_thousand_classes_pass_by_default(capped):
    random = np.random.default_rng(0)
    for task, n, shape in ("binary", 5_000_000, ()), ("multiclass", 3000, (1000,)):
        body = {"y_true": np.arange(n) % (shape or (2,))[0], "y_score": random.random((n, *shape))}
        response = capped.post(f"/v1/{task}", content=orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY))
        assert response.json()["n"] == n


def test_a_merge_too_large_is_refused_before_its_end_is_read():
    # Reading would end at the fault.
    body = b'{"summaries": [' + b'{"n": 1},' * 50_000 + b"fault]}"
    problem = problem_of(send("/v1/binary/merge", body, max_json_values=40_000))
    assert ("MAX_JSON_VALUES" in problem["msg"], "steps" in problem["msg"]) == (True, True)


def test_a_table_of_more_columns_than_any_request_needs_is_refused_unread():
    spec = {"y_true": "t", "models": [{"y_score": [f"{model}{n}" for n in range(9)]} for model in "abcdef"]}
    response = client(max_classes=10, max_slices=4).post(
        "/v1/multiclass/compare/file", data={"request": json.dumps(spec)}, files={"file": b"PAR1"}
    )
    assert "There are 55 columns to read" in problem_of(response)["msg"]
