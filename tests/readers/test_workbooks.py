"""Excel workbooks, as people lay them out."""

import datetime
import io
import zipfile

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from openpyxl.worksheet.table import Table
from openpyxl.xml.constants import SHEET_MAIN_NS

from tests.helpers import codes, post, refused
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
            "y_true": [True, "007", 2],
            "7": [0.1, 1e-20, "0.5"],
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
    assert post("/v1/binary/file", workbook(**sheets))["n"] == 2
    assert "`sheet`" in refused("/v1/binary/file", workbook(**sheets, More=ROWS))["msg"]
    assert "`sheet`" in refused("/v1/columns", workbook(**sheets))["msg"]
    assert post("/v1/binary/file?sheet=data", workbook(**sheets))["n"] == 2
    assert post("/v1/columns?sheet=Data", workbook(**sheets))["columns"][0]["values"] == ["1", "0"]
    assert '"Notes", "Data"' in refused("/v1/binary/file?sheet=Rows", workbook(**sheets))["msg"]
    hidden = workbook(lambda book: setattr(book["Notes"], "sheet_state", "hidden"), Notes=ROWS[:2], Data=ROWS)
    assert post("/v1/binary/file", hidden)["n"] == 2


SHEET = "xl/worksheets/sheet2.xml"


def with_shared_text(text, rows, claimed=1):
    """Excel keeps each text once, and cells refer to it."""
    file = edited(workbook(a=[ROWS[0], *[[77, 0.5]] * rows]), SHEET, b't="n"><v>77<', b't="s"><v>0<')
    out = io.BytesIO(file)
    with zipfile.ZipFile(out, "a") as archive:
        archive.writestr(
            "xl/sharedStrings.xml",
            f'<sst xmlns="{SHEET_MAIN_NS}" uniqueCount="{claimed}"><si><t>{text}</t></si></sst>',
        )
    return out.getvalue()


def test_shared_texts():
    assert columns_of(with_shared_text("é &amp; a", rows=2, claimed=10**12))["y_true"] == ["é & a"] * 2
    runs = "a_x000D_</t><r><rPr/><t>b</t></r><rPh><t>guide</t></rPh><t>c"
    assert columns_of(with_shared_text(runs, rows=1))["y_true"] == ["a\rbc"]


SWELLING = {
    "a shared text": lambda: with_shared_text("a" * 30_000, rows=100),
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


def sheet_of(rows, change):
    return workbook(lambda book: change(book["a"]), a=rows)


@pytest.mark.parametrize("place", ["T1048576", "XFD1048576", "XFD2"])
def test_a_cell_far_away_costs_nothing(place):
    coloured = sheet_of(ROWS, lambda sheet: setattr(sheet[place], "style", "Good"))
    stray = sheet_of(ROWS, lambda sheet: sheet.__setitem__(place, "x"))
    for file in coloured, stray:
        assert post("/v1/binary/file", file, max_parquet_bytes=10**5)["n"] == 2


def test_a_number_is_not_read_as_text():
    file = workbook(a=[["y_true", "y_pred", "w"], [1, 1, 1.125], [0, 0, "2,5"], ["1", 0, 3]])
    matrix = post("/v1/binary/file?sample_weight=w&decimal=comma", file)["confusion_matrix"]
    assert (matrix["tp"], matrix["tn"], matrix["fn"]) == (1.125, 2.5, 3)
    halves = workbook(a=[["y_true", "y_pred"], [0.5, "0.5"], [1, 1.5]])
    assert post("/v1/multiclass/file", halves)["confusion_matrix"]["labels"] == ["0.5", "1", "1.5"]


@pytest.mark.parametrize("from_1904", [False, True])
def test_times_keep_their_kind(from_1904):
    times = [datetime.date(1999, 12, 31), datetime.time(8, 30), datetime.timedelta(hours=30), 0.25]

    def change(book):
        book.epoch = CALENDAR_MAC_1904 if from_1904 else book.epoch
        book["a"]["A5"].number_format = '[Red]0.00" days"'

    file = workbook(change, a=[["y_true"], *([each] for each in times)])
    assert columns_of(file)["y_true"] == ["1999-12-31", "08:30:00", "1 day, 6:00:00", 0.25]


def test_formulas_count_only_once_they_are_calculated():
    file = workbook(a=[["y_true", "y_score", "y_pred"], [1, 0.9, "=1*1"], [0, 0.2, "=2*0"]])

    def saved(first, second):
        once = edited(file, SHEET, b"1*1</f><v />", b"1*1</f><v>%d</v>" % first)
        return edited(once, SHEET, b"2*0</f><v />", b"2*0</f><v>%d</v>" % second)

    # openpyxl saves no value, and XlsxWriter saves 0.
    for uncalculated in file, saved(0, 0):
        problem = refused("/v1/binary/file?missing=drop", uncalculated)
        assert (problem["loc"], "never calculated" in problem["msg"]) == (["body", 2, "y_pred"], True)
        assert post("/v1/binary/file?y_score=y_score", uncalculated)["n"] == 2
        assert len(post("/v1/columns", uncalculated)["columns"]) == 3
    assert post("/v1/binary/file", saved(1, 0))["metrics"]["accuracy"] == 1
    by_excel = edited(saved(0, 0), "xl/workbook.xml", b'fullCalcOnLoad="1"', b"")
    assert post("/v1/binary/file", by_excel)["metrics"]["accuracy"] == 0.5


def test_a_declared_row_of_totals_is_left_out():
    table = Table(displayName="t", ref="A1:B4", totalsRowCount=1)
    file = sheet_of([*ROWS, [1, "=SUBTOTAL(109,[y_score])"]], lambda sheet: sheet.add_table(table))
    assert post("/v1/binary/file", file)["n"] == 2


def test_cells_merged_down_and_across():
    rows = [["a", "b", "y_true"], ["n", None, 1], [None, None, 0], ["heading"], ["s", "t", 1]]
    file = sheet_of(rows, lambda sheet: (sheet.merge_cells("A2:B3"), sheet.merge_cells("A4:C4")))
    assert columns_of(file) == {
        "a": ["n", "n", "heading", "s"],
        "b": ["n", "n", "", "t"],
        "y_true": [1, 0, "", 1],
    }


def test_hidden_rows_are_counted_and_named():
    report = post(
        "/v1/binary/file", sheet_of(ROWS, lambda sheet: setattr(sheet.row_dimensions[3], "hidden", True))
    )
    assert (report["n"], codes(report)[0]) == (2, "hidden_rows")
    assert "hides 1 of its 2 rows" in report["warnings"][0]["message"]


def test_a_sheet_without_a_header():
    assert columns_of(workbook(a=ROWS[1:]), []) == {"column_1": [1, 0], "column_2": [0.9, 0.2]}


def test_workbooks_that_were_joined_end_to_end_are_refused():
    assert "joined end to end" in refused("/v1/binary/file", 2 * workbook(rows=ROWS))["msg"]


def test_a_diagnosis_ignores_a_formula_in_a_column_that_it_was_not_given():
    file = workbook(rows=[["y_true", "y_pred", "note"], [1, 0, "=1+1"], [0, 0, "=1+1"]])
    assert len(post("/v1/binary/diagnose/file", file)["mistakes"]) == 1
