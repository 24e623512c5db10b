"""Each bad request is refused at its cause, in words that say what to do."""

import pytest

from tests.helpers import client, post, problem_of, refused, without

OK = {"y_true": [1, 0, 1], "y_score": [0.9, 0.2, 0.4]}
CLASSES = {"y_true": ["a", "b"], "y_score": [[0.6, 0.4], [0.3, 0.7]], "labels": ["a", "b"]}
SETS = {"y_true": [[1, 0], [0, 1]], "y_pred": [[1, 0], [1, 1]]}
MODELS = {"y_true": [1, 0], "models": [{"name": "a", "y_pred": [1, 0]}, {"name": "b", "y_pred": [1, 1]}]}
GATE = {"y_true": [1, 0], "candidate": {"y_pred": [1, 0]}}
AT = {"metric": "specificity", "min": 0.9}

CASES = [
    ("binary", OK | {"y_score": [0.1]}, ["y_score"], "1 rows and `y_true` has 3"),
    ("binary", {"y_true": [], "y_pred": []}, ["y_true"], "no rows"),
    ("binary", {"y_score": [0.1]}, ["y_true"], "required"),
    ("binary", {"y_true": [1]}, ["y_pred"], "`y_score`"),
    ("binary", OK | {"y_score": [0.1, float("nan"), 0]}, ["y_score", 1], "NaN"),
    ("binary", '{"y_true": [1, 0], "y_score": [0, 1e999]}', ["y_score", 1], "finite"),
    ("binary", OK | {"y_score": [0.1, 0, 10**400]}, ["y_score", 2], "finite"),
    ("binary", OK | {"y_score": [0.1, None, 0]}, ["y_score", 1], "null"),
    ("binary", OK | {"y_score": [0.1, "0.2", 0]}, ["y_score", 1], "quotes"),
    ("binary", OK | {"y_score": [0.1, True, 0]}, ["y_score", 1], "true"),
    ("binary", OK | {"y_score": [[], [0.1, 0.2], 0.3]}, ["y_score", 0], "one number per row"),
    ("binary", OK | {"y_score": 0.4}, ["y_score"], "list"),
    ("binary", OK | {"y_pred": [1, 0.7, 0]}, ["y_pred", 1], "give them as `y_score`"),
    ("binary", OK | {"y_true": [1, 0, 2]}, ["y_true", 2], "third label"),
    ("binary", OK | {"y_true": [1, 0, "lost"]}, ["y_true", 2], "If it means missing"),
    (
        "binary",
        {"y_true": [9, 1, 0, 2], "y_pred": [1] * 4, "count": [0, 1, 1, 1]},
        ["y_true", 3],
        "third label",
    ),
    ("binary", OK | {"y_true": [1, 0, 1e17]}, ["y_true", 2], "lost digits"),
    ("binary", OK | {"y_true": [1, 0, [1]]}, ["y_true", 2], "not a list"),
    ("binary", OK | {"y_true": [1, 0, "\ud800"]}, ["y_true", 2], "surrogate"),
    ("binary", OK | {"y_true": ["a", "b", "a"]}, ["pos_label"], '"a", "b"'),
    ("binary", OK | {"pos_label": "yes"}, ["pos_label"], '"0", "1"'),
    ("binary", OK | {"y_pred": [1, 0, 1], "threshold": 0.3}, ["threshold"], "`y_pred`"),
    ("binary", OK | {"treshold": 0.3}, ["treshold"], "`threshold`"),
    ("binary", OK | {"threshold": "0.3"}, ["threshold"], "number"),
    ("binary", OK | {"threshold": float("inf")}, ["threshold"], "finite"),
    ("binary", OK | {"bootstrap": True}, ["bootstrap"], "integer"),
    ("binary", OK | {"bootstrap": 10**9}, ["bootstrap"], "SCORELINE_MAX_BOOTSTRAP"),
    ("binary", OK | {"confidence_level": 95}, ["confidence_level"], "less than 1"),
    ("binary", OK | {"bins": [0, 0.5]}, ["bins"], "from 0 to 1"),
    ("binary", OK | {"count": [1, 1.5, 1]}, ["count", 1], "whole number"),
    ("binary", OK | {"count": [2**52] * 3}, ["count"], "add up"),
    ("binary", OK | {"sample_weight": [1, -1, 1]}, ["sample_weight", 1], "negative"),
    ("binary", OK | {"sample_weight": [1, 1e300, 1]}, ["sample_weight", 1], "rescale"),
    ("binary", OK | {"sample_weight": [0, 0, 0]}, ["sample_weight"], "above 0"),
    ("binary", OK | {"groups": {"site": ["a"]}}, ["groups", "site"], "1 rows"),
    (
        "binary",
        {"y_true": [1] * 200, "y_pred": [1] * 200, "groups": {"id": list(range(200))}},
        ["groups", "id"],
        "row ids",
    ),
    ("binary", '{"y_true": [1], "y_true": [0]}', ["y_true"], "twice"),
    ("binary", '{"y_true": [1, 0,, 1]}', ["y_true", 2], "line 1, byte 18"),
    ("binary", '{"y_true": [1, 0', ["y_true", 2], "cut short"),
    ("binary", b'{"y_true": ["a", "\xe9"]}', ["y_true", 1], "UTF-8"),
    ("binary", "{}".encode("utf-16"), [], "UTF-16"),
    ("binary", "[1, 0]", [], "object"),
    ("binary", "", [], "empty"),
    ("multiclass", CLASSES | {"labels": None}, ["labels"], "score column"),
    ("multiclass", CLASSES | {"labels": ["a", "a"]}, ["labels", 1], "twice"),
    ("multiclass", CLASSES | {"labels": ["a", "b", "c"]}, ["y_score"], "3 labels"),
    ("multiclass", CLASSES | {"y_true": ["a", "c"]}, ["y_true", 1], "not among"),
    ("multiclass", CLASSES | {"y_pred": ["a", None]}, ["y_pred", 1], "`unknown_predictions`"),
    ("multiclass", CLASSES | {"y_score": [[0.5, 0.5], [1]]}, ["y_score", 1], "the first has 2"),
    ("multiclass", CLASSES | {"y_score": [[0.5, 0.5], [1, None]]}, ["y_score", 1, 1], "null"),
    ("multiclass", CLASSES | {"y_score": [0.5, 0.5]}, ["y_score", 0], "per class"),
    ("multiclass", CLASSES | {"top_k": 3}, ["top_k"], "2 classes"),
    ("multilabel", SETS | {"y_pred": [[1, 0], [1]]}, ["y_pred", 1], "the first has 2"),
    ("multilabel", SETS | {"y_pred": [[1, 0], [1, 2]]}, ["y_pred", 1, 1], "0 or 1"),
    ("multilabel", SETS | {"y_pred": [["a"], []]}, ["labels"], "which column"),
    ("multilabel", SETS | {"y_pred": [[], ["a", "z"]], "labels": ["a", "b"]}, ["y_pred", 1], "not among"),
    ("binary/threshold", OK | {"objective": "roc_auc"}, ["objective"], "youden_j"),
    ("binary/threshold", OK | {"constraints": [{"metric": "recall"}]}, ["constraints", 0], "`min`"),
    (
        "binary/threshold",
        OK | {"constraints": [{"metric": "recall", "min": 95}]},
        ["constraints", 0, "min"],
        "0.95",
    ),
    ("binary/compare", MODELS | {"metrics": ["ece"]}, ["metrics", 0], "roc_auc"),
    ("binary/compare", MODELS | {"metrics": ["ks"], "bootstrap": 0}, ["bootstrap"], "resampling"),
    ("binary/compare", MODELS | {"models": MODELS["models"][:1]}, ["models"], "at least 2"),
    ("binary/compare", MODELS | {"models": MODELS["models"][:1] * 2}, ["models", 1, "name"], "own name"),
    (
        "binary/compare",
        MODELS | {"models": [{"y_pred": [1, 0]}, {"y_pred": [1]}]},
        ["models", 1, "y_pred"],
        "1 rows",
    ),
    ("binary/gate", GATE | {"checks": []}, ["checks"], "at least 1"),
    ("binary/gate", GATE | {"checks": [{"metric": "recal", "min": 0.9}]}, ["checks", 0, "metric"], "recall"),
    ("binary/gate", GATE | {"checks": [{"metric": "recall"}]}, ["checks", 0], "`margin`"),
    (
        "binary/gate",
        GATE | {"checks": [{"metric": "recall", "margin": 0.1}]},
        ["checks", 0, "margin"],
        "`incumbent`",
    ),
    (
        "binary/gate",
        GATE | {"checks": [{"metric": "recall", "min": 0, "by": "x"}]},
        ["checks", 0, "by"],
        "`groups`",
    ),
    (
        "binary/gate",
        GATE | {"checks": [{"metric": "recall", "min": 0, "at": AT}]},
        ["checks", 0, "at"],
        "`y_score`",
    ),
]


