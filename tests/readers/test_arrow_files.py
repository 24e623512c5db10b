"""Parquet and Arrow, with the types and encodings that their writers use."""

import io
import json
import subprocess
import sys
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scoreline
from scoreline.readers.inputs import open_stream
from scoreline.readers.table import Hints
from tests.helpers import post, refused
from tests.readers.test_files import parquet
from tests.tables import LIMITS, columns_of


def arrow(table, new=pa.ipc.new_file, rows=None, **options):
    table, out = pa.table(table), io.BytesIO()
    with new(out, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return out.getvalue()


ID = uuid.UUID(int=5)
LISTS = [[0.5, 1.0], None, [0.25, 0.0]]
TYPES = [
    (pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2)), [[1, 0], [0, 1]]),
    (pa.array(LISTS, pa.list_view(pa.float64())), LISTS),
    (pa.array([["a"], []], pa.large_list_view(pa.string_view())), [["a"], []]),
    (
        pa.array(["a text too long to be inline", None], pa.string_view()),
        ["a text too long to be inline", None],
    ),
    (pa.array([ID.bytes, None], pa.uuid()), [str(ID), None]),
    (pa.array([Decimal("0.30")], pa.decimal32(3, 2)), [Decimal("0.30")]),
    (pa.array([Decimal("0.30")], pa.decimal64(12, 2)), [Decimal("0.30")]),
    (pa.array([0, 2], pa.bool8()), [False, True]),
    (pa.RunEndEncodedArray.from_arrays([2, 3], ["a", "b"]), ["a", "a", "b"]),
    (pa.nulls(2), [None, None]),
    (pa.array(pd.cut(pd.Series([0.2, 0.7]), [0, 0.5, 1]).astype("interval")), ["(0.0, 0.5]", "(0.5, 1.0]"]),
]


@pytest.mark.parametrize(("cells", "values"), TYPES, ids=[str(cells.type) for cells, _ in TYPES])
def test_types(cells, values):
    assert columns_of(arrow({"a": cells}))["a"] == values


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "W-SAT", "D", "h", "min", "s", "ms"]
)
def test_periods_are_named_as_pandas_names_them(frequency):
    periods = pd.to_datetime(["1969-03-04 05:06:07", "2024-12-29 23:59:58"]).to_period(frequency)
    assert columns_of(pd.DataFrame({"a": periods}).to_parquet()) == {"a": list(map(str, periods))}


def test_periods_where_pandas_is_not_loaded():
    marks = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": '{"freq": "M"}'}
    file = arrow(pa.table([[648]], pa.schema([pa.field("a", pa.int64(), metadata=marks)])))
    known = pa.array(pd.period_range("2024", periods=1, freq="M")).type
    pa.unregister_extension_type("pandas.period")
    try:
        assert columns_of(file) == {"a": ["2024-01"]}
    finally:
        pa.register_extension_type(known)


@pytest.mark.parametrize("write", [parquet, arrow])
def test_fields_inside_structs(write):
    out = [{"p": 0.9, "more": {"q": 0.1, "r": "x"}}, {"p": 0.2, "more": {"q": 0.8, "r": "y"}}]
    file = write({"y_true": [1, 0], "out": out, "out.p": [0.0, 0.0]})
    for column, auc in ("out.more.q", 0), ("out.p", 0.5):
        assert post(f"/v1/binary/file?y_score={column}", file)["metrics"]["roc_auc"] == auc
    assert columns_of(write({"out": [*out, None]}))["out.more.r"] == ["x", "y", None]


@pytest.mark.parametrize("write", [parquet, arrow])
def test_keys_of_maps(write):
    out = pa.array([{"ill": 0.9, "well": 0.1}, {"well": 0.8, "ill": 0.2}], pa.map_(pa.string(), pa.float64()))
    file = write({"y_true": [1, 0], "out": out})
    assert post("/v1/binary/file?y_score=out.ill", file)["metrics"]["roc_auc"] == 1
    assert "empty" in refused("/v1/binary/file?y_score=out.other", file)["msg"]


