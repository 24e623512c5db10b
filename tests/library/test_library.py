"""`import scoreline`."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.metrics import cohen_kappa_score

import scoreline
from scoreline.operations.registry import OPERATIONS
from tests.helpers import post
from tests.references import REFERENCES, assert_paths

TRUTH, SCORES = [1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]
CONTAINERS = {
    "tuple": tuple,
    "generator": iter,
    "NumPy": np.array,
    "NumPy scalars": lambda values: list(np.array(values)),
    "NumPy objects": lambda values: np.array(values, object),
    "NumPy column": lambda values: np.array(values)[:, None],
    "pandas": lambda values: pd.Series(values, index=range(len(values), 0, -1)),
    "pandas nullable": lambda values: pd.Series(values).convert_dtypes(),
    "pandas categories": lambda values: pd.Series(values, dtype="category"),
    "pandas index": pd.Index,
    "pandas frame": pd.DataFrame,
    "polars": pl.Series,
    "Arrow": pa.array,
    "Arrow chunks": lambda values: pa.chunked_array([values[:1], values[1:]]),
}


def test_the_public_names():
    assert scoreline.__all__ == sorted(["Answer", "InputError", "scorer", *OPERATIONS])
    assert {"score", "threshold", "compare", "gate", "summarize", "merge"} <= set(dir(scoreline))
    assert issubclass(scoreline.InputError, ValueError)
    assert "pos_label: The positive label" in scoreline.score.__doc__


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("labels", [(0, 1), (False, True), (0.0, 1.0), ("true", " Ill")])
def test_any_container_gives_the_json_answer(container, labels):
    body = {"y_true": [labels[each] for each in TRUTH], "y_score": SCORES, "count": [1, 2, 3, 4]}
    held = {name: CONTAINERS[container](values) for name, values in body.items()}
    assert scoreline.score(**held, pos_label=labels[1]) == post("/v1/binary", body | {"pos_label": labels[1]})


@pytest.mark.parametrize(
    "container", [np.array, np.asfortranarray, pd.DataFrame, pd.Series, pl.Series, pa.array, sparse.csr_array]
)
def test_matrices(container):
    body = {"y_true": [[1, 0], [1, 1], [0, 1]], "y_score": [[0.9, 0.2], [0.3, 0.8], [0.4, 0.7]]}
    held = {name: container(values) for name, values in body.items()}
    assert scoreline.score(task="multilabel", **held) == post("/v1/multilabel", body)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16, np.float64])
def test_labels_of_0_and_1_are_the_same_in_any_type(dtype):
    truth, predicted = (np.array(each).astype(dtype) for each in ([1, -0.0, 0, 1, 1], [1, 1, 0, 0, 1]))
    matrix = scoreline.score(y_true=truth, y_pred=predicted)["confusion_matrix"]
    assert (matrix["labels"], matrix["matrix"]) == (["0", "1"], [[1, 1], [1, 2]])


def test_options_groups_and_label_sets_as_python_holds_them():
    held = {
        "y_true": [{"b", "a"}, set()],
        "y_pred": pd.Series([["a"], ["b"]]),
        "labels": np.array(["b", "a"]),
    }
    report = scoreline.score(
        task="multilabel", **held, beta=np.float32(0.7), groups=pd.DataFrame({"g": ["x", None]})
    )
    body = {"y_true": [["a", "b"], []], "y_pred": [["a"], ["b"]], "labels": ["b", "a"], "beta": 0.7}
    assert report == post("/v1/multilabel", body | {"groups": {"g": ["x", None]}})


@pytest.mark.parametrize("read", [lambda path: path, str, pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("name", REFERENCES)
def test_real_files_give_their_reference_values(shared, name, read):
    task, query, expected = REFERENCES[name]
    named = {key: [value for each, value in query if each == key] for key, _ in query}
    keywords = {key: values if len(values) > 1 else values[0] for key, values in named.items()}
    assert_paths(scoreline.score(read(shared / "data" / name), task=task, **keywords), expected)


def test_an_unused_column_of_a_frame_may_hold_anything():
    frame = pd.DataFrame({"y_true": [1, "0", True, 0], "y_score": SCORES, "notes": [object(), 1, "x", None]})
    assert scoreline.score(frame)["metrics"]["roc_auc"] == 0.75


@pytest.mark.slow
def test_an_answer_is_its_json_and_can_show_and_save_itself(tmp_path):
    report = scoreline.score(y_true=TRUTH, y_score=SCORES)
    assert (type(report.to_dict()), report.to_dict()) == (dict, json.loads(json.dumps(report)))
    assert pickle.loads(pickle.dumps(report)) == report
    assert "0.750" in str(report)
    report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text() == report._repr_html_()
    with pytest.raises(scoreline.InputError, match="ending"):
        report.save(tmp_path / "report.pdf")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


FRAME = pd.DataFrame({"y_true": TRUTH, "y_score": [0.9, 0.6, None, 0.1]})


@pytest.mark.parametrize(
    ("arguments", "keywords", "words"),
    [
        (
            (),
            {"y_true": TRUTH, "y_score": [0.9, None, 0, 0]},
            "y_score[1]: Expected a finite number, not None",
        ),
        ((), {"y_true": TRUTH, "y_score": np.array([0, 0, np.nan, 0])}, "y_score[2]: "),
        ((), {"y_true": TRUTH, "y_score": np.ma.array(SCORES, mask=[0, 0, 0, 1])}, "y_score[3]: "),
        ((), {"y_true": np.array([1, np.nan]), "y_score": [1, 0]}, "y_true[1]: "),
        ((), {"y_true": {0, 1}, "y_score": [1, 0]}, "y_true: Give a list"),
        ((), {"y_true": ["null", "b"], "y_score": [1, 0]}, 'label "null" usually means'),
        ((), {"y_true": TRUTH, "y_score": SCORES, "treshold": 1}, "`threshold`"),
        ((), {"y_true": TRUTH, "y_score": SCORES, "task": "regression"}, "multiclass"),
        ((), {"y_true": "label", "y_score": "p"}, "as the first argument"),
        ((TRUTH,), {"y_score": "p"}, "y_true=y"),
        ((FRAME,), {"y_score": np.array(SCORES)}, "the column's name"),
        ((FRAME,), {}, 'Row 2, column "y_score"'),
        ((FRAME,), {"group_by": "site"}, 'no column "site"'),
        (([{"y_true": 1, "y_score": 0.5}, {"y_true": 0}],), {}, 'Row 1, column "y_score"'),
        (([{"y_true": 1, "y_score": 0.5}, 7],), {}, "Row 1 is 7"),
        (({"y_true": TRUTH, "y_score": SCORES[1:]},), {}, '"y_score" has 3 rows and "y_true" has 4'),
        (({"y_true": 1, "y_score": 0.5},), {}, '"y_true" is 1. Give a list'),
        (({"y_true": [], "y_score": []},), {}, "no rows"),
        (("absent.csv",), {}, "absent.csv: No such file"),
    ],
)
def test_bad_input_is_worded_for_python(arguments, keywords, words):
    with pytest.raises(scoreline.InputError) as caught:
        scoreline.score(*arguments, **keywords)
    assert words in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_the_callers_arrays_are_never_written_to():
    truth, scores = np.array(TRUTH), np.array([0.9, -0.0, 0.4, 0.1])
    truth.flags.writeable = scores.flags.writeable = False
    report = scoreline.score(y_true=truth, y_score=scores, sample_weight=scores, bootstrap=5)
    assert (report["n"], np.signbit(scores[1])) == (3, True)


UNTOUCHED = """
import csv, gc, logging, os, sys, warnings
import matplotlib, numpy, pyarrow

