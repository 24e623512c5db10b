"""Tables in JSON: the layouts, and the windowed reader against the standard library."""

import json
import random

import pandas as pd
import pytest

import scoreline
from scoreline.errors import InputError
from scoreline.readers import json_files
from scoreline.readers.arrow_types import to_values
from scoreline.readers.table import Hints
from tests.commands import command
from tests.helpers import post, refused
from tests.readers.test_json_reader import KINDS, LIMITS, ODD, plain, strict_loads
from tests.tables import columns_of

TABLE = {"y_true": ["a", "b", None], "0": [0.5, 1.0, 0.25], "out": [{"p": 1}, {"p": 2}, {"p": None}]}


@pytest.mark.parametrize("expected", [["y_true", "0"], []])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_the_orients_of_pandas(orient, indent, expected):
    found = columns_of(pd.DataFrame(TABLE, [7, 3, 5]).to_json(orient=orient, indent=indent), expected)
    assert [int(name) for name in found.pop("index", "")] == ([] if orient == "records" else [7, 3, 5])
    assert found == TABLE | {"out.p": [1, 2, None]}


def test_arrays_of_cells():
    assert columns_of("[[1, 0.5], [0, 0.25]]") == {"column_1": [1, 0], "column_2": [0.5, 0.25]}
    assert columns_of('[["y", "p"], [0, 0.25]]') == {"y": [0], "p": [0.25]}


def test_a_column_with_a_dotted_name_comes_before_a_field():
    assert columns_of('[{"a": {"b": 1, "c": {"d": 3}}, "a.b": 2}, {"a": 5}]') == {
        "a": [{"b": 1, "c": {"d": 3}}, 5],
        "a.b": [2, None],
        "a.c": [{"d": 3}, None],
        "a.c.d": [3, None],
    }


def test_one_line_is_a_row_or_a_table():
    line = '{"y_true": [1, 0], "y_score": [0.9, 0.2]}\n'
    assert post("/v1/binary/file", line)["n"] == 2
    assert post("/v1/multilabel/file", line)["n"] == 1
    assert post("/v1/multiclass/file", '{"y_true": 1, "y_score": [0.1, 0.9]}')["n"] == 1
    assert post("/v1/multilabel/file", '{"y_true": [[1], [0]], "y_score": [[0.1], [0.9]]}')["n"] == 2


def test_a_title_in_brackets_is_not_json():
    assert post("/v1/binary/file", "[draft] results\ny_true,y_score\n1,0.5\n")["n"] == 1


ROW = '{"y_true": 1, "y_score": 0.5}'


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (f"# run 7\n{ROW}\n", "Line 1: invalid JSON"),
        (f"// run 7\n[{ROW}, {ROW}]", "Line 1: invalid JSON"),
        (f"```json\n[\n  {ROW}\n]\n```\n", "Line 1: invalid JSON"),
        (f"[\n{ROW},\n{ROW}\n{ROW}]", "Line 4: invalid JSON"),
        (f"[{ROW}, {ROW}", "cut short"),
        (f"[{ROW}]\n[{ROW}]", "Line 2: more text follows"),
        (f"[{ROW}, 3]", "Row 2: expected a JSON object"),
        (f'[{ROW}, {{"y_true": 0}}]', 'Row 2, column "y_score"'),
        (f'[{{"y_true": 1, "y_true": 0}}, {ROW}]', "given twice"),
        ("[]", "no rows"),
        (f"[{ROW},\n{ROW},]", 'Line 2: invalid JSON at "]": the last value must not be followed by a comma'),
        (f"{ROW}\n{ROW}, {ROW}\n", "Line 2: invalid JSON"),
        (f"{ROW[:-5]}\n{ROW}\n", "Line 1: "),
        ('{"y_true": [1, 0,],\n"y_score": [0.5, 0.1]}', "Line 1: invalid JSON"),
        (f'{{\n"note": "open,\n"samples": [{ROW}]\n}}', "Line 2: invalid JSON"),
        (f'{{"samples": [{ROW}],\n"samples": [{ROW}]}}', 'Line 2: "samples" is given twice'),
        (f'{{"samples": [{ROW}, {ROW}', "cut short"),
        ('[{"a": ' + "[" * 5000 + "]" * 5000 + "}]", "nested more than"),
        ('{"y_true": [1, 0], "y_score": [0.5]}', "has 1 rows"),
        ('{"y_true": [1], "y_score": [0.5], "threshold": 0.7}', '"threshold" is not a list'),
        ('{"y_true": {"0": 1, "1": 0}, "y_score": {"1": 0.5, "0": 0.1}}', "in one order"),
        ('{"columns": ["y_true", "y_score"], "data": [[1, 0.5], [1]]}', "Row 2: expected a list of 2"),
    ],
)
def test_refusals(file, words):
    assert words in refused("/v1/binary/file", file)["msg"]


