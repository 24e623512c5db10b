"""Multipart forms, as a stock client writes them."""

import tempfile

import httpx2
import pytest

from scoreline.errors import InputError
from scoreline.server.forms import MAX_PARTS, Part, read_form


def form(**parts):
    request = httpx2.Request("POST", "http://127.0.0.1", **parts)
    return request.read(), request.headers["content-type"]


def test_parts_come_whole_in_order_and_never_by_way_of_the_disk(monkeypatch):
    monkeypatch.delattr(tempfile, "NamedTemporaryFile")
    large = bytes(range(256)) * 20_000
    files = [("model", ("größe.csv", large)), ("model", ("b.csv", b"")), ("other", (None, b"\r\n--"))]
    assert read_form(*form(data={"request": "{}"}, files=files)) == [
        Part("request", None, b"{}"),
        Part("model", "größe.csv", large),
        Part("model", "b.csv", b""),
        Part("other", None, b"\r\n--"),
    ]


@pytest.mark.parametrize("kind", ["", "text/csv", "application/x-www-form-urlencoded"])
def test_any_other_body_is_the_file(kind):
    assert read_form(b"a=1&b", kind) == [Part("file", None, b"a=1&b")]


def test_the_media_type_may_be_in_capitals():
    body, kind = form(files={"file": ("a", b"1")})
    assert read_form(body, kind.replace("multipart/form-data", "Multipart/Form-Data"))[0].content == b"1"


def test_a_form_that_is_cut_anywhere_or_malformed_is_refused():
    body, kind = form(files=[("file", ("a", b"1")), ("model", ("b", b"2"))])
    broken = [(body[:size], kind) for size in range(len(body.rstrip()))]
    broken += [(body, "multipart/form-data"), (body.replace(b" name=", b" nom="), kind)]
    for case in broken:
        with pytest.raises(InputError, match="cut short or malformed"):
            read_form(*case)


def test_the_number_of_parts_is_bounded():
    assert len(read_form(*form(files=[("model", b"")] * MAX_PARTS))) == MAX_PARTS
    with pytest.raises(InputError, match="more than 1000 parts"):
        read_form(*form(files=[("model", b"")] * (MAX_PARTS + 1)))