@pytest.mark.parametrize(("route", "body", "loc", "words"), CASES)
def test_refusal(route, body, loc, words):
    problem = refused(f"/v1/{route}", body)
    assert problem["loc"] == ["body", *loc]
    assert words in problem["msg"]


@pytest.mark.parametrize("fault", [None, "x", [0.5], float("nan")])
def test_a_fault_deep_in_a_long_column_is_located(fault):
    scores = [0.123456789] * 100_000
    scores[77_777] = fault
    assert refused("/v1/binary", {"y_true": [1] * 100_000, "y_score": scores})["loc"] == [
        "body",
        "y_score",
        77_777,
    ]


@pytest.mark.parametrize("text", ["x", '"', "\0", "\ud800", "😀"])
def test_errors_stay_small_whatever_was_sent(text):
    long = text * 900
    nested = {"y_true": 1}
    for _ in range(20):
        nested = {long: nested}
    for body in (
        OK | {long: 1},
        OK | {"y_true": [long, long + "a", long + "b"]},
        OK | {"y_score": [long] * 1000},
        OK | {"groups": {f"{long}{i}": [0.5] for i in range(50)}},
        nested,
    ):
        assert refused("/v1/binary", body)["msg"]


@pytest.mark.parametrize(
    ("method", "path", "headers", "status", "words"),
    [
        ("GET", "/v1/nothing", {}, 404, "/docs"),
        ("GET", "/static/passwd", {}, 404, "/docs"),
        ("PUT", "/v1/binary", {}, 405, "GET, HEAD, POST"),
        ("POST", "/v1/binary", {"Content-Type": "text/csv"}, 415, "/file"),
        ("POST", "/v1/binary", {"Content-Encoding": "br"}, 415, "gzip"),
        ("POST", "/v1/binary", {"Content-Encoding": "gzip"}, 400, "gzip"),
        ("POST", "/v1/binary?format=pdf", {}, 422, "'png'"),
        ("POST", "/v1/binary?formt=text", {}, 422, "`format`"),
        ("POST", "/v1/binary/gate?fail_status=500", {}, 422, "409"),
        ("GET", "/v1/binary?tp=1&fp=1&tn=1", {}, 422, "`fn`"),
        ("GET", "/v1/binary?tp=1&tp=2&fp=1&tn=1&fn=1", {}, 422, "twice"),
        ("GET", "/v1/binary?tp=-1&fp=1&tn=1&fn=1", {}, 422, "greater than or equal to 0"),
        ("GET", "/v1/binary?tp=0&fp=0&tn=0&fn=0", {}, 422, "above 0"),
    ],
)
def test_errors_of_the_protocol(method, path, headers, status, words):
    assert words in problem_of(client().request(method, path, headers=headers, content=b"{}"), status)["msg"]


@pytest.mark.parametrize("path", ["/v1/binary", "/v1/multiclass/diagnose"])
def test_rows_as_objects_are_pointed_to_the_file_route(path):
    rows = [{"y_true": 1, "y_pred": 1}, {"y_true": 0, "y_pred": 1}]
    for body in rows, {"rows": rows}:
        assert f"to {path}/file." in refused(path, body)["msg"]
    assert "/file route" in refused(path, rows * 50, max_json_values=100)["msg"]
    assert "/file" not in refused("/v1/binary/merge", rows)["msg"]
    as_json, as_csv = (post(f"{path}/file", body) for body in (rows, "y_true,y_pred\n1,1\n0,1\n"))
    assert without(as_json, "line") == without(as_csv, "line")
