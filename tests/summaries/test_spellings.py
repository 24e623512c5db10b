"""Spellings of one label in different summaries, and in different blocks of the command's rows."""

import json
from pathlib import Path

import pytest

from tests.commands import command
from tests.helpers import codes, refused, without
from tests.summaries.test_merging import merge, summarize
from tests.summaries.test_stored import load


def merged(task, *requests, **options):
    return merge([summarize(request, task) for request in requests], task, **options)


def supports(report):
    return {each["label"]: each["support"] for each in report["classes"]}


@pytest.mark.parametrize("step", [1, 2**21])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", ["Cat", " cat", "cat.", "[cat]", "ｃａｔ", "np.str_('cat')"])
def test_spellings_in_different_summaries_are_one_class(other, order, step, monkeypatch):
    monkeypatch.setattr("scoreline.operations.summaries._AT_ONCE", step)
    parts = [
        {"y_true": ["cat", "cat", "Dog"], "y_pred": ["cat", "Dog", "Dog"]},
        {"y_true": [other, "Dog"], "y_pred": [other, other]},
        {"y_true": ["cat"], "y_pred": ["cat"]},
    ]
    answer = merged("multiclass", *parts[::order])
    assert answer["summary"]["labels"] == ["Dog", "cat"]
    assert answer["report"]["confusion_matrix"]["matrix"] == [[1, 1], [1, 3]]
    assert codes(answer["report"]).count("labels_merged") == 1
    apart = merged("multiclass", *parts[::order], normalize_labels=False)["report"]
    assert supports(apart) == {"cat": 3, other: 1, "Dog": 2}
    assert "labels_merged" not in codes(apart)


def test_a_label_with_one_spelling_keeps_it():
    answer = merged("multiclass", *[{"y_true": ["Oak.", " ASH"], "y_pred": ["Oak.", "Oak."]}] * 2)
    assert set(answer["summary"]["labels"]) == {"Oak.", " ASH"}
    assert "labels_merged" not in codes(answer["report"])


def test_score_columns_are_lined_up_across_spellings():
    first = {"y_true": ["a", "b", "a"], "y_score": [[0.7, 0.3], [0.6, 0.4], [0.9, 0.1]], "labels": ["a", "b"]}
    second = {"y_true": ["A", "b"], "y_score": [[0.5, 0.5], [0.8, 0.2]], "labels": ["b", "A"]}
    report = merged("multiclass", first, second)["report"]
    # The a's score 0.7, 0.9 and 0.5 for a, and the b's 0.6 and 0.2: five of six pairs are in order.
    assert (supports(report), report["classes"][0]["metrics"]["roc_auc"]) == ({"a": 3, "b": 2}, 5 / 6)


def test_multilabel_spellings_are_one_label():
    first = {"y_true": [["rust"], ["rust", "scab"]], "y_pred": [["rust"], ["scab"]]}
    report = merged("multilabel", first, {"y_true": [["Rust"], []], "y_pred": [[], ["Rust"]]})["report"]
    cells = report["classes"][0]["confusion_matrix"]
    assert (report["labels"], cells["matrix"]) == (["rust", "scab"], [[0, 1], [2, 1]])


def test_both_binary_labels_may_differ_in_spelling():
    first = {"y_true": ["yes", "no", "yes", "yes"], "y_pred": ["yes", "no", "no", "yes"], "pos_label": "yes"}
    second = {"y_true": ["Yes", "No."], "y_pred": ["Yes", "Yes"], "pos_label": "Yes"}
    answer = merged("binary", first, second)
    assert answer["summary"]["labels"] == ["no", "yes"]
    assert answer["report"]["confusion_matrix"]["matrix"] == [[1, 1], [1, 3]]
    body = {"summaries": [summarize(first), summarize(second)], "normalize_labels": False}
    assert refused("/v1/binary/merge", body)["type"] == "summary_mismatch"


