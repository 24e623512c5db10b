"""One label in two spellings is read as one where that is certain, and named where it is not."""

import random

import pytest

from scoreline.data.spellings import normal_form
from tests.commands import command
from tests.helpers import codes, post, refused, without

ALIKE = [
    ("oak", "Oak"),
    ("oak", "oak "),
    ("red oak", "red\xa0 oak"),
    ("érable", "e\u0301rable"),
    ("straße", "STRASSE"),
    ("oak", "ｏａｋ\u200b"),
    ("1", "+1"),
    ("1", "1.0"),
    ("-2", "\N{MINUS SIGN}2"),
    ("7", "007"),
    ("0.5", ".50"),
    ("1000", "1e3"),
    ("oak", "['oak']"),
    ("it's", '["it\'s"]'),
    ("oak", "b'oak'"),
    ("oak", "np.str_('oak')"),
    ("1", "[1.]"),
    ("1", "[ True]"),
    ("2", "tensor(2, device='cuda:0')"),
    ("2", "array([2], dtype=int32)"),
]


def lookalikes(answer):
    return " ".join(each["message"] for each in answer["warnings"] if each["code"] == "lookalike_labels")


@pytest.mark.parametrize(("usual", "other"), ALIKE)
def test_labels_and_groups_are_named_or_made_one(usual, other):
    def rows(second):
        column = [usual, second, usual, "elm"]
        return {"y_true": column, "y_pred": [second, usual, "elm", "elm"], "groups": {"site": column}}

    report = post("/v1/multiclass", rows(other))
    assert report["metrics"]["accuracy"] == 0.25
    assert lookalikes(report).count("`normalize_labels`") == 2
    assert post("/v1/multiclass", rows(other) | {"normalize_labels": True}) == post(
        "/v1/multiclass", rows(usual)
    )


def test_different_names_stay_apart():
    names = [
        "10",
        "1",
        "-1",
        "100",
        "0.1",
        "1-",
        "a b",
        "ab",
        "[ab]",
        "[1, 0]",
        "['a', 'b']",
        "e",
        "é",
        "9007199254740993",
        "9007199254740992",
    ]
    assert lookalikes(post("/v1/multiclass", {"y_true": names, "y_pred": names})) == ""


def test_a_normal_form_is_its_own():
    draw = random.Random(0)
    for _ in range(3000):
        form = normal_form("".join(draw.choices("01.+-eE aßİ²é\u0301\xa0\xad\0", k=draw.randrange(6))))
        assert normal_form(form) == form


def test_the_spelling_that_is_kept():
    rows = {"y_true": ["Oak", "OAK", "OAK", "elm"], "y_pred": ["elm"] * 4, "normalize_labels": True}
    for more, labels in (
        ({}, ["OAK", "elm"]),
        ({"count": [3, 1, 1, 1]}, ["Oak", "elm"]),
        ({"labels": ["oak", "Elm"]}, ["oak", "Elm"]),
    ):
        assert post("/v1/multiclass", rows | more)["confusion_matrix"]["labels"] == labels
    assert post("/v1/binary", rows | {"pos_label": "oAk"})["confusion_matrix"]["fn"] == 3
    assert "List it once" in refused("/v1/multiclass", rows | {"labels": ["oak", "Oak", "elm"]})["msg"]


def test_lists_of_names():
    rows = {"y_true": [["Oak", "oak"], ["elm"]], "y_pred": [["oak"], ["elm "]]}
    assert "lookalike_labels" in codes(post("/v1/multilabel", rows))
    same = post("/v1/multilabel", {"y_true": [["oak"], ["elm"]], "y_pred": [["oak"], ["elm"]]})
    assert post("/v1/multilabel", rows | {"normalize_labels": True}) == same


def test_batches_in_different_spellings(tmp_path):
    for name, label in ("a", "Oak"), ("b", "OAK"):
        (tmp_path / name).write_text(f"y_true,y_pred\n{label},{label}\nelm,{label}\n")
    arguments = ["score", tmp_path / "a", tmp_path / "b", "--task", "multiclass", "--format", "json"]
    assert '"OAK", "Oak"' in lookalikes(command(*arguments, "--exact-rows", 1).json)
    matrix = command(*arguments, "--exact-rows", 1, "--normalize-labels").json["confusion_matrix"]
    assert (matrix["labels"], matrix["matrix"]) == (["elm", "oak"], [[0, 2], [0, 2]])


@pytest.mark.parametrize("label", ["NA", "null", -100])
def test_a_label_that_usually_means_missing_is_named(label):
    report = post("/v1/multiclass", {"y_true": [1, 2, label], "y_pred": [1, 2, 2]})
    assert "`missing_values`" in lookalikes(report)


