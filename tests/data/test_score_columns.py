"""Scores as models give them: in float32, in two columns, as Spark's vectors, and printed into cells."""

import json
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import scoreline
from scoreline.errors import InputError
from scoreline.readers.cell_text import parse_list
from tests.helpers import assert_close, post, refused, without
from tests.readers.test_arrow_files import arrow
from tests.readers.test_files import parquet


def decisions(report):
    parts = [report, *report.get("classes", [])]
    return [
        (
            part.get("confusion_matrix"),
            part["metrics"].get("recall"),
            [each["n"] for each in part.get("calibration") or []],
            [point["threshold"] for point in part.get("curve") or []],
        )
        for part in parts
    ]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("task", ["binary", "multilabel"])
def test_narrow_floats_fall_where_their_csv_does(task, dtype):
    generator = np.random.default_rng(0)
    shape = (200,) if task == "binary" else (200, 3)
    truth, votes = generator.integers(0, 2, shape), generator.integers(0, 21, shape) / 20
    narrow = votes.astype(dtype)
    columns = {"y_true": truth.tolist(), "y_score": pa.array(list(narrow) if narrow.ndim > 1 else narrow)}
    for cut in 0.1, 0.3, 0.7, 0.9, 0.7000001:
        expected = post(
            f"/v1/{task}", {"y_true": truth.tolist(), "y_score": votes.tolist(), "threshold": cut}
        )
        answers = [post(f"/v1/{task}/file?threshold={cut}", write(columns)) for write in (parquet, arrow)]
        answers.append(scoreline.score(task=task, y_true=truth, y_score=narrow, threshold=cut))
        for answer in answers:
            assert decisions(answer) == decisions(expected)


def test_a_threshold_in_an_answer_gives_the_same_matrix_when_sent_back():
    generator = np.random.default_rng(1)
    rows = {"y_true": generator.integers(0, 2, 40), "y_score": generator.random(40, np.float32)}
    chosen = scoreline.threshold(**rows)
    again = scoreline.score(**rows, threshold=chosen["threshold"])
    assert again["confusion_matrix"] == chosen["report"]["confusion_matrix"]
    for point in again["curve"][1:]:
        matrix = scoreline.score(**rows, threshold=point["threshold"])["confusion_matrix"]
        assert (matrix["tp"], matrix["fp"]) == (point["tp"], point["fp"])


def test_float32_beside_a_file_of_text(tmp_path):
    (tmp_path / "a").write_bytes(parquet({"y_true": [1], "y_score": np.float32([0.7])}))
    (tmp_path / "b").write_text("y_true,y_score\n0,0.7\n")
    report = scoreline.score(tmp_path, threshold=0.7)
    assert (report["metrics"]["recall"], report["metrics"]["roc_auc"]) == (1, 0.5)


def test_fractions_as_group_values():
    doses, rows = [0.1, 2, 0.1, None], {"y_true": [1, 0, 0, 1], "y_pred": [1, 0, 1, 1]}
    files = [parquet(rows | {"dose": pa.array(doses, kind)}) for kind in (pa.float64(), pa.float32())]
    answers = [post("/v1/binary/file?group_by=dose", file) for file in files]
    answers.append(post("/v1/binary", rows | {"groups": {"dose": doses}}))
    answers.append(scoreline.score(**rows, groups={"dose": np.array(doses, np.float16)}))
    for answer in answers:
        assert [(part["value"], part["n"]) for part in answer["slices"]] == [("0.1", 2), ("2", 1), (None, 1)]


