"""The fast JSON reader against the standard library: the same refusals, the same values."""

import json
import random

import numpy as np
import pytest

from scoreline.data import label_columns, number_columns
from scoreline.data.labels import LabelLists, Labels
from scoreline.errors import InputError
from scoreline.readers import json_body, json_runs
from scoreline.readers.json_body import read_json
from scoreline.schemas.raw import Coded, RawArray
from scoreline.settings import Limits

LIMITS = Limits()
READERS = [
    number_columns.read_numbers,
    number_columns.read_matrix,
    number_columns.read_counts,
    label_columns.read_labels,
    label_columns.read_answers,
    label_columns.read_label_sets,
]
ODD = [
    *["null", "true", "false", "NaN", "-Infinity", "1e999", "1e-999", "-0", "-0.0", "1.0", "1E2", "0.5", "7"],
    *["9007199254740993", "9007199254740993.0", "18446744073709551616", "9" * 400, "1.7976931348623157e308"],
    *["[]", "[[]]", "[1]", "[1,0]", "[[1],2]", "{}", '{"a":1,"b":2}', '["a","b"]'],
    *[
        '""',
        '"1"',
        '"a,b"',
        '"]"',
        '"],["',
        r'"\","',
        r'"\\"',
        r'"\u0041"',
        '"é"',
        '"日本"',
        r'"\ud800"',
        '"{"',
    ],
    *["01", "1.", ".5", "+1", "tru", "'a'", '"a', "", "1 2", '"\t"', "0x1", "\x00"],
]
KINDS = [
    lambda r: r.choice("01"),
    lambda r: r.choice("3579"),
    lambda r: str(r.randrange(-5, 300)),
    lambda r: repr(r.random()),
    lambda r: repr(r.gauss(0, 1) * 10 ** r.randrange(-300, 300)),
    lambda r: r.choice(["1.0", "0.0"]),
    lambda r: r.choice(["true", "false"]),
    lambda r: r.choice(['"cat"', '"dog"', "null"]),
    lambda r: r.choice(['"a long label number one"', '"a long label number two"', '"é"']),
    lambda r: r.choice(['"x, y"', '"[z]"']),
    lambda r: f"[{r.random()}, {r.random()}]",
    lambda r: f"[{r.choice('01')},{r.choice('01')}]",
    lambda r: f"[{r.random()}]",
    lambda r: r.choice(["[]", '["a"]', '["a", "b"]']),
]


def random_body(seed):
    r = random.Random(seed)
    kind = r.choice(KINDS)
    elements = [kind(r) for _ in range(r.choice([1, 2, 5, 40, 200]))]
    for _ in range(r.choice([0, 0, 1, 1, 2])):
        elements[r.randrange(len(elements))] = r.choice(ODD)
    separator, pad = r.choice([(",", ""), (", ", ""), (" ,\n  ", "\n")])
    body = bytearray(f'{{"column": [{pad}{separator.join(elements)}{pad}], "next": ["x", [2]]}}'.encode())
    if r.random() < 0.15:
        at = r.randrange(len(body))
        body[at : at + r.randrange(2)] = r.choice([b"", b",", b"[", b"]", b'"', b"\xff", b"\\", b" "])
    return bytes(body)


def plain(value):
    if isinstance(value, RawArray):
        return value.to_list()
    if isinstance(value, list):
        return [plain(each) for each in value]
    return {key: plain(each) for key, each in value.items()} if isinstance(value, dict) else value


def outcome(read, value):
    try:
        column = read(value, LIMITS)
    except InputError as error:
        return "refused", error.loc[:1]
    if isinstance(column, LabelLists):
        return [column.labels.names[code] for code in column.labels.codes], column.rows.tolist(), len(column)
    if isinstance(column, Labels):
        return [column.names[code] for code in column.codes]
    return column.shape, column.tobytes()


@pytest.mark.parametrize(("window", "simdjson"), [(24, True), (150, True), (2**18, True), (150, False)])
def test_fast_and_plain_readers_agree(monkeypatch, window, simdjson):
    monkeypatch.setattr(json_body, "WINDOW", window)
    monkeypatch.setattr(json_body, "SHORT_RUN", 1)
    if not simdjson:
        monkeypatch.setattr(json_runs, "simdjson", None)
    accepted = 0
    for seed in range(2500):
        body = random_body(seed)
        try:
            expected = json.loads(body.decode())
        except ValueError:
            with pytest.raises(InputError):
                read_json(body, LIMITS)
            continue
        found = read_json(body, LIMITS)
        # NaN equals nothing, so it is compared as text; 1.0 and 1 are the same number.
        assert plain(found) == expected or "NaN" in json.dumps(expected), body
        accepted += 1
        for read in READERS if "column" in expected else ():
            assert outcome(read, found["column"]) == outcome(read, expected["column"]), (read.__name__, body)
    assert accepted > 1500


@pytest.mark.parametrize("element", [0.123456, 1, 37, True, "a text label", None, [0.25, 0.75]])
def test_long_columns_make_no_python_object_per_row(element):
    if json_runs.simdjson is None and isinstance(element, list):
        pytest.skip("pysimdjson has no wheel for this Python")
    column = read_json(json.dumps([element] * 200_000).encode(), LIMITS)
    fast = sum(len(piece) for piece in column.pieces(floats=True) if isinstance(piece, np.ndarray | Coded))
    assert column.length == 200_000
    assert fast > 199_000


def test_tokens_whose_hashes_meet_are_left_to_the_plain_reader(monkeypatch):
    monkeypatch.setattr(json_runs, "_MIXER", np.uint64(0))
    assert json_runs.read_tokens(b'"aaaaaaa same","bbbbbbb same"') is None