def right_and_wrong(right, wrong):
    return [{"target": "a", "answer": "a"}] * right + [{"target": "b", "answer": "a"}] * wrong


SCORED = "/v1/multiclass/file?y_true=target&y_pred=answer"
ROWS, OTHER_ROWS = right_and_wrong(3, 1), right_and_wrong(1, 1)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        {"samples": ROWS},
        {"note": "run 7", "samples": ROWS, "failed": [], "labels": ["a", "b"]},
        {"results": {"version": 3, "results": ROWS}},
        {"steps": [{"name": "generate"}], "samples": ROWS, "scores": [{"name": "match"}]},
        # What describes the run may have the name of a column.
        {"target": "a", "answer": "a", "samples": ROWS},
        {"target": ["a", "b"], "samples": ROWS},
        {"run": {"target": "production", "samples": ROWS}},
    ],
)
def test_the_only_list_of_rows_needs_no_naming(document, indent):
    report = post(SCORED, json.dumps(document, indent=indent))
    assert (report["n"], report["metrics"]["accuracy"]) == (4, 0.75)


def test_several_lists_of_rows_are_refused_by_name():
    file = json.dumps({"steps": [{"name": "x"}], "train": OTHER_ROWS, "held": {"test": ROWS}})
    problem = refused(SCORED, file)
    assert ('"train", "held.test"' in problem["msg"], problem["loc"][-1]) == (True, "rows")
    assert '"steps", "train", "held.test"' in refused("/v1/columns", file)["msg"]
    assert '"held.test"' in refused(f"{SCORED}&rows=test", file)["msg"]
    # One length does not make them the columns of a table.
    assert '"a", "b"' in refused(SCORED, json.dumps({"a": ROWS, "b": ROWS}))["msg"]


@pytest.mark.parametrize(
    ("path", "held"),
    [
        ("test", {"test": ROWS}),
        ("results.results", {"results": {"results": ROWS}}),
        ("runs.1.samples", {"runs": [{"samples": OTHER_ROWS}, {"samples": ROWS}]}),
        ("v1.2.samples", {"v1": 0, "v1.2": {"samples": ROWS}}),
        ("columns", {"columns": {"target": list("aaab"), "answer": list("aaaa")}}),
        ("by_id", {"by_id": dict(zip("wxyz", ROWS, strict=True))}),
        ("cells", {"cells": [["target", "answer"], *(list(row.values()) for row in ROWS)]}),
    ],
)
def test_rows_names_the_list(path, held):
    report = post(f"{SCORED}&rows={path}", json.dumps({"train": OTHER_ROWS} | held))
    assert (report["n"], report["metrics"]["accuracy"]) == (4, 0.75)


def test_rows_is_a_field_of_every_interface(tmp_path):
    file, spec = tmp_path / "log.json", tmp_path / "spec.toml"
    file.write_text(json.dumps({"train": OTHER_ROWS, "test": ROWS}))
    spec.write_text('rows = "test"')
    listed = post("/v1/columns?rows=test", file.read_text())["columns"]
    assert [column["name"] for column in listed] == ["target", "answer"]
    report = scoreline.score(file, task="multiclass", y_true="target", y_pred="answer", rows="test")
    assert report["n"] == 4
    flags = ["--task=multiclass", "--y-true=target", "--y-pred=answer", "--format=json"]
    for naming in ("--rows=test", f"--config={spec}"):
        assert command("score", file, *flags, naming).json["n"] == 4


def test_rows_may_not_name_a_column_of_json_lines():
    lines = "".join(json.dumps(row | {"samples": OTHER_ROWS}) + "\n" for row in ROWS)
    assert "Leave `rows` out" in refused(f"{SCORED}&rows=samples", lines)["msg"]


def test_a_number_in_a_path_picks_an_item_of_a_list():
    rows = [
        {"a": [{"b": 1}, {"b": 2}], "c": [["x"]]},
        {"a": [{"b": 3}], "c": [[]]},
        {"a": {"0": {"b": 5}}, "c": "text"},
        {"a": None},
    ]
    found = columns_of(json.dumps(rows), ["a.0.b", "A.1.b", "c.0.0", "a.2.b"])
    assert (found["a.0.b"], found["a.1.b"]) == ([1, 3, 5, None], [2, None, None, None])
    assert (found["c.0.0"], "a.2.b" in found) == (["x", None, None, None], False)


@pytest.mark.parametrize("layout", ["lines", "list", "wrapped"])
def test_a_log_of_long_and_untidy_rows(layout):
    rows = [
        {
            "id": number if number % 2 else f"q{number}",
            "messages": [{"id": "m", "content": 'He said: "}, {"id": [\\' * (20_000 if number == 3 else 50)}],
            "loss": float("nan") if number % 5 else "\ud83d",
            "target": "a",
            "answers": ["a" if number % 4 else "b"],
        }
        for number in range(400)
    ]
    file = {
        "lines": "\n".join(map(json.dumps, rows)),
        "list": json.dumps(rows),
        "wrapped": json.dumps({"stderr": float("nan"), "results": {"results": rows}}, indent=1),
    }[layout]
    report = post("/v1/multiclass/file?y_true=target&y_pred=answers.0", file)
    assert (report["n"], report["metrics"]["accuracy"]) == (400, 0.75)


