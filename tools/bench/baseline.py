"""The service that a caller would write (FastAPI, Pydantic lists, scikit-learn), and the floor under any."""

import io

import numpy as np
import orjson
import simdjson
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from sklearn import metrics as sk

app = FastAPI()
_parser = simdjson.Parser()


class Binary(BaseModel):
    y_true: list[int] | list[str]
    y_score: list[float]
    pos_label: int | str = 1


class Sliced(Binary):
    groups: dict[str, list[int]]


class Multiclass(BaseModel):
    y_true: list[int]
    y_score: list[list[float]]


def _curve(truth: np.ndarray, scores: np.ndarray) -> tuple[float, list[dict]]:
    # The AUC is taken from the curve, which saves the baseline a sort.
    fpr, tpr, thresholds = sk.roc_curve(truth, scores)
    kept = np.unique(np.linspace(1, len(fpr) - 1, 200).astype(int))
    points = zip(fpr[kept].tolist(), tpr[kept].tolist(), thresholds[kept].tolist(), strict=True)
    return sk.auc(fpr, tpr), [{"fpr": x, "tpr": y, "threshold": at} for x, y, at in points]


def _answer(truth: np.ndarray, predicted: np.ndarray, suffix: str, metrics: dict, curves: list) -> Response:
    matrix = sk.confusion_matrix(truth, predicted)
    # These come from the one matrix, which saves the baseline a second pass over the rows.
    hits, actual, flagged = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
    proportions = {"precision": (hits, flagged), "recall": (hits, actual), "f1": (2 * hits, actual + flagged)}
    for name, (part, whole) in proportions.items():
        by_class = part / np.maximum(whole, 1)
        metrics[name] = by_class.mean() if suffix else by_class[-1]
    metrics = {name + suffix: float(value) for name, value in metrics.items()}
    metrics["accuracy"] = float(matrix.trace() / matrix.sum())
    answer = {"confusion_matrix": {"matrix": matrix.tolist()}, "metrics": metrics, "curves": curves}
    return Response(orjson.dumps(answer), media_type="application/json")


def _binary(truth: np.ndarray, scores: np.ndarray) -> Response:
    auc, curve = _curve(truth, scores)
    metrics = {"roc_auc": auc, "average_precision": sk.average_precision_score(truth, scores)}
    return _answer(truth, scores >= 0.5, "", metrics, curve)


@app.post("/v1/binary")
def binary(body: Binary) -> Response:
    return _binary(np.array(body.y_true) == body.pos_label, np.array(body.y_score))


@app.post("/sliced")
def sliced(body: Sliced) -> list[dict[str, float]]:
    """Only the accuracy and the AUC of each slice."""
    truth, scores = np.array(body.y_true) == body.pos_label, np.array(body.y_score)
    (group,) = map(np.array, body.groups.values())
    order = np.argsort(group)
    return [
        {
            "accuracy": np.mean(truth[rows] == (scores[rows] >= 0.5)),
            "roc_auc": sk.roc_auc_score(truth[rows], scores[rows]),
        }
        for rows in np.split(order, np.flatnonzero(np.diff(group[order])) + 1)
    ]


@app.post("/v1/multiclass")
def multiclass(body: Multiclass) -> Response:
    truth, scores = np.array(body.y_true), np.array(body.y_score)
    columns = [(truth == index, scores[:, index]) for index in range(scores.shape[1])]
    areas, curves = zip(*(_curve(*column) for column in columns), strict=True)
    precisions = [sk.average_precision_score(*column) for column in columns]
    metrics = {"roc_auc": np.mean(areas), "average_precision": np.mean(precisions)}
    return _answer(truth, scores.argmax(1), "_macro", metrics, list(curves))


@app.post("/v1/binary/file")
async def file(request: Request) -> Response:
    import pandas as pd

    body, columns = await request.body(), ["y_true", "y_score"]
    stream = io.BytesIO(body)
    rows = (
        pd.read_parquet(stream, columns=columns)
        if body.startswith(b"PAR1")
        else pd.read_csv(stream, usecols=columns)
    )
    return _binary(rows.y_true.to_numpy() == 1, rows.y_score.to_numpy())


@app.post("/receive")
async def receive(request: Request) -> int:
    return len(await request.body())


@app.post("/parse")
async def parse(request: Request) -> int:
    return len(_parser.parse(await request.body()))


@app.get("/readyz")
async def ready() -> bool:
    return True