def test_spellings_of_a_groups_value_are_one_slice():
    def part(*sites):
        return {"y_true": [1] * len(sites), "y_pred": [1] * len(sites), "groups": {"site": sites}}

    parts = (
        part("north", "north", None),
        part("North.", "south"),
        part("NORTH", "north") | {"normalize_labels": False},
    )
    report = merged("binary", *parts)["report"]
    assert [(each["value"], each["n"]) for each in report["slices"]] == [
        ("north", 5),
        ("south", 1),
        (None, 1),
    ]
    assert "labels_merged" in codes(report)
    assert len(merged("binary", *parts, normalize_labels=False)["report"]["slices"]) == 5


def test_an_ordinal_scale_may_differ_in_spelling():
    def part(low, high):
        return {"y_true": [low, high], "y_pred": [low, low], "labels": [low, high]}

    parts = part("low", "high"), part("low", "high"), part("Low", "High")
    assert merged("multiclass", *parts, ordinal=True)["summary"]["labels"] == ["low", "high"]


@pytest.mark.parametrize("step", [1, 2**21])
def test_spellings_side_by_side_in_one_summary_stay_apart_unless_asked(step, monkeypatch):
    monkeypatch.setattr("scoreline.operations.summaries._AT_ONCE", step)
    both = load("v1-second-release/multiclass-two-spellings")[0]
    parts = [*(summarize({"y_true": [x], "y_pred": [x]}, "multiclass") for x in "aaA"), both]
    report = merge(parts, "multiclass")["report"]
    assert (supports(report), report["metrics"]["accuracy"]) == ({"a": 4, "A": 3, "b": 1}, 6 / 8)
    assert "lookalike_labels" in codes(report)
    report = merge(parts, "multiclass", normalize_labels=True)["report"]
    assert (supports(report), report["metrics"]["accuracy"]) == ({"a": 7, "b": 1}, 7 / 8)


@pytest.mark.parametrize(
    ("task", "rows"),
    [
        ("binary", {"y_true": ["a", "A"], "y_pred": ["a", "a"], "pos_label": "a"}),
        ("multiclass", {"y_true": ["a", "A"], "y_score": [[0.6, 0.4], [0.7, 0.3]]}),
        ("multiclass", {"y_true": ["a", "A"], "y_pred": ["a", "a"], "confidence": [0.6, 0.7]}),
        ("multilabel", {"y_true": [["a", "A"]], "y_pred": [["A"]]}),
    ],
)
def test_labels_that_only_the_rows_could_join_are_refused(task, rows):
    summaries = [summarize(rows | {"labels": ["a", "A"]}, task)]
    assert merge(summaries, task)["summary"]["labels"] == summaries[0]["labels"]
    problem = refused(f"/v1/{task}/merge", {"summaries": summaries, "normalize_labels": True})
    assert (problem["loc"], "Summarise the rows again" in problem["msg"]) == (
        ["body", "summaries", 0, "labels"],
        True,
    )


def in_blocks_and_at_once(folder, files, *flags):
    """Past --exact-rows, each file is a block of its own."""
    paths = [Path(folder, f"{index}.jsonl") for index in range(len(files))]
    for path, rows in zip(paths, files, strict=True):
        path.write_text(
            "".join(
                json.dumps(dict(zip(("y_true", "y_pred", "site"), row, strict=False))) + "\n" for row in rows
            )
        )
    return [command("score", *paths, "--format", "json", *flags, *more) for more in (["--exact-rows", 1], [])]


def assert_same_answer(in_blocks, at_once):
    assert "turning to summaries" in in_blocks.err
    ignored = "roc_auc_error_bound", "intervals", "baseline", "baseline_subset_accuracy", "warnings"
    assert without(in_blocks.json, *ignored) == without(at_once.json, *ignored)
    found, expected = (
        [each for each in done.json["warnings"] if "label" in each["code"]] for done in (in_blocks, at_once)
    )
    assert found == expected


