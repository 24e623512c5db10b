"""The recorded requests, files and commands. Changing a case means recording again."""

import gzip
import io
import json
import math
import random
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.parquet as pq

TASKS = ("binary", "multiclass", "multilabel")
NAMES = ["cat", "dog", "émeu", "10"]


def scores_of(task, members, draw, style):
    """Smooth probabilities, heavy ties or raw margins. Only `random()` is the same in every Python."""
    rows = []
    for member in members:
        margins = [3 * (draw() + draw() - 1) + 1.5 * flag for flag in member]
        odds = [math.exp(round(margin) if style == 1 else margin) for margin in margins]
        shares = [round(x / (1 + x if task == "multilabel" else sum(odds)), 6) for x in odds]
        rows.append([round(30 * margin, 1) for margin in margins] if style == 2 else shares)
    return [row[1] for row in rows] if task == "binary" else rows


def batch(task, seed):
    """The shared columns, and three models' scores."""
    draw = random.Random(f"{task} {seed}").random
    rows, classes = (12, 60, 240, 500)[seed % 4], 2 if task == "binary" else 3 + seed % 2
    if task == "multilabel":
        members = [[int(draw() < 0.4) for _ in range(classes)] for _ in range(rows)]
        shared = {"y_true": members, "labels": NAMES[:classes]}
    else:
        truth = [row if row < classes else int(draw() ** 1.5 * classes) for row in range(rows)]
        members = [[label == index for index in range(classes)] for label in truth]
        shared = {"y_true": [NAMES[label] for label in truth]}
        shared |= {"pos_label": NAMES[1]} if task == "binary" else {"labels": NAMES[:classes]}
    if seed % 5 in (1, 4):
        shared["sample_weight"] = [round(5 * draw(), 1) for _ in range(rows)]
    if seed % 5 in (2, 4):
        shared["count"] = [int(4 * draw()) for _ in range(rows)]
    shared["groups"] = {"site": [["north", "south", None][int(3 * draw())] for _ in range(rows)]}
    return shared, [scores_of(task, members, draw, seed % 3) for _ in range(3)]


def predictions(task, scores):
    if task == "binary":
        return [NAMES[score >= 0.5] for score in scores]
    if task == "multiclass":
        return [NAMES[row.index(max(row))] for row in scores]
    return [[name for name, score in zip(NAMES, row, strict=False) if score >= 0.5] for row in scores]


def reports(task, seed):
    shared, (scores, other, _) = batch(task, seed)
    options = {"beta": 2, "max_fpr": 0.2, "cost_fn": 5, "confidence_level": 0.9, "bins": 4, "max_points": 9}
    options |= {
        "binary": {"threshold": 0.3, "target_prevalence": 0.05},
        "multiclass": {"top_k": 1},
        "multilabel": {"threshold": 0.3},
    }[task]
    scored, path = shared | {"y_score": scores}, f"/v1/{task}"
    yield "scores", path, scored | ({} if seed < 2 else {"max_points": 12})
    yield "options", path, scored | options | {"bootstrap": 60 * (seed % 2), "seed": seed}
    yield "labels", path, shared | {"y_pred": predictions(task, other)}
    if seed < 5:
        yield "summary", f"{path}/summarize", scored


def decisions(task, seed):
    shared, scores = batch(task, seed)
    models = [{"y_score": each} for each in scores]
    shared |= {"max_points": 0, "bootstrap": 100}
    accuracy = "subset_accuracy" if task == "multilabel" else "accuracy"
    metrics = [
        accuracy,
        *(["roc_auc", "f1", "recall"] if task == "binary" else ["f1_macro", "roc_auc_macro"]),
    ]
    yield "compare", f"/v1/{task}/compare", shared | {"models": models, "metrics": metrics, "groups": None}
    label = {} if task == "binary" else {"label": "dog"}
    checks = [{"metric": name, key: 0.3} for name in metrics for key in ("min", "margin")]
    checks += [
        {"metric": "recall", "min": 0.2, "by": "site", **label},
        {"metric": "recall", "margin": 0.2, "at": {"metric": "specificity", "min": 0.8}, **label},
    ]
    gate = shared | {"candidate": models[0], "incumbent": models[1], "checks": checks}
    yield "gate", f"/v1/{task}/gate?fail_status=200", gate
    if task == "binary":
        goal = {"objective": "specificity", "constraints": [{"metric": "recall", "min": 0.8}]}
        yield "threshold", "/v1/binary/threshold", shared | models[0] | goal
        yield "cheapest cut", "/v1/binary/threshold", shared | models[1] | {"objective": "cost", "cost_fp": 3}


