"""Encodings, and the dialects of delimited text."""

import csv
import gzip
import io
import random
import subprocess
import sys

import numpy as np
import pytest

from scoreline.errors import InputError
from scoreline.readers import delimited
from scoreline.readers import table as text
from scoreline.readers.table import Hints
from tests.commands import command
from tests.helpers import codes, post, refused
from tests.tables import columns_of

LATIN = ["Orléans", "€", "É", "£5", "±", "µg", "“q”", "–", "½", "ÄÖÜ", "ß", "™", "°C", "\xa0", "Œ"]
OTHER = ["日本", "😀", "Привет", "مرحبا", "≥5", "→", "e\u0301", "猫"]


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_encodings_are_told_apart_wherever_the_first_accent_is(monkeypatch, encoding):
    draw = random.Random(encoding)
    for _ in range(300):
        monkeypatch.setattr(text, "BLOCK_BYTES", draw.choice([64, 100, 2**21]))
        words = draw.sample(LATIN if encoding == "cp1252" else LATIN + OTHER, 2)
        cells = ["x"] * draw.choice([0, 3, 40]) + draw.choices(words, k=draw.choice([1, 9]))
        delimiter, quote = draw.choice(",;\t|"), draw.choice(["", '"'])
        rows = [["y", "p", draw.choice(["site", *words])], *(["1", "0.25", cell] for cell in cells)]
        file = "".join(delimiter.join(quote + cell + quote for cell in row) + "\n" for row in rows)
        decoded = b"".join(text.as_utf8(io.BytesIO(file.encode(encoding)), Hints()))
        assert decoded.decode("utf-8-sig") == file


@pytest.mark.parametrize(("encoding", "label"), [("cp1251", "кот"), ("shift_jis", "表"), ("utf-32-be", "猫")])
def test_a_named_encoding(encoding, label):
    file = f"y_true,y_pred\n{label},{label}\n".encode(encoding)
    assert post(f"/v1/multiclass/file?encoding={encoding}", file)["confusion_matrix"]["labels"] == [label]
    assert "`encoding`" in refused("/v1/multiclass/file?encoding=ascii", file)["msg"]


@pytest.mark.parametrize("route", ["", "/diagnose"])
def test_the_answer_names_an_encoding_that_was_assumed(route):
    file = "y_true,y_pred\nкот,кот\nдом,кот\n"
    path = f"/v1/multiclass{route}/file"

    def report(path, body):
        answer = post(path, body)
        return answer["report"] if route else answer

    assert "Windows-1252" in report(path, file.encode("cp1251"))["warnings"][0]["message"]
    assert "encoding_assumed" not in codes(report(f"{path}?encoding=cp1251", file.encode("cp1251")))
    assert "encoding_assumed" not in codes(report(path, file.encode("utf-16")))


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (r'"say \"hi\", twice"', 'say "hi", twice'),
        (r'"5\",6"', '5",6'),
        (r'"ends in \""', 'ends in "'),
        (r'"C:\"', "C:\\"),
        (r'"{""a"": ""x\""y""}"', r'{"a": "x\"y"}'),
    ],
)
def test_a_backslash_escapes_a_quote_only_where_standard_csv_cannot_be_meant(cell, text):
    assert columns_of(f"y_true,note,b\n1,{cell},x\n0,plain,y\n")["note"] == [text, "plain"]


@pytest.mark.parametrize("name", ["klingon", "zlib", "punycode", "undefined", "%00"])
def test_what_is_no_encoding(name):
    assert refused(f"/v1/binary/file?encoding={name}", "y_true\n")["loc"] == ["query", "encoding"]


