"""Request bodies against the standard library: the same refusals, the same values."""

import json
import random

import numpy as np
import pytest

from scoreline.data import values as readers
from scoreline.data.columns import LabelLists, Labels
from scoreline.errors import InputError
from scoreline.readers import json_reader
from scoreline.readers.json_reader import read_json
from scoreline.schemas.columns import Coded, RawArray
from scoreline.settings import Limits

LIMITS = Limits()
READERS = [
    readers.read_numbers,
    readers.read_matrix,
    readers.read_counts,
    readers.read_labels,
    readers.read_answers,
    readers.read_label_sets,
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


def strict_loads(text):
    """The standard library, with a repeated key as an error."""

    def once(pairs):
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a key is repeated")
        return dict(pairs)

    return json.loads(text, object_pairs_hook=once)


def plain(value):
    """In a form that == can judge. There 1.0 equals 1, as it should, but NaN equals nothing and true is 1."""
    if isinstance(value, RawArray):
        value = value.to_list()
    if isinstance(value, list):
        return [plain(each) for each in value]
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return (repr(value),) if isinstance(value, bool) or value != value else value


def test_the_comparison_tells_values_apart_beside_a_nan():
    assert plain(json.loads("[NaN, 1]")) == plain([float("nan"), 1.0])
    for other in ("[NaN, 2]", "[NaN, true]", "[1, NaN]", '["nan", 1]', "[null, 1]"):
        assert plain(json.loads("[NaN, 1]")) != plain(json.loads(other))


def outcome(read, value):
    try:
        column = read(value, LIMITS)
    except InputError as error:
        return "refused", error.loc[:1]
    if isinstance(column, LabelLists):
        return [column.names[code] for code in column.codes], column.rows.tolist(), len(column)
    if isinstance(column, Labels):
        return [column.names[code] for code in column.codes]
    return column.shape, column.tobytes()


@pytest.mark.slow
@pytest.mark.parametrize(("window", "simdjson"), [(24, True), (150, True), (2**18, True), (150, False)])
def test_fast_and_plain_readers_agree(monkeypatch, window, simdjson):
    monkeypatch.setattr(json_reader, "WINDOW", window)
    monkeypatch.setattr(json_reader, "SHORT_RUN", 1)
    if not simdjson:
        monkeypatch.setattr(json_reader, "simdjson", None)
    accepted = 0
    for seed in range(2500):
        body = random_body(seed)
        try:
            expected = strict_loads(body.decode())
        except ValueError:
            with pytest.raises(InputError):
                read_json(body, LIMITS)
            continue
        found = read_json(body, LIMITS)
        assert plain(found) == plain(expected), body
        accepted += 1
        for read in READERS if "column" in expected else ():
            assert outcome(read, found["column"]) == outcome(read, expected["column"]), (read.__name__, body)
    assert accepted > 1500


@pytest.mark.parametrize("element", [0.123456, 1, 37, True, "a text label", None, [0.25, 0.75]])
def test_long_columns_make_no_python_object_per_row(element):
    if json_reader.simdjson is None and isinstance(element, list):
        pytest.skip("pysimdjson has no wheel for this Python")
    column = read_json(json.dumps([element] * 200_000).encode(), LIMITS)
    fast = sum(len(piece) for piece in column.pieces(floats=True) if isinstance(piece, np.ndarray | Coded))
    assert column.length == 200_000
    assert fast > 199_000


@pytest.mark.parametrize("separator", [",", ", "])
def test_mostly_null_columns_are_read_as_the_standard_library_reads_them(separator):
    rng, refused = np.random.default_rng(0), 0
    for trial in range(1500):
        cells = np.where(rng.random(60) < 0.15, rng.integers(0, 10, 60).astype(str), "null")
        text = separator.join(cells)
        if trial % 3:
            # One or two bytes are put in, taken out or changed.
            at = rng.integers(len(text))
            text = (
                text[:at]
                + rng.choice(["", "7", "7,", ",", " ", "n", "l", "-"])
                + text[at + rng.integers(3) :]
            )
        try:
            expected = json.loads(f"[{text}]")
        except ValueError:
            refused += 1
            with pytest.raises(InputError):
                read_json(f"[{text}]".encode(), LIMITS)
        else:
            assert read_json(f"[{text}]".encode(), LIMITS).to_list() == expected, text
    assert 500 < refused < 1000
    assert json_reader._read_nulls(separator.join(["null"] * 40 + ["3"]).encode()).values == [3, None]


def test_tokens_whose_hashes_meet_are_left_to_the_plain_reader(monkeypatch):
    monkeypatch.setattr(json_reader, "_MIXER", np.uint64(0))
    assert json_reader._read_tokens(b'"the same a","the same b"') is None


VALUES = [
    *ODD,
    "0",
    "12",
    '"a+b/="',
    '"\x7f"',
    "nullx",
    "[[1,2],[3,4.5]]",
    "[[1], [2,3]]",
    "[[1]],[[2]]",
    "[[true]]",
    "[[01]]",
    "[[1e999]]",
    "[[9007199254740993]]",
    '{"n":3}',
]


def accepted_alike(body, limits):
    """Whether the body is valid. The standard library must agree on that, and on its values."""
    try:
        expected = strict_loads(body)
    except ValueError:
        with pytest.raises(InputError):
            read_json(body.encode(), limits)
        return False
    assert plain(read_json(body.encode(), limits)) == plain(expected), body
    return True


def test_plain_fields_read_as_the_standard_library_reads_them():
    limits, accepted = Limits(), 0
    for seed in range(3000):
        r = random.Random(seed)
        fields = [
            r.choice(['"{}":', '"{}": ', ' "{}" :', '"é{}":']).format(name) + r.choice(VALUES)
            for name in r.sample(["a", "b_1", "c"], r.randint(1, 2))
        ]
        body = "{" + r.choice([",", " , "]).join(fields) + r.choice(["}", "}", " }", ",}", ""])
        accepted += accepted_alike(body, limits)
    assert accepted > 1000


def test_a_plain_field_may_not_repeat():
    with pytest.raises(InputError, match="twice"):
        read_json(b'{"a":1,"a":2}', Limits())


def test_too_many_summaries_get_advice_about_summaries():
    with pytest.raises(InputError, match="Merge in steps"):
        read_json(b'{"summaries":[{"n":1},{"n":2}]}', Limits(max_json_values=4))


@pytest.mark.parametrize("window", [24, 90, 2**18])
def test_runs_of_stored_objects_read_as_the_standard_library_reads_them(window, monkeypatch):
    monkeypatch.setattr(json_reader, "WINDOW", window)
    values = [*VALUES, '"(0, 5]"', '"}"', r'"\"}"', r'"\\"', '{"n":1,"n":2}', '[{"scores":[{}]}]', "1e30"]
    limits, accepted = Limits(), 0
    for seed in range(1500):
        r = random.Random(seed)
        elements = [
            r.choice(
                ['{{"a":{}}}', '{{ "a" : {} }}', '{{"é":1,"b":{}}}', '{{"slices":[{{"a":{}}}]}}']
            ).format(value)
            for value in r.choices(values if seed % 2 else values[-20:], k=r.randint(1, 4))
        ]
        body = (
            '{"summaries":['
            + r.choice([",", ",", " ,\n", ""]).join(elements)
            + r.choice(['],"x":{}}', "]}", ",]}"])
        )
        accepted += accepted_alike(body, limits)
    assert accepted > 200


@pytest.mark.parametrize(("limit", "enough"), [("max_depth", 5), ("max_json_values", 8), ("max_cells", 6)])
def test_runs_of_stored_objects_keep_to_the_limits(limit, enough):
    body = b'{"summaries":[{"n":1,"m":[[1,2,3,4]]},{"n":1,"m":[[1,2,3,4]]}]}'
    assert read_json(body, Limits(**{limit: enough + 2})) == json.loads(body)
    with pytest.raises(InputError, match=limit.upper()):
        read_json(body, Limits(**{limit: enough - 1}))


def test_brackets_and_escapes_in_strings_count_against_no_limit():
    element = r'{"by" : "g\"[[[[[", "path": "c:\\", "value": "10:30:00", "m": [[1]]}'
    body = '{"summaries": [' + ", ".join([element] * 3) + "]}"
    assert read_json(body.encode(), Limits(max_depth=5, max_json_values=17)) == json.loads(body)


@pytest.mark.parametrize("window", [24, 2**18])
@pytest.mark.parametrize("fault", ["", "tru", "1 2", "'a'", '"\\x"', "[1,]", '{"a":1,"a":2}'])
def test_a_fault_is_located_by_its_row_and_line(monkeypatch, window, fault):
    monkeypatch.setattr(json_reader, "WINDOW", window)
    body = '{"column": [' + ",\n".join(["0.5"] * 300 + [fault] + ["0.5"] * 300) + "]}"
    with pytest.raises(InputError, match=r"line 301,|twice") as caught:
        read_json(body.encode(), LIMITS)
    assert caught.value.loc[:2] == ("column", 300)
