"""Tables in JSON: the layouts, and the windowed reader against the standard library."""

import json
import random

import pandas as pd
import pytest

from scoreline.errors import InputError
from scoreline.readers import json_text
from scoreline.readers.tables import json_stream, json_values
from scoreline.readers.tables.json_stream import JsonStream
from tests.helpers import post, refused
from tests.readers.test_json_reader import KINDS, ODD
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
        ('{"y_true": [1, 0], "y_score": [0.5]}', "has 1 rows"),
        ('{"y_true": [1], "y_score": [0.5], "threshold": 0.7}', '"threshold" is not a list'),
        ('{"y_true": {"0": 1, "1": 0}, "y_score": {"1": 0.5, "0": 0.1}}', "in one order"),
        ('{"columns": ["y_true", "y_score"], "data": [[1, 0.5], [1]]}', "Row 2: expected a list of 2"),
    ],
)
def test_refusals(file, words):
    assert words in refused("/v1/binary/file", file)["msg"]


def random_document(draw):
    kind = draw.choice(KINDS)
    shape = draw.choice(["%s", '{"a":%s,"b":1}', '{"o": {"p": %s}, "t": "1:2, {"}', '{"l":[{"k":%s},{}]}'])
    elements = [shape % kind(draw) for _ in range(draw.choice([0, 1, 3, 20]))]
    if elements and draw.random() < 0.5:
        odd = draw.choice([*ODD, '{"a":1,"a":2}', r'{"a":1,"a":"\u003a"}', "1e+22", "-" + "9" * 19])
        elements[draw.randrange(len(elements))] = shape % odd
    keyed, separator = draw.random() < 0.3, draw.choice([",", ", ", " ,\n  "])
    inner = separator.join(f'"r{i}":{each}' if keyed else each for i, each in enumerate(elements))
    text = f'{{"first": {"{" if keyed else "["}{inner}{"}" if keyed else "]"}, "next": [1, 2]}}'
    at = draw.randrange(11, len(text) - 17)
    return text if draw.random() < 0.8 else text[:at] + draw.choice(',[]{}"\\ :') + text[at + 1 :]


def streamed(text, size):
    stream = JsonStream(text[start : start + size].encode() for start in range(0, len(text), size))
    found = {}
    for key in stream.keys():  # noqa: SIM118
        keyed = stream.peek() == "{"
        stretches = list(stream.stretches())
        assert all(repr(json.loads(part.text)) == repr(part.values) for part in stretches)
        parts = [part.values.items() if keyed else part.values for part in stretches]
        found[key] = (dict if keyed else list)(element for part in parts for element in part)
    stream.finish()
    return found


@pytest.mark.parametrize("window", [9, 70, 2**16])
def test_windows_read_what_the_standard_library_does(monkeypatch, window):
    monkeypatch.setattr(json_stream, "WINDOW", window)
    draw, accepted = random.Random(window), 0
    for _ in range(1000):
        text, size = random_document(draw), draw.choice([7, 1000])
        try:
            expected = json_text.DECODER.decode(text)
        except ValueError:
            with pytest.raises(InputError):
                streamed(text, size)
            continue
        assert repr(streamed(text, size)) == repr(expected), text
        accepted += 1
    assert 500 < accepted < 950


def test_arrow_columns_hold_the_very_values():
    draw = random.Random(0)
    pool = [None, True, 0, 7, 2**53 + 1, 2**70, 0.5, "a", "\ud800", {}, [], [1, 0.5], [True], ["a"], [[1]]]
    for _ in range(1000):
        values = draw.choices(draw.sample(pool, 3), k=3)
        cells = json_values.cells_at(values, ())
        found = cells if isinstance(cells, list) else cells.to_pylist()
        assert found == values
        assert repr(found).count("True") == repr(values).count("True")