def state():
    return [
        dict(os.environ), gc.get_threshold(), gc.get_freeze_count(), gc.isenabled(), sys.getswitchinterval(),
        logging.root.level, list(logging.root.handlers), csv.field_size_limit(), numpy.geterr(),
        dict.copy(matplotlib.rcParams), pyarrow.default_memory_pool().backend_name, pyarrow.cpu_count(),
        numpy.random.get_state()[1].tolist(),
    ]

before = state()
import scoreline
scoreline.score(y_true=[1, 0], y_score=[0.9, 0.2])
scoreline.score(sys.argv[1]).render("png")
filters = list(warnings.filters)
scoreline.score(sys.argv[1]).render("png")
assert state() == before and warnings.filters == filters
print(sorted({"fastapi", "starlette", "uvicorn", "polars", "scoreline.runtime"} & set(sys.modules)))
"""


@pytest.mark.slow
def test_it_loads_no_web_framework_and_leaves_the_process_as_it_was(tmp_path):
    (tmp_path / "rows.csv").write_text("y_true,y_score\n1,0.9\n0,0.2\n")
    assert (
        subprocess.check_output([sys.executable, "-c", UNTOUCHED, tmp_path / "rows.csv"], text=True) == "[]\n"
    )


TYPED = """
import scoreline
report = scoreline.score(y_true=[1], y_score=[0.5], threshold=0.3)
auc: float | None = report["metrics"]["roc_auc"]
gate = scoreline.gate("rows.csv", task="multiclass", checks=[{"metric": "accuracy", "min": 0.9}])
verdict: str = gate.to_dict()["verdict"]
wrong: str = report["n"]  # type: ignore[assignment]
scoreline.threshold(y_true=[1], treshold=0.3)  # type: ignore[call-overload]
"""


@pytest.mark.slow
def test_a_type_checker_sees_keywords_and_answers(tmp_path):
    (tmp_path / "caller.py").write_text(TYPED)
    mypy = [sys.executable, "-m", "mypy", "--strict", "--follow-imports", "silent", tmp_path / "caller.py"]
    done = subprocess.run(mypy, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


PETS = {"dog": [0.8, 0.1, 0.2], "cat": [0.1, 0.7, 0.1], "fox": [0.1, 0.2, 0.7]}
HAS = {"dog": [1, 0, 0], "cat": [0, 1, 0], "fox": [0, 0, 1]}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_of_classes_names_them(frame):
    multiclass = scoreline.score(task="multiclass", y_true=list(PETS), y_score=frame(PETS))
    assert multiclass["metrics"]["accuracy"] == 1
    for truth in frame(HAS), [[name] for name in PETS]:
        multilabel = scoreline.score(task="multilabel", y_true=truth, y_score=frame(PETS))
        assert (multilabel["labels"], multilabel["metrics"]["subset_accuracy"]) == (list(PETS), 1)
    for names in ("1", "0"), ("p0", "p1"):
        columns = {name: SCORES if "1" in name else [1 - p for p in SCORES] for name in names}
        assert scoreline.score(y_true=TRUTH, y_score=frame(columns))["metrics"]["roc_auc"] == 0.75


@pytest.mark.parametrize("names", [list(PETS), [0, 1, 2]])
@pytest.mark.parametrize("order", [[2, 1, 0], [1, 2, 0]])
def test_frames_of_classes_are_matched_by_name(names, order):
    scores, has = (pd.DataFrame(each).set_axis(names, axis=1) for each in (PETS, HAS))
    turned = scores.iloc[:, order]
    report = scoreline.score(task="multilabel", y_true=has, y_score=turned)
    assert report["metrics"]["subset_accuracy"] == 1
    for labels in None, names:
        report = scoreline.score(task="multiclass", y_true=names, y_score=turned, labels=labels)
        assert report["metrics"]["accuracy"] == 1
    gate = scoreline.gate(
        task="multiclass",
        y_true=names,
        candidate={"y_score": turned},
        incumbent={"y_score": scores},
        checks=[{"metric": "accuracy", "margin": 0.1}],
    )
    assert (gate["checks"][0]["candidate"], gate["checks"][0]["incumbent"]) == (1, 1)


def test_columns_that_pandas_numbered_go_by_position():
    scores = pd.DataFrame(PETS)
    unnamed = pd.DataFrame(scores.to_numpy())
    report = scoreline.score(task="multiclass", y_true=[2, 0, 1], y_score=unnamed, labels=[2, 0, 1])
    assert report["metrics"]["accuracy"] == 1
    for named in unnamed.set_axis(["0", "1", "2"], axis=1), unnamed.set_axis(np.arange(3), axis=1):
        with pytest.raises(scoreline.InputError, match="their classes or their positions"):
            scoreline.score(task="multiclass", y_true=[0, 1, 2], y_score=named, labels=[2, 0, 1])


def test_an_output_beside_the_truth_serves_models_without_a_table_too():
    checks = [{"metric": "recall", "min": 0.001}]
    expected = post("/v1/binary/gate", {"y_true": TRUTH, "candidate": {"y_score": SCORES}, "checks": checks})
    assert scoreline.gate(y_true=TRUTH, y_score=SCORES, checks=checks) == expected
    models = [{"threshold": 0.3}, {"y_pred": TRUTH}]
    expected = post(
        "/v1/binary/compare", {"y_true": TRUTH, "models": [models[0] | {"y_score": SCORES}, models[1]]}
    )
    assert scoreline.compare(y_true=TRUTH, y_score=SCORES, models=models) == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("table", "keywords", "words"),
    [
        (None, {"y_true": TRUTH, "candidate": np.array(SCORES)}, 'A model is one such as {"y_score": p}'),
        (FRAME, {"candidate": "p_new"}, 'For a column, give {"y_score": "p_new"}'),
    ],
)
def test_a_newcomers_gate_is_told_what_to_write(table, keywords, words):
    with pytest.raises(scoreline.InputError) as caught:
        scoreline.gate(table, **keywords, checks=[{"metric": "recall", "min": 0.1}])
    assert words in str(caught.value)
    assert "JSON" not in str(caught.value)


TABLES = {
    "rows": lambda frame: frame.to_dict("records"),
    "rows of NumPy scalars": lambda frame: [
        dict(zip(frame, row, strict=True)) for row in frame.to_records(index=False)
    ],
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "Arrow columns": lambda frame: {name: pa.array(frame[name]) for name in frame},
    **{
        f"dictionary of {kind}": lambda frame, kind=kind: {
            name: CONTAINERS[kind](frame[name].tolist()) for name in frame
        }
        for kind in CONTAINERS
    },
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("table", TABLES)
def test_any_table_gives_the_answer_of_a_frame(table):
    frame = pd.DataFrame(
        {"ill": TRUTH, "p": SCORES, "site": ["a", " b", "a", " b"], "dose": [0.5, 1, 1, 2.5]}
    )
    names = {"y_true": "ill", "y_score": "p", "group_by": ["site", "dose"]}
    assert scoreline.score(TABLES[table](frame), **names) == scoreline.score(frame, **names)


def test_tables_of_python_may_hold_matrices_fields_and_gaps():
    columns = {"y_true": [0, 1, None], "y_score": np.array([[0.3, 0.7]] * 3, np.float32)}
    rows = [{"y_true": y, "model": {"p": p}} for y, p in zip(*columns.values(), strict=True)]
    for table, name in (columns, "y_score"), (rows, "model.p"):
        report = scoreline.score(table, y_score=name, threshold=0.7, missing="drop")
        assert (report["confusion_matrix"]["matrix"], report["dropped"]) == ([[0, 1], [0, 1]], 1)
    model = pl.LazyFrame({"y_score": SCORES})
    assert scoreline.score({"y_true": TRUTH}, model=model, same_order=True)["metrics"]["roc_auc"] == 0.75


def test_a_named_index_serves_as_a_column():
    truth = pd.DataFrame({"y_true": TRUTH}, index=pd.Index(list("abcd"), name="scan"))
    model = pd.DataFrame({"scan": list("abcd"), "y_score": SCORES})[::-1]
    for table in model, model.set_index("scan"), model.set_index("scan", drop=False):
        assert scoreline.score(truth, model=table, id="scan")["metrics"]["roc_auc"] == 0.75
    levels = truth.assign(y_score=SCORES, site=list("nnss")).set_index("site", append=True)
    assert [part["value"] for part in scoreline.score(levels, group_by="site")["slices"]] == ["n", "s"]


class Tensor:
    """What PyTorch 2.13 does with a tensor that has gradients, without the weight of PyTorch."""

    def __init__(self, values, dtype="float32", requires_grad=True):
        self._values, self.dtype, self.requires_grad = np.float32(values), f"torch.{dtype}", requires_grad

    def detach(self):
        return Tensor(self._values, self.dtype.removeprefix("torch."), False)

    def cpu(self):
        return self

    to_dense = cpu

    def float(self):
        return Tensor(self._values, "float32", self.requires_grad)

    def __iter__(self):
        raise TypeError("iteration over a 0-d tensor")

    def __array__(self, dtype=None, copy=None):
        if self.requires_grad:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad.")
        if self.dtype == "torch.bfloat16":
            raise TypeError("Got unsupported ScalarType BFloat16")
        return np.asarray(self._values)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("whole", [True, False])
def test_tensors_serve_as_columns_cells_and_options(dtype, whole):
    values = [0.875, 0.625, 0.375, 0.125]
    scores = Tensor(values, dtype) if whole else [Tensor(each, dtype) for each in values]
    expected = scoreline.score(y_true=TRUTH, y_score=values, threshold=0.25)
    columns, threshold = {"y_true": [Tensor(each) for each in TRUTH], "y_score": scores}, Tensor(0.25, dtype)
    assert scoreline.score(**columns, threshold=threshold) == expected
    assert scoreline.score(columns, threshold=threshold)["metrics"] == expected["metrics"]


def test_frames_whose_indexes_have_one_name_are_joined_on_it():
    rows = pd.DataFrame({"y_true": TRUTH, "y_score": SCORES}, index=pd.Index(list("abcd"), name="scan"))
    assert scoreline.score(rows[["y_true"]], model=rows[["y_score"]][::-1])["metrics"]["roc_auc"] == 0.75
    with pytest.raises(scoreline.InputError, match="same_order"):
        scoreline.score(rows[["y_true"]], model=rows[["y_score"]].rename_axis(None))


@pytest.mark.parametrize(
    "index",
    [range(4), list("abcd"), [1, 1, 2, "x"], pd.MultiIndex.from_product([["a", "b"], [1, 2]])],
    ids=["numbers", "text", "repeated", "levels"],
)
def test_pandas_columns_with_one_index_in_different_orders_are_refused(index):
    truth, scores = pd.Series(TRUTH, index), pd.Series(SCORES, index)
    turned, checks = scores.iloc[::-1], [{"metric": "recall", "min": 0.1}]
    for call in (
        lambda: scoreline.score(y_true=truth, y_score=turned),
        lambda: scoreline.score(y_true=truth, y_score=pd.DataFrame({"a": 1 - turned, "b": turned})),
        lambda: scoreline.score(y_true=TRUTH, y_score=scores, groups={"g": turned}),
        lambda: scoreline.score(y_true=truth, y_score=SCORES, groups=turned.to_frame("g")),
        lambda: scoreline.score({"y_true": truth, "y_score": turned}),
        lambda: scoreline.gate(y_true=truth, candidate={"y_score": turned}, checks=checks),
        lambda: scoreline.compare(y_true=TRUTH, models=[{"y_score": scores}, {"y_score": turned}]),
    ):
        with pytest.raises(scoreline.InputError, match=r"same pandas index as .* in another order"):
            call()
    # A test split keeps the index of the whole table, and its predictions are numbered afresh.
    for other in turned.to_numpy(), turned.set_axis([9, 7, 8, 3]):
        assert scoreline.score(y_true=truth, y_score=other)["metrics"]["roc_auc"] == 0.25


GRADES, GRADED, GUESSED = (
    ["low", "mid", "high"],
    ["low", "mid", "high", "high"],
    ["low", "high", "high", "low"],
)
ORDERED = {
    "Categorical": lambda values: pd.Categorical(values, GRADES, ordered=True),
    "pandas": lambda values: pd.Series(pd.Categorical(values, GRADES, ordered=True)),
    "polars": lambda values: pl.Series(values, dtype=pl.Enum(GRADES)),
    "Arrow": lambda values: pa.array(pd.Categorical(values, GRADES, ordered=True)),
}


@pytest.mark.parametrize("kind", ORDERED)
def test_ordered_categories_give_the_order_of_labels(kind):
    columns = {"y_true": ORDERED[kind](GRADED), "y_pred": GUESSED}
    frame = {"polars": pl.DataFrame, "Arrow": pa.table}.get(kind, pd.DataFrame)(columns)
    kappa = cohen_kappa_score(GRADED, GUESSED, labels=GRADES, weights="quadratic")
    for table, keywords in (None, columns), (columns, {}), (frame, {}):
        report = scoreline.score(table, **keywords, task="multiclass", ordinal=True)
        assert (report["confusion_matrix"]["labels"], report["metrics"]["kappa_quadratic"]) == (
            GRADES,
            pytest.approx(kappa),
        )
    assert (
        scoreline.score(**columns, task="multiclass", labels=GRADES[::-1])["confusion_matrix"]["labels"]
        == GRADES[::-1]
    )
    other = scoreline.score(task="multiclass", y_true=columns["y_true"], y_pred=["unsure", *GUESSED[1:]])
    assert "unsure" in other["confusion_matrix"]["labels"]


def test_ordered_categories_never_move_a_score_to_another_class():
    truth = ORDERED["pandas"](GRADED)
    # scikit-learn sorts its classes: high, low, mid.
    scores = pd.get_dummies(pd.Series(GRADED)) * 0.7 + 0.1
    for report in (
        scoreline.score(task="multiclass", y_true=truth, y_score=scores),
        scoreline.score(scores.assign(y_true=truth), task="multiclass", y_score=list(scores)),
    ):
        assert (report["confusion_matrix"]["labels"], report["metrics"]["accuracy"]) == (GRADES, 1)
    with pytest.raises(scoreline.InputError, match="Give `labels`"):
        scoreline.score(task="multiclass", y_true=truth, y_score=scores.to_numpy())


def test_the_intervals_of_pandas_cut_keep_their_order():
    sizes = pd.cut(pd.Series([3, 7, 50]), [0, 5, 10, 100])
    assert scoreline.score(task="multiclass", y_true=sizes, y_pred=sizes)["confusion_matrix"]["labels"] == [
        "(0, 5]",
        "(5, 10]",
        "(10, 100]",
    ]


def test_a_limit_that_is_set_between_two_calls_is_heeded(monkeypatch):
    columns = {"task": "multiclass", "y_true": GRADES, "y_pred": GRADES}
    monkeypatch.setenv("SCORELINE_MAX_CLASSES", "2")
    with pytest.raises(scoreline.InputError, match="SCORELINE_MAX_CLASSES allows 2"):
        scoreline.score(**columns)
    monkeypatch.delenv("SCORELINE_MAX_CLASSES")
    assert scoreline.score(**columns)["n"] == 3