def table(task):
    shared, (scores, *_) = batch(task, 1)
    return {
        "y_true": shared["y_true"],
        "y_score": scores,
        "w": shared["sample_weight"],
        "site": shared["groups"]["site"],
    }


def delimited(columns, delimiter=",", end="\n", quote=""):
    def cell(value):
        if isinstance(value, list):
            return f'"{value}"'
        return "" if value is None else f"{quote}{value}{quote}"

    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return "".join(delimiter.join(map(cell, row)) + end for row in rows)


def parquet(columns):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out, row_group_size=25)
    return out.getvalue()


def saved(columns):
    """One table in each form that the release read."""
    text = delimited(columns)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    files = {
        "csv": text,
        "tabs": delimited(columns, "\t", "\r\n"),
        "bars": delimited(columns, "|", "\r", '"'),
        "title": f"Results\n\n{text}\n\x1a",
        "lines": "".join(json.dumps(row) + "\n" for row in rows),
        "parquet": parquet(columns),
        "gzip": gzip.compress(text.encode()),
    }
    accented = text.replace("north", "Orléans €").replace("south", "Zürich")
    encodings = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    return files | {encoding: accented.encode(encoding) for encoding in encodings}


def file_cases():
    for task in TASKS:
        names = [("pos_label", "dog")] if task == "binary" else [("labels", name) for name in NAMES]
        query = urlencode([*names, ("sample_weight", "w"), ("group_by", "site"), ("max_points", 3)])
        for form, file in saved(table(task)).items():
            if task == "binary" or form in ("csv", "lines", "parquet", "cp1252"):
                yield f"{task} {form}", f"/v1/{task}/file?{query}", file
    for form, file in saved(table("binary")).items():
        yield f"columns of {form}", "/v1/columns", file
    for number, (path, file) in enumerate(FILES):
        yield f"file {number}", f"/v1/{path}", file


