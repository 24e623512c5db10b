"""Excel workbooks, as people lay them out."""

import datetime
import io
import zipfile

import openpyxl
import pytest

from tests.helpers import post, refused
from tests.tables import columns_of

ROWS = [["y_true", "y_score"], [1, 0.9], [0, 0.2]]


def workbook(change=lambda book: None, **sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(out)
    return out.getvalue()


def edited(file, part, old, new):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(file)) as source, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as copy:
        assert old in source.read(part)
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(old, new) if name == part else source.read(name))
    return out.getvalue()


def test_a_sheet_with_a_title_margins_and_merged_cells():
    rows = [
        [],
        [None, "Results"],
        [None, "y_true", 7, "site", "day"],
        [None, True, 0.1, "two\nlines", datetime.date(2026, 1, 5)],
        [None, "007", 1e-20, None, "#N/A"],
        [],
        [None, 2.0, "0.5", None, datetime.datetime(2026, 1, 5, 8, 30)],
    ]
    file = workbook(lambda book: book["data"].merge_cells("D4:D5"), data=rows)
    assert columns_of(file, lines=True) == (
        {
            "y_true": ["True", "007", "2"],
            "7": ["0.1", "1e-20", "0.5"],
            "site": ["two\nlines", "two\nlines", ""],
            "day": ["2026-01-05", "", "2026-01-05T08:30:00"],
        },
        [4, 5, 7],
    )


def test_a_fault_is_located_by_the_row_of_the_sheet():
    assert 'Row 5, column "y_score"' in refused("/v1/binary/file", workbook(a=[[], *ROWS, [1, "x"]]))["msg"]
    assert "Row 4: the header is repeated" in refused("/v1/binary/file", workbook(a=ROWS * 2))["msg"]


def test_choosing_a_sheet():
    sheets = {"Notes": [["see"], ["data"]], "Data": ROWS}
    assert "`sheet`" in refused("/v1/binary/file", workbook(**sheets))["msg"]
    assert post("/v1/binary/file?sheet=data", workbook(**sheets))["n"] == 2
    assert post("/v1/columns?sheet=Data", workbook(**sheets))["columns"][0]["values"] == ["1", "0"]
    assert '"Notes", "Data"' in refused("/v1/binary/file?sheet=Rows", workbook(**sheets))["msg"]
    hidden = workbook(lambda book: setattr(book["Notes"], "sheet_state", "hidden"), **sheets)
    assert post("/v1/binary/file", hidden)["n"] == 2


SHEET = "xl/worksheets/sheet2.xml"


def with_shared_text(text, rows, claimed=1):
    """Excel keeps each text once, and cells refer to it."""
    file = edited(workbook(a=[ROWS[0], *[[77, 0.5]] * rows]), SHEET, b't="n"><v>77<', b't="s"><v>0<')
    out = io.BytesIO(file)
    with zipfile.ZipFile(out, "a") as archive:
        archive.writestr("xl/sharedStrings.xml", f'<sst uniqueCount="{claimed}"><si><t>{text}</t></si></sst>')
    return out.getvalue()


def test_shared_texts():
    assert columns_of(with_shared_text("é &amp; a", rows=2))["y_true"] == ["é & a"] * 2


SWELLING = {
    "a cell far away": lambda: edited(workbook(a=ROWS), SHEET, b'r="B3"', b"r = 'xfd1048576'"),
    "a shared text": lambda: with_shared_text("a" * 30_000, rows=100),
    "room for shared texts": lambda: with_shared_text("a", rows=1, claimed=10**12),
    "padding": lambda: edited(workbook(a=ROWS), SHEET, b"<sheetData>", b"<sheetData>" + b" " * 10**6),
}


@pytest.mark.parametrize("way", SWELLING)
def test_small_workbooks_that_swell_are_refused(way):
    assert "once decoded" in refused("/v1/binary/file", SWELLING[way](), 413, max_parquet_bytes=10**6)["msg"]


def test_other_archives_are_named():
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("a.csv", "y_true\n1\n")
    assert "zip archive" in refused("/v1/binary/file", out.getvalue())["msg"]
