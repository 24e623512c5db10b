"""The additions that CONTRIBUTING.md shows, made to a copy of the package."""

import json
import re
import shutil
import subprocess
import sys

import httpx2
import pytest

from tests.helpers import ROOT, SCANS
from tests.servers import PATIENCE, serving

BLOCK = re.compile(r"```python\n# (\S+\.py)(, in _ALL)?\n(.*?)```", re.DOTALL)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    folder = shutil.copytree(ROOT / "app", tmp_path_factory.mktemp("guide") / "app")
    package = folder / "scoreline"
    module = None
    for name, registered, code in BLOCK.findall((ROOT / "CONTRIBUTING.md").read_text()):
        if registered:
            added = code.strip("()\n")
            start = re.search(r"_ALL: .* = \[", (package / name).read_text())[0]
            # A bare name comes from the file of the block before.
            needed = f"from scoreline.{module} import {added}\n" if added.isidentifier() else ""
            edit(package / name, start, f"{needed}{start}{code},")
        else:
            module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            (package / name).parent.mkdir(exist_ok=True)
            with (package / name).open("a") as file:
                file.write(code)
    return folder


@pytest.fixture(scope="module")
def http(extended):
    with serving(cwd=extended) as server, httpx2.Client(base_url=server.url, timeout=PATIENCE) as client:
        yield client


@pytest.mark.slow
def test_a_metric_reaches_reports_decisions_and_the_catalog(http):
    name, scored = "false_discovery_rate", {"y_true": [1, 0, 1], "y_score": [0.9, 0.8, 0.7]}
    gate = {
        "y_true": SCANS["y_true"],
        "count": SCANS["count"],
        "candidate": {"y_pred": SCANS["y_pred"]},
        "checks": [{"metric": name, "max": 0.2}],
    }
    report = http.post("/v1/binary", json=SCANS).json()
    assert report["metrics"][name] == pytest.approx(10 / 110)
    assert report["intervals"][name]["ci_low"] < 10 / 110 < report["intervals"][name]["ci_high"]
    assert http.post("/v1/binary/threshold", json=scored | {"objective": name}).json()["threshold"] == 0.9
    assert http.post("/v1/binary/gate", json=gate).json()["verdict"] == "pass"
    assert name in http.get("/v1/catalog").text


@pytest.mark.slow
def test_an_operation_gets_every_interface(http, extended):
    def python(*arguments):
        done = subprocess.run([sys.executable, *arguments], cwd=extended, capture_output=True, check=True)
        return json.loads(done.stdout)

    table = "y_true,y_pred\n1,1\n0,1\n0,0\n"
    (extended / "rows.csv").write_text(table)
    assert http.post("/v1/binary/workload", json=SCANS | {"minutes": 6}).json() == {"hours": 11}
    assert http.post("/v1/binary/workload/file?minutes=90", content=table).json() == {"hours": 3}
    assert python("-m", "scoreline", "workload", "rows.csv", "--minutes", "90") == {"hours": 3}
    assert python("-c", "import scoreline; print(scoreline.workload('rows.csv', minutes=90)['hours'])") == 3
    assert "/v1/binary/workload/file" in http.get("/openapi.json").json()["paths"]


@pytest.mark.slow
def test_a_format_writes_every_document(http):
    response = http.post("/v1/binary?format=headline", json=SCANS)
    assert response.headers["content-type"].startswith("text/x-headline")
    assert "100 of 105" in response.text


@pytest.mark.slow
def test_a_task_gets_every_operation(http, extended):
    truth, new, old = {"y_true": [10, 20, 30], "count": [40] * 3}, [10.5, 19, 35], [10.5, 25, 35]
    report = http.post("/v1/forecast", json=truth | {"forecast": new, "groups": {"g": [1, 1, 2]}}).json()
    assert report["metrics"] == {"accuracy": pytest.approx(2 / 3)}
    assert [each["metrics"]["accuracy"] for each in report["slices"]] == [1, 0]
    compared = truth | {"models": [{"forecast": new}, {"forecast": old}]}
    assert http.post("/v1/forecast/compare", json=compared).json()["pairs"][0]["verdict"] == "a_better"
    gated = truth | {"candidate": {"forecast": new}, "checks": [{"metric": "accuracy", "min": 0.5}]}
    single = truth | {"forecast": new}
    summaries = {"summaries": [http.post("/v1/forecast/summarize", json=single).json()] * 2}
    for path, body in ("/compare", compared), ("/gate", gated), ("/diagnose", single), ("/merge", summaries):
        assert http.post(f"/v1/forecast{path}?format=text", json=body).status_code == 200
    (extended / "forecasts.csv").write_text("y_true,forecast\n10,12\n20,25\n")
    command = ["-m", "scoreline", "score", "forecasts.csv", "--task", "forecast", "--tolerance", "2"]
    done = subprocess.run([sys.executable, *command], cwd=extended, capture_output=True, check=True)
    assert b"50% of the forecasts are within the tolerance." in done.stdout
