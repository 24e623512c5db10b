"""A route, field, flag, setting or value of the release may never be lost. Additions are welcome."""

import gzip
import json
import math
import re

import numpy as np
import pytest

from tests.helpers import ROOT, client
from tests.release import cases, record
from tests.release.corrections import CORRECTIONS

RECORDED = json.loads(gzip.decompress(record.RECORDING.read_bytes()))
REQUESTS = cases.requests(ROOT)
# Text for people may be reworded.
PROSE = {"message", "msg", "description", "meaning", "formula"}
# Lists that may gain entries, and the field that tells their entries apart.
GROWING = {"warnings": "code", "metrics": "name", "undefined": "code"}


def losses(old, new, path):
    """Each place where `new` lacks or changes what `old` has."""
    field = path.rpartition(".")[2]
    if isinstance(old, list) and isinstance(new, list) and field in GROWING:
        old, new = (
            {each[GROWING[field]] if isinstance(each, dict) else each: each for each in side}
            for side in (old, new)
        )
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - PROSE:
            yield from losses(old[key], new.get(key, "(absent)"), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{path}.{index}")
    elif isinstance(old, float) and isinstance(new, float):
        if not math.isclose(old, new, rel_tol=1e-9, abs_tol=1e-12):
            yield path, old, new
    elif (type(old), old) != (type(new), new):
        yield path, old, new


def assert_kept(name, old, new):
    lost = [
        loss
        for loss in losses(old, new, f"{name}: ")
        if not any(re.fullmatch(pattern, loss[0].replace(": .", ": ")) for pattern in CORRECTIONS)
    ]
    assert lost[:10] == []


@pytest.mark.parametrize("name", RECORDED["requests"])
def test_requests(name):
    path, body = REQUESTS[name]
    if np.__version__ != RECORDED["numpy"] and isinstance(body, dict) and body.get("bootstrap"):
        pytest.skip("another release of NumPy may draw other resamples")
    assert_kept(name, RECORDED["requests"][name], record.answer_to(path, body))


@pytest.mark.parametrize("command", RECORDED["commands"])
def test_commands(command):
    assert_kept("command", RECORDED["commands"][command], record.outcome_of(command))


@pytest.mark.parametrize("command", RECORDED["flags"])
def test_flags(command):
    assert_kept("flags", RECORDED["flags"][command], record.flags_of(command))


def test_settings():
    assert_kept("settings", RECORDED["settings"], record.settings())


def forms(schema):
    """What a schema lets through, as a set that a later release may add to."""
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return {form for option in options for form in forms(option)}
    if "enum" in schema or "const" in schema:
        return {repr(value) for value in schema.get("enum") or [schema["const"]]}
    inner = schema.get("items") or schema.get("additionalProperties")
    if isinstance(inner, dict):
        return {f"{schema['type']} of {form}" for form in forms(inner)}
    return {schema.get("$ref") or schema["type"]}


def contract(document):
    """The names in an OpenAPI document that a generated client is built on."""

    def field(schema, required):
        return {"forms": dict.fromkeys(forms(schema), True), "required": required}

    def operation(about):
        return {
            "id": about["operationId"],
            "tags": about["tags"],
            "query": {p["name"]: field(p["schema"], p["required"]) for p in about.get("parameters", [])},
            "required": [p["name"] for p in about.get("parameters", []) if p["required"]],
            "bodies": {
                kind: body["schema"].get("$ref")
                for kind, body in about.get("requestBody", {}).get("content", {}).items()
            },
            "answers": {
                status: answer.get("content", {}).get("application/json", {}).get("schema")
                for status, answer in about["responses"].items()
            },
        }

    def component(schema):
        required = schema.get("required", [])
        fields = {
            name: field(about, name in required) for name, about in schema.get("properties", {}).items()
        }
        # A closed schema is a request, which may not come to require more.
        return {
            "fields": fields,
            "required": schema.get("additionalProperties") is False and sorted(required),
        }

    routes = {
        f"{m} {path}": operation(op) for path, item in document["paths"].items() for m, op in item.items()
    }
    return routes | {name: component(schema) for name, schema in document["components"]["schemas"].items()}


def test_the_openapi_document():
    assert_kept("openapi", contract(RECORDED["openapi"]), contract(client().get("/openapi.json").json()))


@pytest.mark.parametrize(
    ("new", "lost"),
    [
        ({"n": 1, "auc": 0.5, "more": 0, "warnings": [{"code": "b"}, {"code": "a", "message": "new"}]}, []),
        ({"n": 1.0, "auc": 0.500001, "warnings": []}, [".auc", ".n", ".warnings.a"]),
        ({"warnings": [{"code": "a"}]}, [".auc", ".n"]),
    ],
)
def test_a_loss_is_seen_and_an_addition_is_not(new, lost):
    old = {"n": 1, "auc": 0.5, "warnings": [{"code": "a", "message": "old"}]}
    assert sorted(path for path, _, _ in losses(old, new, "")) == lost
