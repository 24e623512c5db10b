"""Published values, and the cases on which other libraries have gone wrong."""

import csv
import json
from urllib.parse import urlencode

import pytest

from tests.helpers import SCANS, client, codes, post, send, span
from tests.references import REFERENCES, assert_paths
from tests.servers import scoreline


def test_the_165_scans():
    report = post("/v1/binary", SCANS | {"target_prevalence": 0.05})
    assert report["confusion_matrix"]["matrix"] == [[50, 10], [5, 100]]
    by_hand = {
        "accuracy": 150 / 165,
        "baseline_accuracy": 105 / 165,
        "precision": 100 / 110,
        "recall": 100 / 105,
        "specificity": 50 / 60,
        "npv": 50 / 55,
        "fpr": 10 / 60,
        "fnr": 5 / 105,
        "f1": 200 / 215,
        "kappa": 0.8,
        "prevalence": 105 / 165,
        "selection_rate": 110 / 165,
        "cost": 15 / 165,
    }
    assert {name: report["metrics"][name] for name in by_hand} == pytest.approx(by_hand, abs=1e-14)
    assert report["baseline"] == {"label": "1", "p_value": pytest.approx(1.0679213069408888e-10, rel=1e-12)}
    assert span(report["intervals"]["recall"]) == pytest.approx([0.8924, 0.9844], abs=5e-5)
    flagged = 0.05 * 100 / 105
    assert report["at_prevalence"]["metrics"]["precision"] == pytest.approx(flagged / (flagged + 0.95 / 6))
    assert codes(post("/v1/binary", SCANS)) == []


def test_rows_counts_and_the_four_cells_give_the_same_bytes(shared):
    from_rows = send("/v1/binary", (shared / "data/scans.json").read_bytes()).content
    assert from_rows == send("/v1/binary", SCANS).content
    assert from_rows == client().get("/v1/binary?tp=100&fp=10&tn=50&fn=5").content


def test_every_shared_case(shared):
    for line in (shared / "cases.jsonl").read_text().splitlines():
        case = json.loads(line)
        body = case.get("raw") or case.get("body")
        response = client().get(case["path"]) if body is None else send(case["path"], body)
        assert response.status_code == case["status"], case["name"]
        assert_paths(response.json(), case["expect"])


@pytest.mark.parametrize("name", REFERENCES)
def test_real_files_as_json(shared, name):
    task, query, expected = REFERENCES[name]
    rows = list(csv.DictReader((shared / "data" / name).read_text().splitlines()))
    body = {
        key: value if key in ("pos_label", "interval_method") else [row[value] for row in rows]
        for key, value in query
    }
    if scores := [value for key, value in query if key == "y_score"]:
        matrix = [[float(row[column]) for column in scores] for row in rows]
        body |= (
            {"y_score": [row[0] for row in matrix]}
            if task == "binary"
            else {"y_score": matrix, "labels": scores}
        )
    assert_paths(post(f"/v1/{task}", body), expected)


@pytest.mark.parametrize("name", REFERENCES)
def test_real_files_through_the_route_and_the_command(shared, name):
    task, query, expected = REFERENCES[name]
    path = shared / "data" / name
    report = post(f"/v1/{task}/file?{urlencode(query)}", path.read_bytes())
    assert_paths(report, expected)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in query]
    assert json.loads(scoreline("score", path, "--task", task, "--format", "json", *flags).stdout) == report