TRUTH, PAIRS = [1, 0, 1, 0], [[0.25, 0.75], [1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]


def scored(**fields):
    return without(
        post("/v1/binary", {"y_true": TRUTH, "y_score": [p for _, p in PAIRS]} | fields), "columns"
    )


def test_two_score_columns():
    frame = pd.DataFrame(PAIRS, columns=["p0", "p1"]).assign(y_true=TRUTH)
    answers = [
        post("/v1/binary", {"y_true": TRUTH, "y_score": PAIRS}),
        post("/v1/binary", {"y_true": TRUTH, "y_score": [pair[::-1] for pair in PAIRS], "labels": [1, 0]}),
        post("/v1/binary/file?y_score=p0&y_score=p1", frame.to_csv()),
        post("/v1/binary/file?y_score=1&y_score=0", frame.rename(columns={"p0": 0, "p1": 1}).to_csv()),
        post("/v1/binary/file", parquet({"y_true": TRUTH, "y_score": PAIRS})),
        scoreline.score(y_true=TRUTH, y_score=np.array(PAIRS)).to_dict(),
        scoreline.score(y_true=TRUTH, y_score=frame[["p0", "p1"]]).to_dict(),
    ]
    for answer in answers:
        assert without(answer, "columns") == scored()


def test_two_score_columns_of_other_labels():
    rows = {"y_true": [["ill", "well"][label] for label in TRUTH], "y_score": PAIRS, "pos_label": "ill"}
    assert refused("/v1/binary", rows)["loc"] == ["body", "labels"]
    assert refused("/v1/binary", rows | {"labels": ["ill", "fine"]})["loc"] == ["body", "y_true", 0]
    expected = scored(**rows | {"y_score": [p for p, _ in PAIRS]})
    assert without(post("/v1/binary", rows | {"labels": ["ill", "well"]}), "columns") == expected
    assert "multiclass" in refused("/v1/binary", {"y_true": [1], "y_score": [[0.1, 0.2, 0.7]]})["msg"]


VECTORS = [
    {"type": 1, "size": None, "indices": None, "values": [0.25, 0.75]},
    {"type": 0, "size": 2, "indices": [0], "values": [1.0]},
    {"type": 1, "size": None, "indices": None, "values": [0.5, 0.5]},
    {"type": 0, "size": 2, "indices": [1], "values": [1.0]},
]


@pytest.mark.parametrize("column", ["p", "p.values"])
def test_vectors_of_spark(column):
    lines = [
        json.dumps({"y_true": label, "p": {key: value for key, value in vector.items() if value is not None}})
        for label, vector in zip(TRUTH, VECTORS, strict=True)
    ]
    for file in parquet({"y_true": TRUTH, "p": VECTORS}), "\n".join(lines):
        assert without(post(f"/v1/binary/file?y_score={column}", file), "columns") == scored()


def test_a_field_that_is_merely_named_values():
    rows = [{"y_true": label, "p": {"values": p}} for label, (_, p) in zip(TRUTH, PAIRS, strict=True)]
    for file in json.dumps(rows), parquet(pa.Table.from_pylist(rows)):
        assert without(post("/v1/binary/file?y_score=p.values", file), "columns") == scored()


@pytest.mark.parametrize("fault", [{"indices": [2]}, {"indices": []}, {"size": -1}, {"size": 10**9}])
def test_faulty_vectors(fault):
    file = parquet({"y_true": TRUTH, "y_score": [*VECTORS[:3], VECTORS[3] | fault]})
    assert refused("/v1/binary/file", file)["loc"] == ["body", 4, "y_score"]


def test_vectors_as_spark_prints_them():
    file = "y_true;y_score\n1;[0.25,0.75]\n0;(2,[0],[1.0])\n1;[0.5,0.5]\n0;(2,[1],[1.0])\n"
    assert without(post("/v1/binary/file", file), "columns") == scored()


def test_lists_as_numpy_and_python_print_them():
    draw = random.Random(0)
    pools = [[0.5, 1.0, 1e-9, -3.25, 12345.0], [0, 1, -7], [True, False], ["a", "it's", 'a "b", c', "é\\ ]"]]
    for _ in range(300):
        values = draw.choices(draw.choice(pools), k=draw.choice([1, 2, 30]))
        array = np.array(values)
        forms = [str(values), str(tuple(values)), str(array), str(list(array))]
        for form in forms if isinstance(values[0], str) else [*forms, repr(array)]:
            assert parse_list(form) == values, form


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("tensor([0.2000, 0.8000], device='cuda:0')", [0.2, 0.8]),
        ("array([0.2, 0.8], dtype=float32)", [0.2, 0.8]),
        ('c("a", "b")', ["a", "b"]),
        ("[red oak, elm]", ["red oak", "elm"]),
        ("{'a'}", ["a"]),
        ("set()", []),
        ("[1, None]", [1, None]),
        ("['a', 'b", "['a', 'b"),
    ],
)
def test_other_printed_lists(text, values):
    assert parse_list(text) == values


def test_a_list_that_numpy_cut_short():
    file = pd.DataFrame({"y_true": [0], "y_score": [str(np.zeros(1001))]}).to_csv()
    assert "cut short" in refused("/v1/multiclass/file", file)["msg"]


def test_fuzzed_lists_are_read_as_python_reads_them_or_not_at_all():
    draw = random.Random(0)
    pieces = [
        "1",
        "0.5",
        "-",
        "e",
        ",",
        ", ",
        " ",
        "'",
        '"',
        "a",
        "\\",
        "x",
        "None",
        "[",
        "]",
        "(",
        ")",
        "...",
    ]
    read = 0
    for _ in range(5000):
        text = f"[{''.join(draw.choices(pieces, k=draw.randrange(6)))}]"
        try:
            found = parse_list(text)
        except InputError:
            continue
        if isinstance(found, list) and found and not any(isinstance(each, str) for each in found):
            spaced = text.replace(",", " ").strip("[]").split()
            if "[" not in text[1:]:
                assert_close(found, [None if each == "None" else float(each) for each in spaced])
                read += 1
    assert read > 100


def test_a_sparse_float32_score_reaches_its_threshold():
    scores = pd.Series(pd.arrays.SparseArray(np.array([0.7, 0, 0], np.float32), fill_value=0))
    frame = pd.DataFrame({"y_true": [1, 0, 0], "y_score": scores})
    assert scoreline.score(frame, threshold=0.7)["metrics"]["recall"] == 1
    assert scoreline.score(y_true=[1, 0, 0], y_score=scores, threshold=0.7)["metrics"]["recall"] == 1


@pytest.mark.parametrize(
    "form",
    [
        "tensor({p})",
        "tensor({p}, device='cuda:0', grad_fn=<SigmoidBackward0>)",
        "array({p}, dtype=float32)",
        "[[{p}]]",
        "[[{q} {p}]]",
        "[[{q}, {p}]]",
        "tensor([[{q}, {p}]], device='cuda:0')",
    ],
)
def test_scores_of_a_model_called_row_by_row(form):
    scores = [form.format(p=p, q=1 - p) for p in (0.75, 0.5, 0.25, 0.125)]
    file = pd.DataFrame({"y_true": [1, 0, 1, 0], "y_score": scores}).to_csv()
    assert post("/v1/binary/file", file)["metrics"]["roc_auc"] == 0.75


def test_labels_without_brackets_are_told_of_lists():
    assert "lists in brackets" in refused("/v1/multilabel/file", "y_true,y_pred\na|b,a\nb,b\n")["msg"]


def test_printed_lists_of_names_read_as_python_reads_them():
    random = np.random.default_rng(0)
    for _ in range(500):
        names = [
            "".join(random.choice([*"ab1 ,[]'\"\\é\n"], random.integers(4)))
            for _ in range(random.integers(1, 4))
        ]
        assert parse_list(repr(names)) == names, names
