"""Files as people save them give the answer of a clean one; anything doubtful is refused by line."""

import csv
import gzip
import io
import json
import re
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scoreline
from scoreline.readers import table as text_lines
from tests.commands import command
from tests.helpers import client, codes, post, problem_of, random_request, refused, without
from tests.references import REFERENCES


def write(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return out.getvalue()


def with_commas(rows):
    return [[re.sub(r"^(\d+)\.(\d)", r"\1,\2", cell) for cell in row] for row in rows]


def frame(rows):
    return pd.read_csv(io.StringIO(write(rows)))


def parquet(table, **options):
    out = io.BytesIO()
    pq.write_table(pa.table(table), out, **options)
    return out.getvalue()


def without_encoding(answer, assumed):
    """The answer without its first warning, which names the encoding if that was not Unicode."""
    assert (codes(answer)[:1] == ["encoding_assumed"]) == assumed
    return answer | {"warnings": answer["warnings"][assumed:]}


WAYS = {
    "semicolons and decimal commas": lambda rows: write(with_commas(rows), delimiter=";"),
    "quoted decimal commas": lambda rows: write(with_commas(rows)),
    "semicolons and points": lambda rows: write(rows, delimiter=";"),
    "tabs": lambda rows: write(rows, delimiter="\t"),
    "bars": lambda rows: write(rows, delimiter="|"),
    "BOM": lambda rows: write(rows).encode("utf-8-sig"),
    "UTF-16": lambda rows: write(rows, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda rows: write(rows).encode("utf-16-be"),
    "Windows-1252": lambda rows: write([[*row, "café €"[: 4 + i % 3]] for i, row in enumerate(rows)]).encode(
        "cp1252"
    ),
    "CRLF": lambda rows: write(rows, lineterminator="\r\n"),
    "CR": lambda rows: write(rows, lineterminator="\r"),
    "no last newline": lambda rows: write(rows).rstrip(),
    "quotes": lambda rows: write(rows, quoting=csv.QUOTE_ALL),
    "spaces": lambda rows: write([[f" {cell} " for cell in row] for row in rows]),
    "spaces before quotes": lambda rows: write(rows, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "empty rows": lambda rows: write([[], *rows[:3], [], [""] * len(rows[0]), ["  "], *rows[3:], [], []]),
    "a title": lambda rows: 'Results, "final" 5" run\nExported 2026-01-05\n\n' + write(rows),
    "Excel's sep line": lambda rows: "sep=;\n" + write(rows, delimiter=";"),
    "letter case": lambda rows: write([[name.swapcase() for name in rows[0]], *rows[1:]]),
    "an index column": lambda rows: write([[i - 1 if i else "", *row] for i, row in enumerate(rows)]),
    "a trailing delimiter": lambda rows: write([rows[0], *([*row, ""] for row in rows[1:])]),
    "notes over two lines": lambda rows: write(
        [[*row, f'a "note",\nline {i}'] for i, row in enumerate(rows)]
    ),
    "a line break in a name": lambda rows: write([["a\nnote" * (not i), *row] for i, row in enumerate(rows)]),
    "remarks under no name": lambda rows: write([[*row, "see" * (i == 2)] for i, row in enumerate(rows)]),
    "Spark's quotes": lambda rows: write(
        [[*row, f'a "note", {i}\\' * (i % 2) or "note"] for i, row in enumerate(rows)],
        escapechar="\\",
        doublequote=False,
        quoting=csv.QUOTE_ALL,
    ),
    "a backslash before a closing quote": lambda rows: write([["C:\\a,b\\", *row] for row in rows]),
    "gzip": lambda rows: gzip.compress(write(rows).encode()),
    "JSON Lines": lambda rows: "".join(json.dumps(row) + "\n" for row in frame(rows).to_dict("records")),
    "Parquet": lambda rows: parquet(frame(rows), row_group_size=97),
    "gzipped Parquet": lambda rows: gzip.compress(parquet(frame(rows))),
}


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("way", WAYS)
def test_real_files_saved_in_other_ways(shared, way, name):
    task, query, _ = REFERENCES[name]
    clean, path = (shared / "data" / name).read_text(), f"/v1/{task}/file?{urlencode(query)}"
    found = post(path, WAYS[way](list(csv.reader(clean.splitlines()))))
    assert without_encoding(found, way == "Windows-1252") == post(path, clean)


@pytest.mark.parametrize("block_bytes", [301, 2**21])
@pytest.mark.parametrize("way", WAYS)
def test_a_file_gives_the_answer_of_its_json_wherever_blocks_end(monkeypatch, way, block_bytes):
    monkeypatch.setattr(text_lines, "BLOCK_BYTES", block_bytes)
    request = random_request("binary", 0, weighted=True)
    request["y_true"] = [["Müller", "naïve"][label] for label in request["y_true"]]
    rows = [list(request), *([str(cell) for cell in row] for row in zip(*request.values(), strict=True))]
    report = post("/v1/binary/file?pos_label=naïve&sample_weight=sample_weight", WAYS[way](rows))
    report = without_encoding(report, way == "Windows-1252")
    assert report["columns"] == list(request)
    assert without(report, "columns") == without(
        post("/v1/binary", request | {"pos_label": "naïve"}), "columns"
    )


@pytest.mark.parametrize(
    ("yes", "no"), [("TRUE", "FALSE"), ("True", "false"), ("1.0", "0.0"), ("1,0", "0,0"), ("1", "0")]
)
def test_spellings_of_zero_and_one(yes, no):
    report = post("/v1/binary/file?pos_label=TRUE", f"y_true;y_pred\n{yes};1\n{no};{yes}\n{no};0\n")
    assert report["confusion_matrix"]["matrix"] == [[1, 1], [0, 1]]


def test_other_text_stays_as_written():
    labels = ["007", "7", "NA", "null", "9007199254740993"]
    file = write([["y_true", "y_pred"], *([label] * 2 for label in labels)])
    report = post("/v1/multiclass/file?" + "&".join(f"labels={label}" for label in sorted(labels)), file)
    assert report["confusion_matrix"]["labels"] == sorted(labels)


def test_columns_are_used_by_default_only_as_documented():
    file = "y_true,y_pred,y_score,count,site\n1,0,0.9,5,a\n0,0,0.1,5,\n"
    assert post("/v1/binary/file", file)["columns"] == ["y_true", "y_pred", "y_score"]
    report = post("/v1/binary/file?y_score=y_score&count=count&group_by=site", file)
    assert (report["columns"], report["confusion_matrix"]["tp"]) == (
        ["y_true", "y_score", "count", "site"],
        5,
    )
    assert [part["value"] for part in report["slices"]] == ["a", None]


@pytest.mark.parametrize(
    ("query", "file", "n"),
    [
        ("decimal=point", 'y_true,y_score,n\n1,0.5,"1,234"\n', 1234),
        ("decimal=comma", "y_true;y_score;n\n1;0,5;1.234\n", 1234),
        ("", "y_true;y_score;n\n1;0,5;2,000\n", 2),
        ("", "y_true;y_score;n\n1;0,5;1.234\n", 1234),
        ("", 'y_true,y_score,n\n1,0.5,"1,234"\n', 1234),
        ("", 'y_true,y_score,n\n1,1,"1,234,567"\n', 1234567),
        ("", "y_true;y_score;n\n1;1;1.234,0\n", 1234),
        ("", "y_true;y_score;n\n1;1;1\N{NARROW NO-BREAK SPACE}234\n0;0;2'000\n", 3234),
        ("", "y_true,y_score,n\n1,０．５,１２\n", 12),
    ],
)
def test_thousands(query, file, n):
    assert post(f"/v1/binary/file?count=n&{query}", file)["n"] == n


HEAD = "y_true,y_score\n"
REFUSALS = [
    (HEAD + "1,0.9\n\n0,\n", [4, "y_score"], "empty"),
    (HEAD + "1,0.9\n,0.1\n", [3, "y_true"], "empty"),
    (HEAD + "1,0.9\n0,n/a\n", [3, "y_score"], "not a number"),
    (HEAD + "1,0.9\n0,1²\n", [3, "y_score"], "not a number"),
    (HEAD + "1,0.9\n0,1 23\n", [3, "y_score"], "not a number"),
    (HEAD + '1,0.9\n0,"none, sorry"\n', [3, "y_score"], "`missing_values`"),
    (HEAD + "1,0.9\n0,NaN\n", [3, "y_score"], "finite"),
    (HEAD + "1,90%\n0,45\n", [3, "y_score"], "percent sign"),
    (HEAD + "1,90%\n0,%\n", [3, "y_score"], "not a number"),
    ("title\n" + HEAD + "1,0.9\n0,0.2\n\n2,0.1\n", [6, "y_true"], "third label"),
    ('y_true,y_score,note\n1,0.9,"a\nb"\n0,x,c\n', [4, "y_score"], "not a number"),
    (HEAD + "1,0,9\n", [2], "decimal commas"),
    (HEAD + "1,0.9\n0\n", [3], "cut short"),
    (HEAD + "1,0.9\n" + HEAD, [3], "repeated"),
    (f"\ufeff{HEAD}1,0.9\n" * 2, [3], "repeated"),
    (HEAD + "1,0.9\ny_score,y_true\n0.1,0\n", [3], "repeated"),
    ("y_true,y_score,\n1,0,9\n0,0,1\n", [2], "decimal commas"),
    ('y_true\ty_score\ttext\n1\t0.9\t"Great\n0\t0.2\tbad"\n0\t0.1\tok\n', [2], "look like rows"),
    ("y_true\ty_score\n1\t1.000\n0\t35\n", [2, "y_score"], "`decimal`"),
    ("1,0.9\n" + HEAD + "1,0.2\n", [1], "looks like a row"),
    ('y_true,y_score,note\n1,0.9,"open\n0,0.1,b\n', [2], "quote"),
    ('y_true,y_score,note\n1,0.9,"open\n0,0.1,"b\n1,0.3,c\n', [2], "quote"),
    (HEAD + '1,"1,234"\n', [2, "y_score"], "`decimal`"),
    ("y_true;y_score\n1;1.234\n", [2, "y_score"], "`decimal`"),
    ("y_true;y_score\n1;0,9\n0;0.1\n", [3, "y_score"], "decimal mark"),
    (HEAD.encode() + b"\x81,0.1\n", [2], "`encoding`"),
    ("y_true,y_score1,0.90,0.1", [], "--data-binary"),
    ('{"y_true":1,"y_score":1}{"y_true":0,"y_score":0}', [1], "--data-binary"),
    ('{"y_true":1,"y_score":1}\n\n{"y_true":0}\n', [3, "y_score"], "empty"),
    ('{"y_true":1,"y_true":0}\n', [1], "twice"),
    (HEAD, [], "no rows"),
    ("", [], "empty"),
    (b"PK\x03\x04rest", [], "Excel"),
    (parquet({"y_true": [1, 0], "y_score": [0.5, None]}), [2, "y_score"], "empty"),
    (parquet({"y_true": [1, 0.5], "y_score": [0.5, 0.1]}), [2, "y_true"], "`y_score`"),
    (parquet({"y_true": [1, 0], "y_score": [0.5, 0.1]})[:-9], [], "Parquet"),
]


@pytest.mark.parametrize(("file", "loc", "words"), REFUSALS, ids=range(len(REFUSALS)))
def test_refusals(file, loc, words):
    problem = refused("/v1/binary/file", file)
    assert (problem["loc"], words in problem["msg"]) == (["body", *loc], True), problem


@pytest.mark.parametrize(
    ("query", "file", "words"),
    [
        ("", "Title\nlabel;prediction\n1;0,5\n0;0,1\n", '"label", "prediction"'),
        ("y_true=truth", HEAD + "1,0.5\n", '"y_true", "y_score"'),
        ("", "y_true,y_score,y_score\n1,0.5,0.1\n", "both named"),
    ],
)
def test_no_column_is_guessed(query, file, words):
    problem = refused(f"/v1/binary/file?{query}", file)
    assert (problem["loc"][0], words in problem["msg"]) == ("query", True), problem


def test_multilabel_as_flags_or_lists():
    lists = {"y_true": [[], ["a", "b"], ["b"]], "y_score": [[0.1, 0.2], [0.9, 0.3], [0.6, 0.7]]}
    expected = without(post("/v1/multilabel", lists | {"labels": ["a", "b"]}), "columns")
    rows = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    files = [
        (
            "y_true=is_a&y_true=is_b&y_score=a&y_score=b",
            "is_a,is_b,a,b\n0,0,.1,.2\nTRUE,1,.9,.3\n0,1,.6,.7\n",
        ),
        ("labels=a&labels=b", "\n".join(map(json.dumps, rows))),
        ("labels=a&labels=b", write([list(lists), *(map(json.dumps, row.values()) for row in rows)])),
        ("labels=a&labels=b", pd.DataFrame(lists).to_csv()),
        ("labels=a&labels=b", parquet(lists)),
    ]
    for query, file in files:
        assert without(post(f"/v1/multilabel/file?{query}", file), "columns") == expected


def test_parquet_types():
    table = {
        "y_true": pa.array([True, False]),
        "y_pred": pa.array(["TRUE", "1.0"]).dictionary_encode(),
        "y_score": pa.array(["0.3", "0.1"]).cast(pa.decimal128(3, 2)),
        "day": pa.array(np.array(["2026-01-05", "NaT"], "datetime64[D]")),
    }
    report = post("/v1/binary/file?group_by=day", parquet(table))
    assert (report["confusion_matrix"]["fp"], report["curve"][1]["threshold"]) == (1, 0.3)
    assert [part["value"] for part in report["slices"]] == ["2026-01-05", None]


def test_multipart_uploads():
    file = HEAD + "1,0.9\r\n0,0.1\r\n"
    upload = {"files": {"file": ("p.csv", file)}}
    assert client().post("/v1/binary/file", **upload).json() == post("/v1/binary/file", file)
    assert "query" in problem_of(client().post("/v1/binary/file", data={"pos_label": "0"}, **upload))["msg"]
    cut = b'--x\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + file.encode()
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    assert (
        "cut short" in problem_of(client().post("/v1/binary/file", content=cut, headers=headers), 400)["msg"]
    )


@pytest.mark.parametrize("way", ["a title", "JSON Lines", "Parquet"])
def test_listing_columns(way):
    listed = post(
        "/v1/columns", WAYS[way]([["a", "b"], ["x", "0.5"], ["y", "1.0"], ["x", "0.5"], ["x", "0.5"]])
    )
    assert listed == {"columns": [{"name": "a", "values": ["x", "y"]}, {"name": "b", "values": ["0.5", "1"]}]}


def test_a_listed_name_can_be_sent_back():
    file = 'y_true,"Score\N{NO-BREAK SPACE}A\n(new)"\n1,0.9\n0,0.2\n'
    name = post("/v1/columns", file)["columns"][1]["name"]
    assert post(f"/v1/binary/file?{urlencode({'y_score': name})}", file)["n"] == 2


def test_quoted_text_with_line_breaks_and_commas_is_one_cell():
    assert post("/v1/binary/file", 'y_true,y_score,text\n1,0.9,"Fine\nfast, cheap, good"\n0,0.1,\n')["n"] == 2


@pytest.mark.parametrize("cells", [["57%", "56.9%"], ["57,0 %", "56,9\N{NO-BREAK SPACE}%"], ["57%", "0.569"]])
def test_a_percentage_is_the_same_float_as_its_decimal(cells):
    file = write([["y_true", "y_score"], [1, cells[0]], [0, cells[1]]])
    assert post("/v1/binary/file?threshold=0.57", file) == post(
        "/v1/binary/file?threshold=0.57", HEAD + "1,0.57\n0,0.569\n"
    )


@pytest.mark.parametrize(
    ("file", "columns"),
    [
        (
            "label,score\nyes,0.9,\nno,0.1,\nyes,0.6,\n",
            {"label": ["yes", "no"], "score": ["0.9", "0.1", "0.6"]},
        ),
        ("1,0.9\n0,0.1\n1,0.6\n", {"column_1": ["1", "0"], "column_2": ["0.9", "0.1", "0.6"]}),
        ("a7;0,9\nb2;0,1\n", {"column_1": ["a7", "b2"], "column_2": ["0,9", "0,1"]}),
        ("oak\telm\nelm\telm\noak\toak\n", {"column_1": ["oak", "elm"], "column_2": ["elm", "oak"]}),
        ("Results\n0,1\n1,1\n0,0\n", {"column_1": ["0", "1"], "column_2": ["1", "0"]}),
        ("1,\n0,0.1\n1,0.6\n", {"column_1": ["1", "0"], "column_2": ["0.1", "0.6"]}),
        ("text,label\n" + "text,a\nmore,b\n" * 5, {"text": ["text", "more"], "label": ["a", "b"]}),
        ("0,1\n1,0.9\n0,0.1\n", {"0": ["1", "0"], "1": ["0.9", "0.1"]}),
        (
            "label,0,1\na,0.9,0.1\nb,0.3,0.7\n",
            {"label": ["a", "b"], "0": ["0.9", "0.3"], "1": ["0.1", "0.7"]},
        ),
        ("label,guess\noak,elm\nelm,elm\n", {"label": ["oak", "elm"], "guess": ["elm"]}),
    ],
)
def test_the_first_row_is_never_listed_as_the_header(file, columns):
    assert {each["name"]: each["values"] for each in post("/v1/columns", file)["columns"]} == columns


def test_a_file_without_a_header_keeps_all_its_rows():
    assert post("/v1/binary/file?y_true=column_1&y_score=column_2", "1,0.9\n0,0.1\n1,0.6\n")["n"] == 3


@pytest.mark.parametrize("rows", ["yes,0,91\nno,0,12\nyes,0,64\n", "1,0,9\n0,0,125\n"])
def test_listing_a_file_with_unquoted_decimal_commas_is_refused(rows):
    assert "decimal commas" in refused("/v1/columns", "label,score\n" + rows)["msg"]


def test_empty_part_files_are_skipped(tmp_path):
    parts = [b"", HEAD.encode(), (HEAD + "1,0.9\n0,0.1\n").encode(), gzip.compress(b""), b"\n"]
    for number, part in enumerate(parts):
        (tmp_path / f"part-{number}").write_bytes(part)
    assert scoreline.score(tmp_path)["n"] == 2
    with pytest.raises(scoreline.InputError, match="empty"):
        scoreline.score([tmp_path / "part-0", tmp_path / "part-3"])


@pytest.mark.parametrize("more", [[], ["--exact-rows", 1], ["--same-order"]])
def test_ids_must_exist_and_differ_without_a_join(monkeypatch, tmp_path, more):
    monkeypatch.setattr(text_lines, "BLOCK_BYTES", 64)
    rows = "id,y_true,y_pred\n" + "".join(f"r{number},1,1\n" for number in range(40))
    (path := tmp_path / "rows.csv").write_text(rows)
    assert command("score", path, "--id", "id", "--format", "json", *more).json["n"] == 40
    assert 'no column "key"' in command("score", path, "--id", "key", *more).err
    path.write_text(rows + "r1,0,0\n")
    assert (
        'Line 42, column "id": the id "r1" is also on line 3'
        in command("score", path, "--id", "id", *more).err
    )


def test_a_repeated_id_is_found_in_a_part_whose_other_ids_are_longer(tmp_path):
    (tmp_path / "a").write_text("id,y_true,y_pred\nr1,1,1\n")
    (tmp_path / "b").write_text("id,y_true,y_pred\nthe second of three rows,1,1\nr1,0,1\n")
    with pytest.raises(scoreline.InputError, match='the id "r1" is also on line 2'):
        scoreline.score(tmp_path, id="id")


def test_ids_must_differ_in_a_request_and_an_upload():
    problem = refused("/v1/binary/diagnose", {"y_true": [1, 0, 1], "y_pred": [1, 1, 1], "id": ["a", 7, "7"]})
    assert (problem["loc"], problem["type"]) == (["body", "id", 2], "duplicate_id")
    problem = refused("/v1/binary/file?id=id", "id,y_true,y_pred\na,1,1\na,0,1\n")
    assert (problem["loc"], problem["type"]) == (["body", 3, "id"], "duplicate_id")
