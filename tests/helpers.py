import asyncio
import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from starlette.testclient import TestClient

from scoreline.server.application import Application
from scoreline.server.routes import answer
from scoreline.server.telemetry import Meters
from scoreline.settings import Settings

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
TASKS = ("binary", "multiclass", "multilabel")
SCANS = {"y_true": [1, 0, 0, 1], "y_pred": [1, 1, 0, 0], "count": [100, 10, 50, 5]}


def need(present, reason):
    """Skips a test that lacks something, except in CI, where everything must run."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


class InProcessWorker:
    """Computes in the test's own process, where patches and warning filters apply, and leaves no process.

    It has no deadline and no memory limit. tests/server/test_workers.py tests those on real servers.
    """

    def __init__(self, limits, memory, alone):
        self.limits = limits

    async def start(self):
        pass

    async def run(self, job, body):
        return await asyncio.to_thread(self.compute, job, body)

    def compute(self, job, body):
        return answer(job, [b"".join(body)], self.limits)

    def kill(self):
        pass


def new_client(settings, make_worker=InProcessWorker):
    return TestClient(Application(settings, Meters(), make_worker))


@cache
def client(**settings):
    return new_client(Settings(**settings))


def send(path, body, **settings):
    return client(**settings).post(path, content=body if isinstance(body, str | bytes) else json.dumps(body))


def post(path, body, **settings):
    response = send(path, body, **settings)
    assert response.status_code == 200, response.text
    return response.json()


def problem_of(response, status=422):
    assert response.status_code == status, response.text[:500]
    assert len(response.content) < 4000
    assert list(response.json()) == ["detail"]
    assert all(set(problem) == {"loc", "msg", "type"} for problem in response.json()["detail"])
    return response.json()["detail"][0]


def refused(path, body, status=422, **settings):
    return problem_of(send(path, body, **settings), status)


def codes(answer):
    return [warning["code"] for warning in answer["warnings"]]


def span(interval):
    return [interval["ci_low"], interval["ci_high"]]


def without(answer, *keys):
    """The answer with those keys dropped at every depth."""
    if isinstance(answer, dict):
        return {key: without(value, *keys) for key, value in answer.items() if key not in keys}
    return [without(value, *keys) for value in answer] if isinstance(answer, list) else answer


def assert_close(found, expected, tolerance=1e-9, path=""):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), path
        for key in expected:
            assert_close(found[key], expected[key], tolerance, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), path
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_close(*pair, tolerance, f"{path}.{index}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance), path
    else:
        assert found == expected, path


def random_request(task, seed, rows=None, weighted=False):
    """Seeds cycle through smooth probabilities, heavy ties and raw margins; some classes are rare."""
    random = np.random.default_rng(seed)
    rows = rows or int(random.integers(20, 150))
    classes = 2 if task == "binary" else int(random.integers(3, 6))
    if task == "multilabel":
        member = random.random((rows, classes)) < random.uniform(0.05, 0.6, classes)
        member[np.arange(rows), random.integers(0, classes, rows)] = True
        member[:classes] = np.eye(classes, dtype=bool)
    else:
        truth = random.choice(classes, rows, p=random.dirichlet(np.ones(classes)))
        truth[: 2 * classes] = np.arange(2 * classes) % classes
        member = np.eye(classes, dtype=bool)[truth]
    margins = random.normal(size=member.shape) + 1.5 * member
    if seed % 3 == 1:
        margins = margins.round()
    scores = np.exp(margins)
    scores /= 1 + scores if task == "multilabel" else scores.sum(1, keepdims=True)
    if seed % 3 == 2:
        scores = (margins * 30).round(1)
    request = {
        "y_true": (member.astype(int) if task == "multilabel" else truth).tolist(),
        "y_score": (scores[:, 1] if task == "binary" else scores).tolist(),
    }
    return request | ({"sample_weight": random.uniform(0.1, 5, rows).tolist()} if weighted else {})


def take(request, index):
    """The request with only those rows, in that order."""
    columns = ("y_true", "y_pred", "y_score", "confidence", "count", "sample_weight")
    taken = request | {name: [request[name][i] for i in index] for name in columns if name in request}
    if "groups" in request:
        taken["groups"] = {by: [values[i] for i in index] for by, values in request["groups"].items()}
    return taken
