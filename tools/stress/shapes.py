"""Request shapes within the default limits, drawn from a seed."""

from dataclasses import dataclass, fields

import numpy as np

from scoreline.settings import Limits

OPERATIONS = ("score", "score", "score", "threshold", "compare", "gate", "diagnose", "summarize", "merge")
FILES = ("csv", "jsonl", "records", "parquet", "arrow", "xlsx")
FORMATS = ("text", "markdown", "html", "svg", "png")
# Writing a workbook is slow.
_WORKBOOK_CELLS = 300_000
# All that Excel allows.
_WORKBOOK_COLUMNS = 2**14


@dataclass(frozen=True)
class Shape:
    task: str
    operation: str
    rows: int
    classes: int = 2
    # "json" for a JSON request, or else a file's format.
    body: str = "json"
    gzipped: bool = False
    format: str = "json"
    # "labels", or scores that are "distinct", "rounded" or all "zeros". The last pack a thousandfold.
    output: str = "distinct"
    name_length: int = 0
    models: int = 1
    checks: int = 1
    group_columns: int = 0
    slices: int = 1
    bootstrap: int = 0
    max_points: int = 0
    bins: int = 0
    summaries: int = 1
    weighted: bool = False
    counted: bool = False
    clustered: bool = False
    timed: bool = False
    extras: bool = False

    def __str__(self) -> str:
        given = (field for field in fields(self) if getattr(self, field.name) != field.default)
        return ", ".join(f"{field.name}={getattr(self, field.name)!r}" for field in given)


def draw(seed: int, cells: int) -> Shape:
    """A shape of at most this many values. Sizes are uniform in their logarithm, and often at their limit."""
    random, limits = np.random.default_rng(seed), Limits()

    def size(low: int, high: int) -> int:
        high = max(low, high)
        return high if chance(0.2) else int(np.exp(random.uniform(np.log(low), np.log(high + 1))))

    def chance(probability: float) -> bool:
        return bool(random.random() < probability)

    def pick(*options: str) -> str:
        return str(random.choice(options))

    operation = pick(*OPERATIONS)
    task = "binary" if operation == "threshold" else pick("binary", "multiclass", "multilabel")
    summed = operation in ("summarize", "merge")
    body = "json" if operation == "merge" or chance(0.55) else pick(*FILES)
    classes = 2 if task == "binary" else size(3, limits.max_classes)
    output = pick(
        "distinct", "distinct", "rounded", "zeros", *([] if operation == "threshold" else ["labels"])
    )
    models = size(2, limits.max_models) if operation == "compare" else 2 if operation == "gate" else 1
    group_columns = size(1, 2000 if chance(0.2) else 5) if chance(0.5) else 0
    name_length = size(4, limits.max_label_length) if task != "binary" and chance(0.3) else 0
    width = 3 + group_columns + name_length // 4 + models * (1 if output == "labels" else classes)
    body = "csv" if body == "xlsx" and width + classes > _WORKBOOK_COLUMNS else body
    cells = min(cells, _WORKBOOK_CELLS) if body == "xlsx" else cells
    # Text costs some twenty bytes for a distinct score, and more with its column's name beside it.
    if body in ("jsonl", "records") or (body in ("json", "csv") and output == "distinct"):
        cells //= 5
    most_rows = min(limits.max_rows, cells // width)
    rows = size(max(4, most_rows // 30) if chance(0.5) else 4, most_rows)
    return Shape(
        task,
        operation,
        rows,
        classes,
        body,
        gzipped=output != "distinct" and chance(0.6),
        format="json" if operation == "summarize" or chance(0.7) else pick(*FORMATS),
        output=output,
        name_length=name_length,
        models=models,
        checks=size(1, limits.max_checks) if operation in ("gate", "threshold") else 1,
        group_columns=group_columns,
        slices=size(1, min(rows // 2, limits.max_slices // group_columns)) if group_columns else 1,
        bootstrap=size(10, limits.max_bootstrap) if not summed and chance(0.3) else 0,
        max_points=size(2, 10**7) if chance(0.2) else 0,
        bins=size(1, 1000) if chance(0.2) else 0,
        summaries=size(1, 2000) if operation == "merge" else 1,
        weighted=chance(0.3),
        counted=chance(0.15),
        clustered=not summed and chance(0.15),
        timed=chance(0.1),
        extras=task == "binary" and not summed and chance(0.3),
    )
