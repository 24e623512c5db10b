"""The callers of docs/clients.md, exactly as they stand there, and the types that TypeScript makes."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from scoreline.server.openapi import build_openapi
from tests.helpers import ROOT, need
from tests.servers import begin_upload, running, serving, wait_for

MODULES = ROOT / "tests/typescript/node_modules"
DOCUMENT = build_openapi()


def caller(language):
    (code,) = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)
    return code


def call_of(path, method, operation):
    """A call with the operation's example, and a read of each field of its answer."""
    options = {}
    if required := [p for p in operation.get("parameters", []) if p["required"]]:
        options["params"] = {"query": {p["name"]: p["example"] for p in required}}
    for form in operation.get("requestBody", {}).get("content", {}).values():
        if "example" in form:
            options["body"] = form["example"]
    answer = operation["responses"]["200"]["content"].get("application/json", {}).get("schema", {})
    schema = DOCUMENT["components"]["schemas"].get(answer.get("$ref", "").rpartition("/")[2], {})
    fields = ", ".join(f"data?.{name}" for name in schema.get("properties", ()))
    call = f"await client.{method.upper()}({json.dumps(path)}, {json.dumps(options)})"
    return f"{{ const {{ data }} = {call}; console.log({fields}); }}"


@pytest.fixture(scope="module")
def typescript(tmp_path_factory):
    """A project with the page's caller and a call of every operation, compiled with the tools' defaults."""
    need(MODULES.is_dir(), "run `npm ci --prefix tests/typescript`")
    folder = tmp_path_factory.mktemp("typescript")
    (folder / "node_modules").symlink_to(MODULES)
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / "openapi.json").write_text(json.dumps(DOCUMENT))
    (folder / "score.ts").write_text(caller("typescript"))
    calls = [call_of(path, *each) for path, item in DOCUMENT["paths"].items() for each in item.items()]
    mistakes = [
        'await client.POST("/v1/binary", { body: { y_score: [0.5] } });',
        '(await client.POST("/v1/binary", { body: { y_true: [1], y_score: [0.5] } })).data?.metric;',
        'await client.POST("/v1/binary", { body: { y_true: [1], y_score: [0.5], metrics: ["recal"] } });',
        'await client.POST("/v1/binary/threshold", { body: { y_true: [], y_score: [], objective: "x" } });',
        'await client.POST("/v1/binary/file", { params: { query: { metrics: ["recal"] } }, body: "" });',
        '(await client.POST("/v1/binary", { body: { y_true: [1] } })).data?.intervals.precision.ci_low;',
    ]
    lines = [*caller("typescript").splitlines()[:2], "const client = createClient<paths>();", *calls]
    lines += [f"// @ts-expect-error\n{mistake}" for mistake in mistakes]
    (folder / "every.ts").write_text("\n".join(lines))
    for command in (
        "openapi-typescript openapi.json -o scoreline.d.ts",
        "tsc --strict --module nodenext --target es2022 score.ts every.ts",
    ):
        done = subprocess.run(f"{MODULES}/.bin/{command}", shell=True, cwd=folder, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()[:4000]
    return folder


@pytest.fixture(scope="module")
def narrow():
    """A server that one unfinished upload fills."""
    with serving(
        api_key="sesame", max_body_bytes=1000, max_bytes_in_flight=1000, stall_timeout=600
    ) as server:
        yield server


def output_after_a_503(server, command):
    def refusals():
        return server.log.read_text().count('"status":503')

    before, environment = (
        refusals(),
        os.environ | {"SCORELINE_URL": server.url, "SCORELINE_API_KEY": "sesame\n"},
    )
    with (
        begin_upload(server, 1000, b" " * 999, "X-API-Key: sesame\r\n") as upload,
        running(command, env=environment, stdout=subprocess.PIPE) as process,
    ):
        wait_for(lambda: refusals() > before or process.poll() is not None)
        upload.close()
        output = process.communicate(timeout=60)[0]
    assert (process.returncode, refusals() > before) == (0, True)
    return json.loads(output)


@pytest.mark.slow
def test_python(narrow):
    assert output_after_a_503(narrow, [sys.executable, "-c", caller("python")]) == 0.75


@pytest.mark.slow
def test_typescript(narrow, typescript):
    assert output_after_a_503(narrow, ["node", typescript / "score.js"]) == 0.75


@pytest.mark.slow
def test_java(narrow, tmp_path):
    need(shutil.which("javac"), "no JDK is installed")
    (tmp_path / "Score.java").write_text(caller("java"))
    assert output_after_a_503(narrow, ["java", tmp_path / "Score.java"])["metrics"]["roc_auc"] == 0.75
