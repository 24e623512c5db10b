"""Objects, walked or read many in one call, against the standard library."""

import json
import random

import pytest

from scoreline.errors import InputError
from scoreline.readers import json_body, json_text
from scoreline.readers.json_body import read_json
from scoreline.readers.json_objects import find_run
from scoreline.settings import Limits
from tests.readers.test_json_reader import ODD, plain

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


def accepted_alike(body, decode, limits):
    """Whether the body is valid. The reader must agree with `decode` on that, and on its values."""
    try:
        expected = decode(body)
    except ValueError:
        with pytest.raises(InputError):
            read_json(body.encode(), limits)
        return False
    assert plain(read_json(body.encode(), limits)) == expected or "NaN" in body, body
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
        accepted += accepted_alike(body, json.loads, limits)
    assert accepted > 1000


def test_a_plain_field_may_not_repeat():
    with pytest.raises(InputError, match="twice"):
        read_json(b'{"a":1,"a":2}', Limits())


def test_too_many_summaries_get_advice_about_summaries():
    with pytest.raises(InputError, match="Merge in steps"):
        read_json(b'{"summaries":[{"n":1},{"n":2}]}', Limits(max_json_values=4))


@pytest.mark.parametrize("window", [24, 90, 2**18])
def test_runs_of_stored_objects_read_as_the_standard_library_reads_them(window, monkeypatch):
    monkeypatch.setattr(json_body, "WINDOW", window)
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
        accepted += accepted_alike(body, json_text.DECODER.decode, limits)
    assert accepted > 200


@pytest.mark.parametrize(("limit", "enough"), [("max_depth", 5), ("max_json_values", 8), ("max_cells", 6)])
def test_runs_of_stored_objects_keep_to_the_limits(limit, enough):
    body = b'{"summaries":[{"n":1,"m":[[1,2,3,4]]},{"n":1,"m":[[1,2,3,4]]}]}'
    assert read_json(body, Limits(**{limit: enough + 2})) == json.loads(body)
    with pytest.raises(InputError, match=limit.upper()):
        read_json(body, Limits(**{limit: enough - 1}))


def test_a_run_is_measured_past_escapes_and_spaces():
    element = rb'{"by" : "g\"", "path": "c:\\", "value": "(1, 2]", "m": [[1]]}'
    run = find_run(b", ".join([element] * 3) + b'], "next": {}}')
    assert (run.length, run.depth, run.fields) == (3 * len(element) + 4, 3, 12)
