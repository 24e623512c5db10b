"""Damaged files are read or refused, never a crash, and fast readers agree with plain ones."""

import io
import json
import random
import zipfile
from contextlib import suppress

import pyarrow as pa
import pytest

from scoreline.errors import InputError
from scoreline.readers.tables import json_rows
from scoreline.readers.tables.delimited import DelimitedTable
from tests.helpers import send
from tests.tables import columns_of
from tests.test_arrow_files import arrow
from tests.test_files import WAYS, frame, write
from tests.test_workbooks import SHEET, edited, workbook

SMALL = [["y_true", "y_score", "note"], *([str(i % 2), f"0.{i}5", f"n{i}"] for i in range(8))]
MARKS = [b"", *(bytes([byte]) for byte in b'",;\n\r[]{}: \0\xff\x7f\x011e-')]
FILES = {
    **{
        way: WAYS[way](SMALL)
        for way in (
            "quotes",
            "CRLF",
            "UTF-16",
            "semicolons and decimal commas",
            "JSON Lines",
            "Parquet",
            "gzip",
        )
    },
    **{
        orient: frame(SMALL).to_json(orient=orient)
        for orient in ("records", "columns", "index", "split", "table", "values")
    },
    "spaces": write(SMALL, delimiter=" "),
    "Arrow file": arrow(frame(SMALL).astype({"note": "category"}), compression="lz4"),
    "Arrow stream": arrow(frame(SMALL), pa.ipc.new_stream),
    "workbook": workbook(a=SMALL),
}


def mutations(file, count, alphabet):
    generator = random.Random(0)
    for _ in range(count):
        damaged = bytearray(file if isinstance(file, bytes) else file.encode())
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(damaged))
            damaged[at : at + generator.randrange(2)] = generator.choice(alphabet)
        yield bytes(damaged)


def outcome(file):
    try:
        columns, lines = columns_of(file, ["y_true", "y_score"], lines=True)
    except InputError as error:
        return str(error)
    # Padding is dropped when cells are read.
    return json.dumps(
        [{name: [str(cell).strip() for cell in cells] for name, cells in columns.items()}, lines]
    )


@pytest.mark.parametrize("way", FILES)
def test_fuzzed_files_never_crash(way):
    statuses = set()
    for number, file in enumerate(mutations(FILES[way], 150, MARKS)):
        with suppress(InputError):
            columns_of(file)
        if number < 5:
            for path in ("/v1/binary/file?group_by=note", "/v1/multilabel/file", "/v1/columns"):
                statuses.add(send(path, file).status_code)
    assert {200, 400, 413, 422} >= statuses != set()


def test_fuzzed_sheets_never_crash():
    sheet = zipfile.ZipFile(io.BytesIO(FILES["workbook"])).read(SHEET)
    changed = mutations(sheet, 100, [b"", b"0", b"9", b"999999", b"ZZ", b"-", b"s", b'"'])
    assert len({outcome(edited(FILES["workbook"], SHEET, sheet, each)) for each in changed}) > 5


@pytest.mark.parametrize("way", ["CRLF", "quotes", "spaces", "JSON Lines"])
def test_fast_and_plain_readers_agree(monkeypatch, way):
    files = list(mutations(FILES[way], 500, [b"", b'"', b'""', b",", b"\n", b" ", b"x", b"\\", b"\t"]))
    fast = list(map(outcome, files))
    monkeypatch.setattr(DelimitedTable, "_regular", lambda *arguments: None)
    monkeypatch.setattr(json_rows, "parse_fast", lambda *arguments, by_line: None)
    for file, found in zip(files, fast, strict=True):
        assert outcome(file) == found, file