@pytest.mark.parametrize(("start", "between"), [(b"", b"\n"), (b"[", b",")])
def test_rows_are_streamed(start, between):
    def endless():
        for _ in range(20):
            yield (ROW.encode() + between) * 50_000
        pytest.fail("It read far beyond the first block")

    table = json_files.open_json(start + ROW.encode() + between, endless(), Hints(), LIMITS)
    assert next(table.blocks([0])).lines[0] == 1


def random_rows(draw):
    kind = draw.choice(KINDS)
    shape = draw.choice(
        ['{"a":%s,"b":1}', '{"b": "1:2, {", "a" : %s}', '{"a":{"p":%s}}', '{"a":[{"a":%s},{}]}']
    )
    rows = [shape % kind(draw) for _ in range(draw.choice([2, 3, 20]))]
    if draw.random() < 0.5:
        odd = draw.choice([*ODD, '1,"a":2', r'1,"\u0061":"\u003a"', '1,"c":2', "1e+22", "-" + "9" * 19])
        rows[draw.randrange(len(rows))] = shape % odd
    if draw.random() < 0.1:
        rows[-1] = draw.choice(['{"b":2}', '{"a":1,"a":2}', '{"b":1,"c":2}', rows[-1][:-1]])
    return rows


@pytest.mark.parametrize("window", [9, 70, 2**18])
@pytest.mark.parametrize("layout", ["lines", "list", "wrapped", "index"])
def test_rows_read_as_the_standard_library_reads_them(monkeypatch, layout, window):
    monkeypatch.setattr(json_files, "BLOCK_BYTES", window)
    monkeypatch.setattr(json_files, "SHORT_RUN", 1)
    draw, accepted = random.Random(window), 0
    for _ in range(200):
        rows, comma = random_rows(draw), draw.choice([",", ", ", " ,\n  "])
        text = {
            "lines": "\n".join(rows),
            "list": f"[{comma.join(rows)}]",
            "wrapped": f'{{"n": 1, "rows": [{comma.join(rows)}], "next": [1]}}',
            "index": "{" + comma.join(f'"{place}": {row}' for place, row in enumerate(rows)) + "}",
        }[layout].encode()
        try:
            expected = [strict_loads(row).get("a") for row in rows]
        except ValueError:
            with pytest.raises(InputError):
                first_column(text, draw)
            continue
        assert plain(first_column(text, draw)) == plain(expected), text
        accepted += 1
    assert 100 < accepted < 195


def first_column(text, draw):
    size = draw.choice([7, 1000])
    pieces = (text[start : start + size] for start in range(0, len(text), size))
    table = json_files.open_json(next(pieces), pieces, Hints(["a"]), LIMITS)
    place = table.names.index("a")
    parts = (block.cells[place] for block in table.blocks([place]))
    return [cell for part in parts for cell in (to_values(part))]


def test_arrow_columns_hold_the_very_values():
    draw = random.Random(0)
    pool = [None, True, 0, 7, 2**53 + 1, 2**70, 0.5, "a", "\ud800", {}, [], [1, 0.5], [True], ["a"], [[1]]]
    for _ in range(1000):
        values = draw.choices(draw.sample(pool, 3), k=3)
        assert plain(columns_of(json.dumps([{"a": value} for value in values]))["a"]) == plain(values)


@pytest.mark.parametrize("first", [1, 0.5])
@pytest.mark.parametrize("later", [None, True, "2", 0.25, 3, 2**53 + 1, -(2**70), 1e300, float("nan"), [1]])
def test_a_long_column_of_numbers_may_hold_anything_later(first, later):
    values = [first] * 5000 + [later, first]
    found = columns_of("\n".join(json.dumps({"a": value, "time": "10:30"}) for value in values))
    assert plain(found["a"]) == plain(values)


@pytest.mark.parametrize("depth", [100, 500, 900, 940, 970, 5000])
@pytest.mark.parametrize("column", ["y_true", "y_score"])
def test_deeply_nested_cells_are_refused(column, depth):
    deep = json.dumps({"y_true": 1, "y_score": 0.5} | {column: "deep"})
    deep = deep.replace('"deep"', "[" * depth + "1" + "]" * depth)
    for file in (f"{deep}\n{ROW}", f"[{deep}, {ROW}]", f'{{"samples": [{deep}]}}'):
        assert "nested" in refused("/v1/binary/file", file)["msg"]


def test_a_line_of_any_white_space_is_empty():
    assert post("/v1/binary/file", f"{ROW}\n\u00a0\t\n{ROW}\n".encode())["n"] == 2
