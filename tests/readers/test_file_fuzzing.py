"""Damaged files are read or refused, never a crash, and fast readers agree with plain ones."""

import io
import json
import random
import zipfile
from itertools import product

import pyarrow as pa
import pytest

from scoreline.errors import InputError
from scoreline.operations.score import SCORE
from scoreline.readers import json_files
from scoreline.readers.delimited import DelimitedTable
from scoreline.readers.inputs import Inputs, Upload
from scoreline.readers.requests import validate_spec
from scoreline.readers.sources import TableReader, list_columns
from scoreline.schemas.specs import ReadingOptions
from scoreline.tasks import registry
from scoreline.tasks.loading import load_dataset
from tests.data.test_score_columns import VECTORS
from tests.readers.test_arrow_files import arrow
from tests.readers.test_files import WAYS, frame, write
from tests.readers.test_workbooks import SHEET, edited, workbook
from tests.tables import LIMITS, columns_of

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
    "lists": 'y_true,y_score,note\n[1 0],"(2,[0],[1.0])",a\n"[True, False]",[0.5 0.5],b\n',
    "vectors": arrow({"y_true": [[1, 0]] * 4, "y_score": VECTORS}),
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


def load(task, file, **fields):
    inputs = Inputs([Upload(None, file)])
    spec = validate_spec(SCORE.schemas[task].request, task, fields, inputs, LIMITS)
    return load_dataset(registry.TASKS[task], TableReader(task, spec, LIMITS).read(inputs), LIMITS)


READINGS = [
    lambda file: load("binary", file, group_by=["note"]),
    lambda file: load("multilabel", file, missing="drop", normalize_labels=True),
    lambda file: list_columns(Upload(None, file), ReadingOptions.model_construct(), LIMITS),
]


@pytest.mark.parametrize("way", FILES)
def test_fuzzed_files_never_crash(way):
    refusals = 0
    for file, read in product(mutations(FILES[way], 30 if way == "workbook" else 100, MARKS), READINGS):
        try:
            read(file)
        except InputError:
            refusals += 1
    assert refusals


def test_fuzzed_sheets_never_crash():
    sheet = zipfile.ZipFile(io.BytesIO(FILES["workbook"])).read(SHEET)
    changed = mutations(sheet, 200, [b"", b"0", b"9", b"999999", b"ZZ", b"-", b"s", b'"'])
    assert len({outcome(edited(FILES["workbook"], SHEET, sheet, each)) for each in changed}) > 5


@pytest.mark.parametrize("way", ["CRLF", "quotes", "spaces", "JSON Lines"])
def test_fast_and_plain_readers_agree(monkeypatch, way):
    files = list(mutations(FILES[way], 500, [b"", b'"', b'""', b",", b"\n", b" ", b"x", b"\\", b"\t"]))
    fast = list(map(outcome, files))
    monkeypatch.setattr(DelimitedTable, "_regular", lambda *arguments: None)
    monkeypatch.setattr(json_files, "parse_rows", lambda run: None)
    for file, found in zip(files, fast, strict=True):
        assert outcome(file) == found, file
