"""Models in files of their own: no row is dropped or misaligned silently."""

import random

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scoreline
from tests.commands import command
from tests.helpers import client, problem_of

LABELS = "row,y_true\na,1\nb,0\nc,1\nd,0\n"
# Joined rightly, the positives score 0.9 and 0.4 and the negatives 0.6 and 0.1: three pairs of four in order.
SCORES = "row,y_score\nd,0.1\nc,0.4\na,0.9\nb,0.6\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(**contents):
        for name, text in contents.items():
            (tmp_path / f"{name}.csv").write_text(text)

    write(labels=LABELS, model=SCORES)
    return write


def score(*flags):
    return command("score", "labels.csv", "--model", "model.csv", "--format", "json", *flags)


def test_rows_meet_by_id_in_any_order():
    report = score("--id", "row").json
    assert (report["metrics"]["roc_auc"], report["columns"]) == (0.75, ["y_true", "y_score"])


def test_position_must_be_asked_for(files):
    refused = score()
    assert (refused.code, "--id" in refused.err, "--same-order" in refused.err) == (2, True, True)
    assert score("--same-order").json["metrics"]["roc_auc"] == 0.5
    files(model=SCORES + "e,0.5\n")
    assert "5 rows and labels.csv has 4" in score("--same-order").err


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        (
            {"model": SCORES + "a,0.2\nd,0.3\na,0\n"},
            ['model.csv: Line 6, column "row"', "also on line 4", '2 ids are repeated: "d", "a"'],
        ),
        ({"labels": LABELS + "b,1\n"}, ["labels.csv: Line 6", '1 id is repeated: "b"']),
        ({"labels": LABELS.replace("d,", "a,")}, ["labels.csv: Line 5", "repeated"]),
        ({"labels": LABELS + "a,1\n", "model": SCORES + "a,0.9\n"}, ["repeated"]),
        ({"labels": LABELS + "e,1\nf,0\n"}, ['2 ids are in labels.csv but not in model.csv: "e", "f"']),
        ({"model": SCORES + "z,0.5\n"}, ['1 id is in model.csv but not in labels.csv: "z"']),
        ({"model": SCORES.replace("c,", "C,")}, ['not in model.csv: "c"', 'not in labels.csv: "C"']),
        ({"model": "row,y_score\n"}, ["4 ids are in labels.csv"]),
        ({"model": SCORES + ",0.5\n"}, ['model.csv: Line 6, column "row"', "empty"]),
        ({"model": SCORES.replace("row", "key")}, ["model.csv", 'no column "row"']),
        ({"model": SCORES.replace("0.9", "high")}, ['model.csv: Line 4, column "y_score"']),
        ({"model": "row,y_pred\nd,0\nc,1\na,maybe\nb,0\n"}, ['model.csv: Line 4, column "y_pred"', "maybe"]),
    ],
)
def test_refusals(files, changed, words):
    files(**changed)
    done = score("--id", "row")
    assert (done.code, done.out) == (1, b"")
    assert [word for word in words if word not in done.err] == [], done.err


@pytest.mark.parametrize(
    "ids", [["7", "007", "07", "7.0"], [str(2**53 + step) for step in range(4)], ["1e3", "1000", "true", "1"]]
)
def test_ids_that_look_like_numbers_stay_exact(files, ids):
    def renamed(text):
        return "".join(
            dict(zip("abcd", ids, strict=True)).get(line[0], line[0]) + line[1:]
            for line in text.splitlines(True)
        )

    files(labels=renamed(LABELS), model=renamed(SCORES))
    assert score("--id", "row").json["metrics"]["roc_auc"] == 0.75


def test_ids_meet_across_formats_unless_a_float_may_have_lost_digits(files):
    first = 2**60
    files(labels=f"row,y_true\n{first},1\n{first + 1},0\n")
    pq.write_table(pa.table({"row": [first + 1, first], "y_score": [0.2, 0.8]}), "model.parquet")
    assert scoreline.score("labels.csv", model="model.parquet", id="row")["metrics"]["roc_auc"] == 1
    with pytest.raises(scoreline.InputError, match="lost digits"):
        scoreline.score("labels.csv", model=pd.DataFrame({"row": [float(first)], "y_score": [1]}), id="row")
    files(labels="row,y_true\n1,1\n2,0\n")
    frame = pd.DataFrame({"row": [2.0, 1.0], "y_score": [0.2, 0.8]})
    assert scoreline.score("labels.csv", model=frame, id="row")["metrics"]["roc_auc"] == 1


