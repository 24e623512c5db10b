"""Objects read a field at a match, against the standard library."""

import json
import random

import pytest

from scoreline.errors import InputError
from scoreline.readers.json_body import read_json
from scoreline.settings import Limits
from tests.test_json_reader import ODD, plain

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


def test_plain_fields_read_as_the_standard_library_reads_them():
    limits, accepted = Limits(), 0
    for seed in range(3000):
        r = random.Random(seed)
        fields = [
            r.choice(['"{}":', '"{}": ', ' "{}" :', '"é{}":']).format(name) + r.choice(VALUES)
            for name in r.sample(["a", "b_1", "c"], r.randint(1, 2))
        ]
        body = "{" + r.choice([",", " , "]).join(fields) + r.choice(["}", "}", " }", ",}", ""])
        try:
            expected = json.loads(body)
        except ValueError:
            with pytest.raises(InputError):
                read_json(body.encode(), limits)
        else:
            assert plain(read_json(body.encode(), limits)) == expected or "NaN" in body, body
            accepted += 1
    assert accepted > 1000


def test_a_plain_field_may_not_repeat():
    with pytest.raises(InputError, match="twice"):
        read_json(b'{"a":1,"a":2}', Limits())


def test_too_many_summaries_get_advice_about_summaries():
    with pytest.raises(InputError, match="Merge in steps"):
        read_json(b'{"summaries":[{"n":1},{"n":2}]}', Limits(max_json_values=4))