def test_periods_and_bands_in_a_frame():
    frame = pd.DataFrame({"y_true": [1, 0], "y_pred": [1, 1], "band": pd.cut([3, 8], [0, 5, 10])})
    report = scoreline.score(
        frame.assign(m=pd.period_range("2024", periods=2, freq="M")), group_by=["band", "m"]
    )
    assert [part["value"] for part in report["slices"]] == ["(0, 5]", "(5, 10]", "2024-01", "2024-02"]
    groups = {"band": frame["band"].array, "m": pd.period_range("2024", periods=2, freq="M")}
    assert scoreline.score(y_true=[1, 0], y_pred=[1, 1], groups=groups)["slices"] == report["slices"]


def test_version_2_of_duckdb(tmp_path):
    rows = "SELECT 'row ' || i AS id, i / 8 AS p FROM range(5000) t(i)"
    duckdb.sql(f"COPY ({rows}) TO '{tmp_path}/a.parquet' (PARQUET_VERSION v2)")
    assert (
        "DELTA_LENGTH_BYTE_ARRAY" in pq.read_metadata(tmp_path / "a.parquet").row_group(0).column(0).encodings
    )
    assert columns_of((tmp_path / "a.parquet").read_bytes()) == duckdb.sql(rows).df().to_dict("list")


def test_a_page_that_fails_its_checksum():
    file = parquet({"y_true": [1, 0], "y_score": [0.3, 0.1]}, write_page_checksum=True, compression=None)
    changed = file.replace(np.float64(0.3).tobytes(), np.float64(0.9).tobytes(), 1)
    assert post("/v1/binary/file", file)["n"] == 2
    assert "checksum" in refused("/v1/binary/file", changed)["msg"]


ZEROS = {"y_true": np.zeros(200_000, int), "y_score": np.zeros(200_000)}
_, VIEW, TEXT = pa.array(["a" * 2000], pa.string_view()).buffers()
LONG = pa.Array.from_buffers(
    pa.string_view(), 1000, [None, pa.py_buffer(VIEW.to_pybytes()[:16] * 1000), TEXT]
)
SWELLING = {
    "zstd": lambda: arrow(ZEROS, compression="zstd"),
    "lz4 stream": lambda: arrow(ZEROS, pa.ipc.new_stream, 1000, compression="lz4"),
    "views of one text": lambda: arrow({"y_true": LONG, "y_pred": LONG}),
    "views of one list": lambda: arrow(
        {"y_true": [1] * 1000, "y_score": pa.ListViewArray.from_arrays([0] * 1000, [500] * 1000, [0.5] * 500)}
    ),
    "shared prefixes": lambda: parquet(
        {"y_true": LONG.cast(pa.string()), "y_pred": [1] * 1000},
        use_dictionary=False,
        column_encoding={"y_true": "DELTA_BYTE_ARRAY"},
    ),
}


@pytest.mark.parametrize("way", SWELLING)
def test_small_files_that_swell_are_refused(way):
    file = SWELLING[way]()
    assert len(file) < 200_000
    assert "once decoded" in refused("/v1/binary/file", file, 413, max_parquet_bytes=10**6)["msg"]


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream"])
def test_a_local_file_from_polars(tmp_path, write):
    frame = pl.DataFrame({"a": ["x", "y"], "b": [1, 2]}, {"a": pl.Categorical, "b": pl.Int8})
    getattr(frame, write)(tmp_path / "a", compression="zstd")
    with (tmp_path / "a").open("rb") as stream:
        (block,) = open_stream(stream, Hints(), LIMITS).blocks([1, 0])
    assert [block.cells[index].to_pylist() for index in (0, 1)] == [["x", "y"], [1, 2]]


def test_rows_are_counted_across_batches():
    file = arrow({"y_true": [1] * 9000, "y_score": [0.5] * 8999 + [None]}, pa.ipc.new_stream, rows=70)
    assert refused("/v1/binary/file", file)["loc"] == ["body", 9000, "y_score"]


