import importlib
import json
import subprocess
import sys

import jsonschema
import pytest

from scoreline.server.openapi import build_openapi
from tests.helpers import ROOT, TASKS, client, post, random_request
from tests.servers import PATIENCE, TOOLS

DOCUMENT = build_openapi()
OPERATIONS = {
    op["operationId"]: (method, path, op)
    for path, item in DOCUMENT["paths"].items()
    for method, op in item.items()
}


def assert_in_schema(answer, operation):
    # Closed, so that a field the schema does not declare fails too.
    schemas = {
        name: {"additionalProperties": False} | schema
        for name, schema in DOCUMENT["components"]["schemas"].items()
    }
    schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
    jsonschema.validate(answer, schema | {"components": {"schemas": schemas}})


@pytest.mark.slow
def test_generated_files_are_current():
    result = subprocess.run(
        [sys.executable, "-m", "tools.generate", "--check"], cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_optional_fields_may_be_null():
    components = DOCUMENT["components"]
    optional = dict.fromkeys(components["schemas"]["ThresholdRequest"]["properties"])
    body = optional | {"y_true": [1, 0], "y_score": [0.9, 0.1]}
    jsonschema.validate(body, {"$ref": "#/components/schemas/ThresholdRequest", "components": components})
    assert post("/v1/binary/threshold", body)["threshold"] == 0.9


def test_every_field_is_described():
    for name, schema in DOCUMENT["components"]["schemas"].items():
        assert [
            field for field, about in schema.get("properties", {}).items() if not about.get("description")
        ] == [], name


def test_every_route_of_the_api_is_documented():
    served = {
        (method.lower(), route.path) for route in client().app.routes for method in route.methods - {"HEAD"}
    }
    pages = {("get", path) for path in ("/", "/docs", "/docs/", "/openapi.json", "/static/{name}")}
    assert served - pages == {(method, path) for method, path, _ in OPERATIONS.values()}


@pytest.mark.parametrize("name", [n for n in OPERATIONS if n != "get_metrics"])
def test_examples_run_and_answers_fit_the_schema(name):
    method, path, operation = OPERATIONS[name]
    query = {p["name"]: p["schema"]["examples"][0] for p in operation.get("parameters", []) if p["required"]}
    examples = [
        form["example"]
        for form in operation.get("requestBody", {}).get("content", {}).values()
        if "example" in form
    ]
    assert len(examples) == (method == "post")
    example = next(iter(examples), None)
    if isinstance(example, dict) and "file" in example:
        body = {"files": {"file": example["file"], "request": json.dumps(example["request"])}}
    else:
        body = {"content": json.dumps(example) if isinstance(example, dict) else example}
    response = client().request(method, path, params=query, **body)
    assert response.status_code == 200, response.text
    assert_in_schema(response.json(), operation)


@pytest.mark.parametrize("task", TASKS)
def test_the_fullest_reports_fit_the_schema(task):
    request = random_request(task, 0, rows=30, weighted=True) | {
        "bootstrap": 9,
        "groups": {"g": [None, 1] * 15},
    }
    request |= {"target_prevalence": 0.1} if task == "binary" else {}
    assert_in_schema(post(f"/v1/{task}", request), OPERATIONS[f"score_{task}"][2])


@pytest.mark.slow
def test_schemathesis_finds_no_500_and_no_answer_outside_the_schema(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = [
        "--checks",
        checks,
        "--seed",
        "1",
        "--max-examples",
        "25",
        "--phases",
        "examples,coverage,fuzzing",
    ]
    command = [
        "schemathesis",
        "run",
        # Given a URL, it would wait only a few seconds for the document to be built.
        ROOT / "openapi/openapi.json",
        f"--url={server.url}",
        f"--request-timeout={PATIENCE}",
        *options,
        "--suppress-health-check",
        "all",
    ]
    result = subprocess.run(command, env=TOOLS, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:]
    assert f"Tested: {len(OPERATIONS)}" in result.stdout


CALLER = """
from typed import Client
from typed.api.decisions import gate_binary
from typed.api.reports import score_binary, score_counts
from typed.api.summaries import merge_binary, summarize_binary
from typed.models import BinaryGateRequest, BinaryMerged, BinaryMergeRequest, BinaryModel, BinaryReport
from typed.models import BinaryRequest, Check, GateAnswer, MetricName, Summary


def call(url: str) -> tuple[float | None, int, int, str]:
    client = Client(url)
    body = BinaryRequest(y_true=[1, 0, 1, 0], y_score=[0.9, 0.5, 0.4, 0.1])
    report = score_binary.sync(client=client, body=body)
    counted = score_counts.sync(client=client, tp=1, fp=2, tn=3, fn=4)
    summary = summarize_binary.sync(client=client, body=body)
    assert isinstance(report, BinaryReport) and isinstance(counted, BinaryReport)
    assert isinstance(summary, Summary)
    merged = merge_binary.sync(client=client, body=BinaryMergeRequest(summaries=[summary, summary]))
    checks = [Check(metric=MetricName.RECALL, min_=0.9)]
    asked = BinaryGateRequest(y_true=[1, 0], candidate=BinaryModel(y_pred=[1, 0]), checks=checks)
    gate = gate_binary.sync(client=client, body=asked)
    assert isinstance(merged, BinaryMerged) and isinstance(gate, GateAnswer)
    return report.metrics["roc_auc"], counted.n, merged.report.n, gate.verdict.value
"""


@pytest.mark.slow
def test_a_generated_client_type_checks_and_calls_the_server(server, tmp_path, monkeypatch):
    (tmp_path / "caller.py").write_text(CALLER)
    # This one module is the generator's fixed boilerplate, which owes nothing to the document.
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-typed.client]\nignore_errors = true\n")
    generate = [
        "generate",
        "--path",
        ROOT / "openapi/openapi.json",
        "--meta",
        "none",
        "--output-path",
        "typed",
    ]
    for command in (["openapi-python-client", *generate, "--fail-on-warning"], ["mypy", "caller.py"]):
        result = subprocess.run(command, env=TOOLS, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, (result.stdout + result.stderr)[-4000:]
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.import_module("caller").call(server.url) == (0.75, 10, 8, "inconclusive")