@pytest.mark.parametrize(
    ("task", "truth", "other"),
    [("binary", "1", "0"), ("multiclass", "1", "2"), ("multilabel", '"[""x""]"', '"[""x"", ""y""]"')],
)
def test_without_a_file_of_labels_the_models_files_must_agree(files, task, truth, other):
    def table(*rows):
        return "row,y_true,y_pred\n" + "".join(f"{name},{label},{truth}\n" for name, label in rows)

    flags = [
        "compare",
        "--task",
        task,
        "--model",
        "a.csv",
        "--model",
        "b.csv",
        "--id",
        "row",
        "--format",
        "json",
    ]
    files(a=table(("p", truth), ("q", other)), b=table(("q", other), ("p", truth)))
    assert [model["name"] for model in command(*flags).json["models"]] == ["a", "b"]
    files(b=table(("q", truth), ("p", truth)))
    assert (
        'b.csv: Line 2, column "y_true": the truth differs from that on line 3 of a.csv'
        in command(*flags).err
    )


def test_models_in_files_of_one_name_are_told_apart(tmp_path):
    for run in ("one", "two"):
        (tmp_path / run).mkdir()
        (tmp_path / run / "model.csv").write_text(SCORES)
    answer = scoreline.compare("labels.csv", models=["one/model.csv", "two/model.csv"], id="row")
    assert [model["name"] for model in answer["models"]] == ["one/model.csv", "two/model.csv"]


def test_models_whose_columns_do_not_name_the_classes_need_labels():
    frame = pd.DataFrame({"y_true": ["a", "b"], "v": [0.9, 0.2], "w": [0.1, 0.8], "x": 0.5, "y": 0.5})
    with pytest.raises(scoreline.InputError, match="Give `labels`"):
        scoreline.compare(frame, task="multiclass", models=[{"y_score": ["v", "w"]}, {"y_score": ["x", "y"]}])


def test_a_folder_of_parts_is_one_table(tmp_path):
    (tmp_path / "parts").mkdir()
    head, *rows = SCORES.splitlines(True)
    for name, text in {
        "part-0": head + rows[0],
        "part-1": head,
        "part-2": head + "".join(rows[1:]),
        "_SUCCESS": "",
        ".part-0.crc": "x",
    }.items():
        (tmp_path / "parts" / name).write_text(text)
    assert scoreline.score("labels.csv", model="parts", id="row")["metrics"]["roc_auc"] == 0.75
    (tmp_path / "none").mkdir()
    assert "none: this folder has no part files" in command("score", "none").err


def test_over_http_an_error_names_its_part_and_its_line():
    def refused(scores, **data):
        parts = {"file": ("labels.csv", LABELS), "candidate": ("new.csv", scores)}
        return problem_of(client().post("/v1/binary/gate/file?id=row", files=parts, data=data))

    toml = 'checks = [{metric = "recall", min = 0.5}]'
    assert refused(SCORES.replace("0.9", "x"), request=toml)["loc"] == ["body", "new.csv", 4, "y_score"]
    assert refused(SCORES, request=toml.replace("recall", "recal"))["loc"] == [
        "body",
        "request",
        "checks",
        0,
        "metric",
    ]
    assert refused(SCORES.replace("row", "key"), request=toml)["loc"] == ["query", "id"]
    assert refused(SCORES, request="checks = [")["type"] == "spec_invalid"
    assert refused(SCORES, request=toml, model="x")["loc"] == ["body", "model"]


@pytest.mark.parametrize("seed", range(40))
def test_sorting_by_fingerprint_joins_as_a_dictionary_does(seed):
    draw = random.Random(seed)
    # Long ids differ only before the part that a fingerprint sees.
    tail = "x" * draw.choice([0, 0, 7, 20, 70])
    ids = list({"".join(draw.choices("ab0é\0", k=draw.randint(1, 12))) + tail for _ in range(50)})
    scores = {name: draw.random() for name in draw.sample(ids, len(ids))}
    truth = [number % 2 for number in range(len(ids))]
    model = pa.table({"row": list(scores), "y_score": list(scores.values())})
    joined = scoreline.score(pa.table({"row": ids, "y_true": truth}), model=model, id="row")
    assert joined["curve"] == scoreline.score(y_true=truth, y_score=[scores[name] for name in ids])["curve"]


@pytest.mark.parametrize("by", [["site"], ["site", "y_true"], ["y_true", "y_pred", "site"]])
@pytest.mark.parametrize("writer", ["pandas", "duckdb"])
def test_columns_in_the_names_of_folders(writer, by):
    frame = pd.DataFrame(
        {
            "row": range(5),
            "y_true": [1, 0, 1, 0, 1],
            "y_pred": [1, 0, 0, 0, 1],
            "site": ["a b+c", "a b+c", "x/y=é", None, "007"],
        }
    )
    if writer == "pandas":
        frame.to_parquet("parts", partition_cols=by)
    else:
        duckdb.from_df(frame).write_csv("parts", partition_by=by)
    report = scoreline.score("parts", group_by=["site"])
    assert report["metrics"]["accuracy"] == 0.8
    assert report == scoreline.score(frame, group_by=["site"])