def test_bands_from_pandas_cut_in_feather(tmp_path):
    frame = pd.DataFrame({"y_true": [1, 0, 1], "y_pred": 1, "age": pd.cut([30, 35, 70], [0, 50, 100])})
    frame.to_feather(tmp_path / "a")
    # In a process of its own: once pandas has registered its types, pyarrow cannot open such a file at all.
    arguments = [
        sys.executable,
        "-m",
        "scoreline",
        "score",
        tmp_path / "a",
        "--group-by=age",
        "--format=json",
    ]
    report = json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)
    assert [(each["value"], each["n"]) for each in report["slices"]] == [("(0, 50]", 2), ("(50, 100]", 1)]
    refused("/v1/binary/file", (tmp_path / "a").read_bytes())


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_durations_as_groups(unit):
    lead = pa.array([6 * 3600, 30 * 3600], pa.duration("s")).cast(pa.duration(unit))
    report = post("/v1/binary/file?group_by=lead", arrow({"y_true": [1, 0], "y_pred": [1, 0], "lead": lead}))
    assert {each["value"] for each in report["slices"]} == {"6:00:00", "1 day, 6:00:00"}


@pytest.mark.parametrize("sizes", [(5, 5), (3, 900), (900, 3), (4, 0)])
@pytest.mark.parametrize(
    "write",
    [
        parquet,
        arrow,
        lambda table: arrow(table, pa.ipc.new_stream),
        lambda table: pl.DataFrame(table).write_ipc(None).getvalue(),
    ],
)
def test_files_that_were_joined_end_to_end_are_refused(tmp_path, write, sizes):
    file = b"".join(
        write({"y_true": np.ones(rows, int), "y_score": np.linspace(0, 1, rows)}) for rows in sizes
    )
    assert "Another file follows" in refused("/v1/binary/file", file)["msg"]
    (path := tmp_path / "joined").write_bytes(file)
    with pytest.raises(scoreline.InputError, match="Another file follows"):
        scoreline.score(path)


def test_a_file_may_hold_its_own_magic_as_text():
    rows = {"y_true": ["PAR1PAR1", "ARROW1ARROW1"], "y_pred": ["PAR1PAR1", "ARROW1ARROW1"]}
    for file in parquet(rows, compression=None, write_page_index=True), arrow(rows):
        assert post("/v1/multiclass/file", file)["n"] == 2


def test_int96_times_are_in_utc_and_may_be_far_away():
    times = np.array(["2026-03-02T01:00", "9000-01-01T12:00"], "datetime64[us]")
    rows = {"y_true": [1, 0], "y_pred": [1, 0], "t": times}
    file = parquet(rows, use_deprecated_int96_timestamps=True, store_schema=False)
    report = post("/v1/binary/file?time=t&timezone=America/New_York", file)
    assert [part["value"] for part in report["slices"]] == ["2026-03-01", "9000-01-01"]


@pytest.mark.parametrize("write", [parquet, arrow])
def test_a_number_in_a_path_picks_an_item_of_a_list(write):
    file = write({"a": [[{"b": 1}, {"b": 2}], [{"b": 3}], None, []]})
    found = columns_of(file, ["a.0.b", "a.1.b"])
    assert (found["a.0.b"], found["a.1.b"]) == ([1, 3, None, None], [2, None, None, None])


def test_a_long_number_in_text_keeps_its_exponent():
    exact = str(Decimal(2.0**-100))
    assert exact.startswith("7.8886") and exact.endswith("E-31") and len(exact) > 70
    report = post("/v1/binary/file", parquet({"y_true": [0, 1], "y_score": [exact, "0.9".ljust(100)]}))
    assert report["metrics"]["roc_auc"] == 1
    file = parquet({"y_true": [1], "y_score": ["0.5".ljust(100) + "or so"]})
    assert "not a number" in refused("/v1/binary/file", file)["msg"]