def test_a_change_of_encoding_in_a_long_file_is_located(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    with pytest.raises(InputError, match=r"Line 102: .*utf-8.*`encoding`"):
        list(text.as_utf8(io.BytesIO("é\n".encode() + b"a\n" * 100 + b"\xe9\n"), Hints()))


def test_long_cells_are_read_and_the_limit_of_the_csv_module_stays():
    note = "a,\n" * 100_000 + "b"
    assert columns_of(f'y_true,note\n1,"{note}"\n')["note"] == [note]
    default = subprocess.check_output([sys.executable, "-c", "import csv; print(csv.field_size_limit())"])
    assert csv.field_size_limit() == int(default) < len(note)


TABLE = {"ill": ["1", "0", "1"], "state": ["very ill", 'so "well"', "ill"], "risk": ["0.8", "0.3", "0.4"]}
WRITE_TABLE = {
    "row names": '"ill" "state" "risk"\n"1" 1 "very ill" 0.8\n"2" 0 "so \\"well\\"" 0.3\n"b" 1 "ill" 0.4\n',
    "none": '"ill" "state" "risk"\n1 "very ill" 0.8\n0 "so \\"well\\"" 0.3\n1 "ill" 0.4\n',
    "commas": '"ill","state","risk"\n"1",1,"very ill",0.8\n"2",0,"so ""well""",0.3\n"3",1,"ill",0.4\n',
    "tabs, unquoted": 'ill\tstate\trisk\n1\t1\tvery ill\t0.8\n2\t0\tso "well"\t0.3\n7\t1\till\t0.4\n',
    "aligned": ' ill  state   risk\n   1 "very ill"  0.8\n   0  "so ""well""" 0.3\n   1  ill     0.4\n',
}


@pytest.mark.parametrize("expected", [["ill", "risk"], []])
@pytest.mark.parametrize("way", WRITE_TABLE)
def test_write_table(way, expected):
    assert columns_of(WRITE_TABLE[way], expected) == TABLE


@pytest.mark.parametrize(
    "file",
    [
        "y_true,y_score\n1,0,9\n2,0,1\n3,0,4\n",
        "y_true\ty_score\n1\t0.9\tnote\n0\t0.2\tnote\n1\t0.3\tnote\n",
        '"y_true" "y_score"\n"a" 0.9 1\n"a" 0.2 0\n',
    ],
)
def test_an_extra_cell_is_not_taken_for_a_row_name(file):
    assert "has 3 cells and the header has 2" in refused("/v1/binary/file", file)["msg"]


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize("names", [["y_true", "y_score"], []])
def test_savetxt(delimiter, names):
    file, rows = io.StringIO(), [[1, 0.8], [0, 0.3], [1, 0.1]]
    np.savetxt(file, rows, delimiter=delimiter, header=delimiter.join(names))
    found = columns_of(file.getvalue(), names)
    assert list(found) == (names or ["column_1", "column_2"])
    assert np.array(list(found.values()), float).T.tolist() == rows


def test_a_name_that_starts_like_a_comment_can_be_asked_for():
    assert list(columns_of("# right,y_score\n1,0.5\n", ["# right"])) == ["# right", "y_score"]
    assert columns_of("# y_true,b\ny_true,b\n1,2\n") == {"y_true": ["1"], "b": ["2"]}


def test_rows_keep_their_lines_among_empty_ones():
    file = 'y_true,b\n\n,\n"",""\n \n," "\n"",\n1,2\n\n"",""""\n\n\n3,4'
    assert columns_of(file, lines=True) == ({"y_true": ["1", "", "3"], "b": ["2", '"', "4"]}, [8, 10, 13])


def test_wide_blocks_are_read_alike(monkeypatch):
    file = 'y_true,b,\n1,"x, y",\n0,,\n1,NA,\n'
    monkeypatch.setattr(delimited, "ROOM_BYTES", 0)
    assert columns_of(file) == {"y_true": ["1", "0", "1"], "b": ["x, y", "", "NA"]}


def test_spaces_inside_cells_delimit_nothing():
    assert columns_of("y_true\nbig cat\nsmall dog\n") == {"y_true": ["big cat", "small dog"]}
    assert list(columns_of("the text,the label\na b c,x y\nd e f,x y\n", [])) == ["the text", "the label"]


WEKA = "/v1/multiclass/file?y_true=actual&labels=1:green&labels=2:ripe&y_score=distribution"


@pytest.mark.parametrize(
    ("query", "file"),
    [
        (
            "&y_score=distribution_2",
            "inst#,actual,predicted,error,distribution,\n1,1:green,1:green,,*1,0\n"
            "2,1:green,2:ripe,+,0.3,*0.7\n3,2:ripe,2:ripe,,0.4,*0.6\n\n",
        ),
        (
            "",
            "\n=== Predictions on test data ===\n\n    inst#     actual  predicted error distribution\n"
            "        1    1:green    1:green       *1,0 \n        2    1:green     2:ripe   +   0.3,*0.7 \n"
            "        3     2:ripe     2:ripe       0.4,*0.6 \n\n",
        ),
    ],
)
def test_weka(query, file):
    metrics = post(WEKA + query, file)["metrics"]
    assert metrics["accuracy"] == 2 / 3
    assert metrics["log_loss"] == pytest.approx(-np.log(0.3 * 0.6) / 3)


@pytest.mark.parametrize("start", ["y_true,y_score\n1,0.5\n1,0.5\n", '{"y_true": 1, "y_score": 0.5}\n' * 2])
def test_empty_lines_count_against_the_limit_on_rows(start):
    file = gzip.compress((start + "\n" * 50_000).encode())
    assert post("/v1/binary/file", file)["n"] == 2
    assert "empty lines" in refused("/v1/binary/file", file, max_rows=49_999)["msg"]


@pytest.mark.parametrize("site", ["a", "ab", "é"])
def test_a_stray_nul_is_located(site):
    file = f"y_true,y_score,site\n1,0.9,b\n0,0.2,{site}\0\n1,0.4,b\n"
    assert "Line 3: this is not text" in refused("/v1/binary/file", file)["msg"]


def test_the_command_names_an_assumed_encoding_once_when_it_scores_in_blocks(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes("y_true,y_pred,site\n1,1,Orléans\n0,1,Orléans\n".encode("cp1252"))
    report = command("score", tmp_path, "--exact-rows", 1, "--format", "json").json
    assert (report["n"], codes(report).count("encoding_assumed")) == (4, 1)


@pytest.mark.slow
def test_a_plain_file_does_not_wait_for_the_slow_imports(tmp_path):
    (path := tmp_path / "rows.csv").write_text("y_true,y_score,site\nham,0.2,a\nspam,0.9,b\n")
    arguments = ["-X", "importtime", "-m", "scoreline", "score", path, "--pos-label=spam", "--group-by=site"]
    done = subprocess.run([sys.executable, *arguments], capture_output=True, check=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyarrow.csv" in imported
    assert not imported & {"pyarrow._compute_docstrings", "pyarrow.dataset", "pyarrow.parquet", "chardet"}


@pytest.mark.parametrize("block_bytes", [40, 41, 64, 2**21])
def test_a_cell_of_several_lines_may_span_blocks(monkeypatch, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    note = "one, two, three\n" * 9
    file = f'y_true,note\n1,a\n0,"{note}"\n1,b\n'
    assert columns_of(file, lines=True) == ({"y_true": ["1", "0", "1"], "note": ["a", note, "b"]}, [2, 3, 13])
    with pytest.raises(InputError, match="Line 14: a quote opens"):
        columns_of(f'{file}0,"{note}')


def test_rows_after_a_block_of_white_space_are_not_lost(monkeypatch, tmp_path):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    for name, start in ("a", ""), ("b", "\n" * 100):
        (tmp_path / name).write_text(f"{start}y_true,y_pred\n1,1\n")
    assert "white space" in command("score", tmp_path).err
