"""One label in two spellings is read as one where that is certain, and refused where it is not."""

import random

import pytest

from scoreline.data.spellings import normal_form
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
    ("2", "tf.Tensor(2, shape=(), dtype=int64)"),
    ("oak", "('oak',)"),
    ("oak", "<oak>"),
    ("yes", "Yes."),
    (">50K", ">50K."),
    ("是", "是。"),
    ("A", "(A)"),
    ("A", "[a]."),
    ("no, never", '"No, never."'),
    ("oak", "\u201coak\u201d"),
]


def said(answer, code="lookalike_labels"):
    return " ".join(each["message"] for each in answer["warnings"] if each["code"] == code)


@pytest.mark.parametrize(("usual", "other"), ALIKE)
def test_spellings_in_predictions_and_groups_are_one_value(usual, other):
    def rows(second):
        predicted, sites = [second, usual, "elm", "elm"], [usual, second, usual, "elm"]
        return {"y_true": [usual, usual, usual, "elm"], "y_pred": predicted, "groups": {"site": sites}}

    report = post("/v1/multiclass", rows(other))
    assert (report["metrics"]["accuracy"], len(report["slices"])) == (0.75, 2)
    assert said(report, "labels_merged").count("several spellings") == 2
    assert without(report, "warnings") == without(post("/v1/multiclass", rows(usual)), "warnings")
    apart = post("/v1/multiclass", rows(other) | {"normalize_labels": False})
    assert (apart["metrics"]["accuracy"], len(apart["slices"])) == (0.5, 3)
    assert said(apart).count("look alike") == 2


def test_an_accent_in_two_unicode_forms_is_one_label_even_in_the_truth():
    rows = {"y_true": ["\xe9rable", "e\u0301rable", "elm"], "y_pred": ["\xe9rable", "\xe9rable", "elm"]}
    assert post("/v1/multiclass", rows)["metrics"]["accuracy"] == 1


@pytest.mark.parametrize(("usual", "other"), [pair for pair in ALIKE if pair[0] != "\xe9rable"])
def test_two_spellings_in_the_truth_must_be_settled_by_the_caller(usual, other):
    rows = {"y_true": [usual, other, "elm", "elm"], "y_pred": [usual, usual, "elm", "elm"]}
    assert "`normalize_labels`" in refused("/v1/multiclass", rows)["msg"]
    for more, accuracy in (
        ({"normalize_labels": True}, 1),
        ({"normalize_labels": False}, 0.75),
        ({"labels": [usual, other, "elm"]}, 0.75),
    ):
        assert post("/v1/multiclass", rows | more)["metrics"]["accuracy"] == accuracy


def test_a_binary_truth_may_spell_its_labels_in_any_way():
    rows = {"y_true": ["Spam", "spam", "ham", "HAM."], "y_pred": ["spam", "ham", "ham", "ham"]}
    assert post("/v1/binary", rows | {"pos_label": "spam"})["confusion_matrix"]["matrix"] == [[2, 0], [1, 1]]
    ones = {"y_true": ["1.0", "True", "0.0"], "y_score": [0.9, 0.4, 0.1]}
    assert post("/v1/binary", ones)["confusion_matrix"]["matrix"] == [[1, 0], [1, 1]]


def test_the_only_two_labels_of_a_binary_truth_are_not_merged_into_one():
    rows = {"y_true": ["a", "A"], "y_pred": ["a", "a"], "pos_label": "A"}
    assert refused("/v1/binary", rows)["type"] == "ambiguous_labels"
    assert post("/v1/binary", rows | {"labels": ["a", "A"]})["metrics"]["accuracy"] == 0.5


def test_a_label_with_one_spelling_keeps_it():
    rows = {"y_true": ["Oak", "+1", "007"], "y_pred": ["oak", "+1", "007"], "normalize_labels": True}
    assert post("/v1/multiclass", rows)["confusion_matrix"]["labels"] == ["+1", "007", "Oak"]
    assert post("/v1/multiclass/summarize", rows)["labels"] == ["+1", "007", "Oak"]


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
        "(0, 1]",
        "(1, 0)",
        "(a) or (b)",
        ".",
        "...",
        "()",
        "[1, 0]",
        "['a', 'b']",
        "e",
        "é",
        "9007199254740993",
        "9007199254740992",
    ]
    assert len(post("/v1/multiclass", {"y_true": names, "y_pred": names})["classes"]) == len(names)