@pytest.mark.parametrize("flags", [[], ["--normalize-labels"], ["--labels", "Cat", "--labels", "dog"]])
def test_blocks_choose_the_spellings_that_all_rows_would(tmp_path, flags):
    # The first file alone prefers "north", but "North" has more rows in all.
    files = [
        [("cat", "Cat", "north")] * 3 + [("dog", "dog", "North")] * 2,
        [("dog", "CAT", "North")] * 4,
        [("cat", "dog.", "south")],
    ]
    in_blocks, at_once = in_blocks_and_at_once(
        tmp_path, files, "--task", "multiclass", "--group-by", "site", *flags
    )
    assert_same_answer(in_blocks, at_once)
    assert in_blocks.json["metrics"]["accuracy"] == 0.5
    assert [(each["value"], each["n"]) for each in in_blocks.json["slices"]] == [("North", 9), ("south", 1)]


def test_a_truth_with_two_spellings_is_refused_across_blocks_too(tmp_path):
    files = [[("a", "a"), ("b", "a")], [("A", "A"), ("b", "b")]]
    for done in in_blocks_and_at_once(tmp_path, files, "--task", "multiclass"):
        assert (done.code, "may be one class or several" in done.err) == (1, True), done.err
    assert_same_answer(*in_blocks_and_at_once(tmp_path, files, "--task", "multiclass", "--normalize-labels"))


@pytest.mark.parametrize("order", [1, -1])
def test_a_multilabel_block_may_have_no_labels(tmp_path, order):
    files = [[([], [], "x"), ([], [], "y")], [(["a"], ["a", "b"], "x"), (["b"], [], "x")]]
    in_blocks, at_once = in_blocks_and_at_once(
        tmp_path, files[::order], "--task", "multilabel", "--group-by", "site"
    )
    assert_same_answer(in_blocks, at_once)
    assert in_blocks.json["confusion_matrix"]["matrix"] == [[5, 1], [1, 1]]
    for done in in_blocks_and_at_once(tmp_path, files[:1] * 2, "--task", "multilabel"):
        assert (done.code, "No row has any label" in done.err) == (1, True), done.err


def test_a_stored_multilabel_summary_may_have_no_labels():
    quiet = {"y_true": [[], []], "y_pred": [[], []], "sample_weight": [2, 3]}
    report = merged("multilabel", quiet, {"y_true": [["a"]], "y_pred": [[]]})["report"]
    assert (report["n"], report["confusion_matrix"]["matrix"]) == (3, [[5, 0], [1, 0]])


def test_summaries_refuse_strata():
    body = {"y_true": [1, 0], "y_pred": [1, 1], "sample_weight": [1, 2], "strata": ["a", "b"]}
    assert refused("/v1/binary/summarize", body)["type"] == "not_in_summaries"


def test_blocks_keep_the_warning_about_a_files_encoding(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_bytes(("y_true,y_pred\n" + "thé,thé\ncafé,thé\n" * 20).encode("cp1252"))
    flags = "score", path, path, "--task", "multiclass", "--format", "json"
    in_blocks, at_once = command(*flags, "--exact-rows", 1).json, command(*flags).json
    assert codes(in_blocks).count("encoding_assumed") == 1
    assert in_blocks["warnings"][0] == at_once["warnings"][0]


def test_a_summary_keeps_the_warning_about_a_files_encoding(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_bytes("y_true,y_pred\nthé,thé\ncafé,thé\n".encode("cp1252"))
    summary = command("summarize", path, "--task", "multiclass").json
    assert codes(merge([summary, summary], "multiclass")["report"]).count("encoding_assumed") == 1


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (["0,0\n1,1\n2,2\n", "-1,0\n"], "usually means missing"),
        (["0,A\n" * 6, "1,B\n" * 6], "share no label"),
    ],
)
def test_blocks_are_refused_as_their_rows_would_be(parts, cause, tmp_path):
    for number, rows in enumerate(parts):
        (tmp_path / f"{number}.csv").write_text("y_true,y_pred\n" + rows)
    for exact_rows in 1, 100:
        assert cause in command("score", tmp_path, "--task", "multiclass", "--exact-rows", exact_rows).err


def test_probabilities_do_not_merge_with_logits():
    pairs = [[0.2, 0.8], [0.7, 0.3]], [[-1, 3], [2, 1]]
    summaries = [summarize({"y_true": [1, 0], "y_score": each}, "binary") for each in pairs]
    assert "logits" in refused("/v1/binary/merge", {"summaries": summaries})["msg"]
