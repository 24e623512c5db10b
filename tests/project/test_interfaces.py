"""The same rows give the same answer through JSON, files, the command and Python, for every operation."""

import copy
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import scoreline
from scoreline.operations.registry import OPERATIONS
from scoreline.schemas.specs import model_roles
from scoreline.server.openapi import as_table
from scoreline.tasks import registry
from scoreline.tasks.task import Example
from tests.commands import command
from tests.helpers import TASKS, client, post, random_request, without

CASES = [(name, task) for name, op in OPERATIONS.items() if op.takes_rows for task in op.schemas]
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: path.write_text(
        "".join(f"{json.dumps(r)}\n" for r in frame.to_dict("records"))
    ),
}


def with_example(name, example):
    task = copy.copy(registry.TASKS[name])
    task.example = example
    return task


def request_for(name, task, seed):
    """The operation's own example, on random rows."""
    random, rows = np.random.default_rng(seed), 80
    truth = random_request(registry.TASKS[task].target_type, seed, rows=rows, weighted=seed % 2)
    good = np.array(truth.pop("y_score"))
    poor = good + random.normal(0, 0.3, good.shape)
    truth |= {"groups": {"site": random.choice(["north", "south"], rows).tolist()}, "bootstrap": 40}
    if seed % 3 == 0:
        truth["count"] = random.integers(0, 4, rows).tolist()
    if name in ("diagnose", "monitor") and task in ("binary", "multilabel"):
        # Some seeds give raw scores, which have no default threshold and so no mistakes to explain.
        truth["threshold"] = 0.5
    check = {"metric": "f1" if task == "binary" else "f1_macro", "margin": 0.1, "by": "site"}
    outputs = [{"y_score": scores.tolist()} for scores in (good, poor)]
    if task == "graded":
        actual, check = truth.pop("y_true"), check | {"metric": "accuracy"}
        outputs = [{"correct": ((scores > 0.5) == actual).tolist()} for scores in (good, poor)]
    return OPERATIONS[name].example(with_example(task, Example(truth, *outputs, check)))


def route_of(name, task):
    return f"/v1/{task}" if name == "score" else f"/v1/{task}/{name}"


def over_http(name, task, suffix="", **body):
    response = client().post(route_of(name, task) + suffix, **body)
    assert response.status_code in (200, 409), response.text
    return response.json()


def comparable(answer):
    """Less what tells of the rows' form or order, and not of their values."""
    return without(answer, "columns", "mistakes", "examples")


def split_into_files(name, task, table, spec, folder, seed):
    """The labels and each model in a file of their own, all shuffled. Returns the files by role."""
    random, frame = np.random.default_rng(seed), pd.DataFrame(table)
    frame["row"] = [f"{number:05}" for number in range(len(frame))]
    models = []
    for role, field in model_roles(OPERATIONS[name].schemas[task].request).items():
        held = spec if field is None else spec[field]
        models += [(role, model) for model in (held if isinstance(held, list) else [held])]

    def save(columns, stem):
        ending = random.choice(list(WRITERS))
        path = folder / f"{stem}.{ending}"
        WRITERS[ending](frame[[*columns, "row"]].iloc[random.permutation(len(frame))], path)
        return path

    outputs = [model.get("y_score") or model["correct"] for _, model in models]
    files = [("file", save([column for column in table if column not in outputs], "labels"))]
    return files + [(role, save([column], column)) for (role, _), column in zip(models, outputs, strict=True)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("name", "task"), CASES)
def test_every_interface_gives_one_answer(name, task, seed, tmp_path):
    request, function = request_for(name, task, seed), getattr(scoreline, name)
    expected = over_http(name, task, json=request)
    assert function(task=task, **request) == expected

    table, spec = as_table(OPERATIONS[name].schemas[task].request, request)
    frame = [pd.DataFrame, pl.DataFrame, pa.table][seed](table)
    assert without(function(frame, task=task, **spec), "columns") == without(expected, "columns")

    files = split_into_files(name, task, table, spec, tmp_path, seed)
    spec["id"] = "row"
    parts = [(role, (path.name, path.read_bytes())) for role, path in files]
    uploaded = over_http(name, task, "/file", files=parts, data={"request": json.dumps(spec)})
    assert comparable(uploaded) == comparable(expected)

    (tmp_path / "spec.json").write_text(json.dumps(spec))
    flags = [part for role, path in files for part in ([path] if role == "file" else [f"--{role}", path])]
    done = command(name, *flags, "--task", task, "--config", tmp_path / "spec.json", "--format", "json")
    assert done.json == uploaded


@pytest.mark.parametrize("task", TASKS)
def test_every_interface_merges_alike(task, tmp_path):
    request = request_for("summarize", task, 1)
    summary = scoreline.summarize(task=task, **request)
    expected = post(f"/v1/{task}/merge", {"summaries": [summary] * 3, "beta": 2})
    assert scoreline.merge([summary] * 3, beta=2) == expected
    summary.save(tmp_path / "one.json")
    assert command("merge", *[tmp_path / "one.json"] * 3, "--beta", 2, "--format", "json").json == expected
    # A merge's answer merges again.
    assert command("merge", *[tmp_path / "one.json"] * 2, "-o", tmp_path / "two.json").code == 0
    again = scoreline.merge([tmp_path / "two.json", tmp_path / "one.json"], beta=2)
    assert again["report"]["metrics"] == pytest.approx(expected["report"]["metrics"])