HEAD = "y_true,y_score\n"
FILES = [
    ("binary/file", "Y_TRUE;y_score\nTRUE;0,9\nfalse;0,25\n1.0;0,4\n"),
    ("binary/file?decimal=comma&count=n", "y_true;y_score;n\n1;0,5;1.234\n0;0,1;7\n"),
    ("binary/file?bins=0&bins=0.3&bins=1&pos_label=TRUE", ",y_true,y_pred,y_score\n0,1,0,.9\n1,0,0,.1\n"),
    ("multiclass/file?y_true=t&y_score=a&y_score=b", "t,a,b\na,0.7,0.3\nb,0.4,0.6\nb,0.5,0.5\n"),
    ("multiclass/file?unknown_predictions=wrong", "y_true,y_pred\n007,7\n7,7\nNA,\nx,NA\n"),
    ("multilabel/file?y_true=p&y_true=q&y_score=a&y_score=b", "p,q,a,b\n0,1,.1,.8\nTRUE,1,.9,.3\n"),
    ("multilabel/file", 'y_true,y_pred\n"[\'a\', \'b\']",[\'a\']\n[],"[""b""]"\n'),
    ("binary/file", "y_true,y_score\né,0.9\n".encode("cp1252") + b"1,0.2\n"),
    ("binary/file", HEAD + "1,0.9\n0,n/a\n"),
    ("binary/file", HEAD + "1,0.9\n,0.1\n"),
    ("binary/file", HEAD + "1,0.9\n0\n"),
    ("binary/file?sample_weight=y_score", HEAD + "1,0.9\n0,-1\n"),
    ("binary/file?y_true=truth", HEAD + "1,0.9\n"),
    ("binary/file?threshold=high", HEAD + "1,0.9\n"),
    ("binary/file", "a,b\n1,0.9\n"),
    ("binary/file", HEAD),
    ("multiclass/file?labels=a", "y_true,y_pred\na,a\nb,a\n"),
]
ROWS = {"y_true": [1, 0, 1], "y_score": [0.9, 0.2, 0.4]}
GATE = {"y_true": [1, 0], "count": [500, 500], "candidate": {"y_pred": [1, 1]}}
CORNERS = [
    ("binary", {"y_true": [1, 1], "y_score": [0, 1]}),
    ("binary", {"y_true": [True, False], "y_pred": ["1", 0.0], "threshold": None}),
    ("binary", {"y_true": [-1, 1], "y_score": [-3, 8]}),
    ("multiclass", {"y_true": ["a", "b"], "y_pred": ["a", None], "unknown_predictions": "wrong"}),
    ("multilabel", {"y_true": [["a"], []], "y_pred": [["b"], []]}),
    ("binary/summarize", {"y_true": [], "y_score": []}),
    ("binary/threshold", ROWS | {"constraints": [{"metric": "selection_rate", "min": 0.4, "max": 0.5}]}),
    ("binary/gate", GATE | {"checks": [{"metric": "recall", "min": 0.9}]}),
    ("binary/gate", GATE | {"checks": [{"metric": "specificity", "min": 0.9}]}),
    ("binary/gate", GATE | {"checks": [{"metric": "roc_auc", "min": 0.9}]}),
    ("binary/gate", GATE | {"checks": [{"metric": "recal", "min": 0.9}]}),
    ("binary/compare", {"y_true": [1, 0], "models": [{"y_pred": [1, 0]}, {"y_pred": [1]}]}),
    ("binary/merge", {"summaries": [{"format_version": 99}]}),
    ("binary", ROWS | {"y_score": [0.1, None, 0]}),
    ("binary", ROWS | {"y_pred": [1, 0.7, 0]}),
    ("binary", ROWS | {"y_true": ["a", "b", "a"]}),
    ("binary", ROWS | {"count": [1, 1.5, 1]}),
    ("binary", ROWS | {"treshold": 0.3}),
    ("binary", ROWS | {"bootstrap": 10**9}),
    ("binary", {"y_true": [], "y_pred": []}),
    ("binary", '{"y_true": [1, 0'),
    ("binary?format=pdf", ROWS),
    ("multiclass", {"y_true": ["a", "b"], "y_score": [[0.5, 0.5], [1]], "labels": ["a", "b"]}),
    ("nothing", ROWS),
    ("binary?tp=100&fp=10&tn=50&fn=5&target_prevalence=0.05&pos_label=ill", None),
    ("binary?tp=0&fp=0&tn=0&fn=0", None),
    ("catalog", None),
    *((f"binary?format={name}", ROWS) for name in ("text", "html", "svg", "png")),
]


def requests(root):
    """By name, the path and the body; no body means a GET."""
    found = {name: (path, file) for name, path, file in file_cases()}
    for task in TASKS:
        for seed in range(10):
            for name, path, body in (*reports(task, seed), *(decisions(task, seed) if seed < 7 else ())):
                found[f"{task} {name} {seed}"] = path, body
    for stored in sorted((root / "tests/summaries/v1").iterdir()):
        summary = json.loads(stored.read_text())["summary"]
        found[f"merge {stored.stem}"] = f"/v1/{summary['task']}/merge", {"summaries": [summary] * 2}
    return found | {f"corner {number}": (f"/v1/{path}", body) for number, (path, body) in enumerate(CORNERS)}


SPAM = "score a.csv --pos-label dog --format json --max-points 3"
COMMANDS = [
    f"{SPAM} --sample-weight w --group-by site --threshold 0.4 --beta 2 --bins 3 --target-prevalence 0.1",
    "score a.csv b.parquet --pos-label dog --format json --max-points 0 --exact-rows 10 --group-by site",
    "score - --format json --cost-fp 2 --cost-fn 3 --max-fpr 0.5 --confidence-level 0.8 --decimal point",
    "score c.jsonl --task multiclass --format json --top-k 3 " + " ".join(f"--labels {n}" for n in NAMES),
    "score --y-true y_true --y-score y_score --output out.html",
    "score absent.csv",
    f"{SPAM} --top-k 3",
]


def command_files():
    binary = saved(table("binary"))
    return {
        "a.csv": binary["utf-8"],
        "b.parquet": binary["parquet"],
        "c.jsonl": saved(table("multiclass"))["lines"].encode(),
        "-": f"{HEAD}1,0.9\n0,0.2\n1,0.4\n".encode(),
    }