def test_a_normal_form_is_its_own():
    draw = random.Random(0)
    for _ in range(3000):
        form = normal_form("".join(draw.choices("01.+-eE()[]'b aßİ²é\u0301\xa0\xad\0", k=draw.randrange(6))))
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
    assert refused("/v1/multilabel", rows)["type"] == "ambiguous_labels"
    same = post("/v1/multilabel", {"y_true": [["oak"], ["elm"]], "y_pred": [["oak"], ["elm"]]})
    merged = post("/v1/multilabel", rows | {"normalize_labels": True})
    assert codes(merged)[0] == "labels_merged"
    assert without(merged, "warnings") == without(same, "warnings")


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
        ({"y_true": ["odd", "ill", "well", "ill", "well"], "y_score": [0] * 5}, '"odd" is a third', "after"),
        ({"y_true": ["ill", "well"], "pos_label": "Ill", "normalize_labels": False}, "`normalize_", "third"),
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
    (check,) = post(path, request(" OAK", None))["checks"]
    assert (check["label"], check["candidate"]) == ("oak", 0.5)
    assert "set `normalize_labels`" in refused(path, request(" OAK", False))["msg"]
    assert '"Ash" is not a class' in refused(path, request("Ash", True))["msg"]


@pytest.mark.parametrize(
    ("values", "order"),
    [
        ([10.5, None, 0.5, 2.5, -1.5, 3, 1e-05], ["-1.5", "1e-05", "0.5", "2.5", "3", "10.5", None]),
        (["10.50", "2.5", "2.50"], ["2.5", "10.50"]),
        ([10.5, 2.5, "high"], ["10.5", "2.5", "high"]),
    ],
)
def test_slices_of_fractions_come_in_numeric_order(values, order):
    rows = {"y_true": [1] * len(values), "y_pred": [1] * len(values), "groups": {"dose": values}}
    merged = post("/v1/binary/merge", {"summaries": [post("/v1/binary/summarize", rows)]})
    for report in post("/v1/binary", rows), merged["report"]:
        assert [part["value"] for part in report["slices"]] == order


# The versions 3.1 and 3.9 get all of their 450 rows right, and the version 3.10 only half of its 40.
VERSIONS = {
    "y_true": [1] * 4,
    "count": [450, 20, 20, 450],
    "groups": {"python": ["3.1", "3.10", "3.10", "3.9"]},
}


def test_versions_that_are_equal_as_numbers_cannot_pass_a_gate_as_one_slice():
    check = {"metric": "accuracy", "min": 0.9, "by": "python"}
    gate = VERSIONS | {"candidate": {"y_pred": [1, 1, 0, 1]}, "checks": [check]}
    problem = refused("/v1/binary/gate", gate)
    assert problem["type"] == "ambiguous_labels"
    assert '"3.1", "3.10"' in problem["msg"] and "`normalize_labels`" in problem["msg"]
    assert post("/v1/binary/gate?fail_status=200", gate | {"normalize_labels": False})["verdict"] == "fail"
    assert post("/v1/binary/gate", gate | {"normalize_labels": True})["verdict"] == "pass"


def test_versions_are_not_merged_in_files_summaries_or_predictions():
    file = "y_true,y_pred,v\n1,1,3.1\n1,0,3.10\n1,1,3.11\n"
    assert "versions" in refused("/v1/binary/file?group_by=v", file)["msg"]
    apart = post("/v1/binary/file?group_by=v&normalize_labels=false", file)["slices"]
    assert {each["value"]: each["metrics"]["recall"] for each in apart} == {"3.1": 1, "3.10": 0, "3.11": 1}
    parts = [
        {"y_true": [1], "y_pred": [1], "groups": {"v": [version]}} for version in ("3.1", "(3.10)", "3.9")
    ]
    summaries = [post("/v1/binary/summarize", part) for part in parts]
    assert "versions" in refused("/v1/binary/merge", {"summaries": summaries})["msg"]
    rows = {"y_true": ["3.1", "3.9"], "y_pred": ["3.10", "3.9"]}
    assert "versions" in refused("/v1/multiclass", rows)["msg"]
    assert post("/v1/multiclass", rows | {"labels": ["3.1", "3.9", "3.10"]})["metrics"]["accuracy"] == 0.5


@pytest.mark.parametrize(
    "values", [["3", "3.0", "3.00"], ["2.5", "2.50"], ["3.05", "3.050"], ["3.10", " 3.10", "03.10"]]
)
def test_spellings_of_a_number_that_do_not_seem_to_be_versions_are_one_slice(values):
    rows = {"y_true": [1] * len(values), "y_pred": [1] * len(values), "groups": {"v": values}}
    assert len(post("/v1/binary", rows)["slices"]) == 1


def test_a_diagnosis_keeps_versions_apart_in_a_column_that_it_chose_itself():
    file = (
        "y_true,y_pred,python\n"
        + "1,1,3.1\n0,0,3.1\n1,1,3.9\n0,0,3.9\n" * 100
        + "1,0,3.10\n1,1,3.10\n0,0,3.10\n" * 40
    )
    weak = post("/v1/binary/diagnose/file", file)["weak_slices"]
    assert weak[0]["where"] == [{"by": "python", "value": "3.10"}]