def test_predictions_that_share_no_label_with_the_truth():
    summary = post("/v1/multiclass/summarize", {"y_true": [0, 1], "y_pred": ["a", "b"]})
    assert "share no label" in lookalikes(post("/v1/multiclass/merge", {"summaries": [summary]})["report"])
    assert "share no label" in lookalikes(post("/v1/multiclass/file", "y_true,y_pred\n0,[0]\n1,[1]\n"))
    assert lookalikes(post("/v1/binary", {"y_true": [0, 0], "y_pred": [1, 1]})) == ""


@pytest.mark.parametrize(
    ("yes", "no"), [("+1", "-1"), ("+1", "0"), (f"{1:.18e}", f"{-1:.18e}"), (f"{1:e}", "0")]
)
def test_numbers_that_need_no_pos_label(yes, no):
    file = "y_true,y_score\n{0},0.8\n{1},0.3\n{0},0.2\n"
    assert post("/v1/binary/file", file.format(yes, no)) == post(
        "/v1/binary/file", file.format(1, int(float(no)))
    )


def test_text_that_only_resembles_a_number_stays_text():
    names = ["1e3", "2E10", "1.5e+03", "1.10"]
    report = post("/v1/multiclass/file", "y_true,y_pred\n" + "".join(f"{name},{name}\n" for name in names))
    assert without(report, "matrix")["confusion_matrix"]["labels"] == sorted(names)


ROWS = {"y_true": [1, 0], "y_score": [0.9, 0.1]}


@pytest.mark.parametrize(
    ("fields", "words", "not_these"),
    [
        ({"y_score": [0.9, "n/a"]}, "`missing_values`", "quotes"),
        ({"y_score": [0.9, "0.1"]}, "Remove the quotes", "missing"),
        ({"y_score": [0.9, None]}, "`missing`", "quotes"),
        ({"rows": [{"y_true": 1}]}, "a list for each column", "groups"),
        ({"cluster": [1, 2]}, "`cluster_id`", "count"),
        ({"weights": [1, 2]}, "`sample_weight`", "count"),
        ({"zzz": 1}, "The known ones are", "nearest"),
        ({"top_k": 1}, "multiclass", "Unknown"),
        ({"y_true": ["Ill", "ill", "well", "ill", "well"], "y_score": [0] * 5}, '"Ill" is a third', "after"),
        ({"y_true": ["ill", "well"], "pos_label": "Ill"}, "`normalize_labels`", "third"),
    ],
)
def test_messages_name_the_cause(fields, words, not_these):
    message = refused("/v1/binary", ROWS | fields)["msg"]
    assert words in message
    assert not_these not in message


def test_a_bare_label_is_preferred_to_a_printed_list_of_it():
    file = "y_true,y_pred\noak,['oak']\nelm,['oak']\n"
    report = post("/v1/multiclass/file?normalize_labels=true", file)
    assert report["confusion_matrix"]["labels"] == ["elm", "oak"]
    assert report["metrics"]["accuracy"] == 0.5


@pytest.mark.parametrize(("route", "more"), [("multiclass", {}), ("binary", {"pos_label": "oak"})])
def test_a_checks_label_is_normalized_too(route, more):
    def request(label, normalize):
        rows = {"y_true": ["oak", "elm", "oak"], "candidate": {"y_pred": ["oak", "elm", "elm"]}}
        return (
            rows
            | more
            | {"checks": [{"metric": "recall", "min": 0.001, "label": label}], "normalize_labels": normalize}
        )

    path = f"/v1/{route}/gate?fail_status=200"
    (check,) = post(path, request(" OAK", True))["checks"]
    assert (check["label"], check["candidate"]) == ("oak", 0.5)
    assert "set `normalize_labels`" in refused(path, request(" OAK", False))["msg"]
    assert '"Ash" is not a class' in refused(path, request("Ash", True))["msg"]


@pytest.mark.parametrize(
    ("values", "order"),
    [
        ([10.5, None, 0.5, 2.5, -1.5, 3, 1e-05], ["-1.5", "1e-05", "0.5", "2.5", "3", "10.5", None]),
        (["10.50", "2.5", "2.50"], ["2.5", "2.50", "10.50"]),
        ([10.5, 2.5, "high"], ["10.5", "2.5", "high"]),
    ],
)
def test_slices_of_fractions_come_in_numeric_order(values, order):
    rows = {"y_true": [1] * len(values), "y_pred": [1] * len(values), "groups": {"dose": values}}
    merged = post("/v1/binary/merge", {"summaries": [post("/v1/binary/summarize", rows)]})
    for report in post("/v1/binary", rows), merged["report"]:
        assert [part["value"] for part in report["slices"]] == order
