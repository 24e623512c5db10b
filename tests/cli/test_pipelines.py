"""Decisions from the command line: flags, specs, exit codes and outputs."""

import json
import os
import pty
import resource
import subprocess
import termios
import time
from pathlib import Path

import pandas as pd
import pytest
from junitparser import JUnitXml

import scoreline
from tests.commands import command
from tests.helpers import post, refused, without
from tests.servers import COMMAND

# Recall is 90 of 100 in the north and 70 of 100 in the south. The old model misses ten more.
ROWS = """y_true,new,old,site,n
1,0.9,0.8,north,80
1,0.8,0.3,north,10
1,0.2,0.3,north,10
1,0.9,0.8,south,70
1,0.2,0.1,south,30
0,0.3,0.4,north,100
0,0.1,0.2,south,100
"""
GATE = ["gate", "rows.csv", "--count", "n", "--candidate-score", "new"]


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text(ROWS)


def checks(*flags):
    answer = command(*GATE, *flags, "--format", "json").json
    return [(row["metric"], row["group"], row["verdict"]) for row in answer["checks"]]


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--min recall=0.7", 0),
        ("--min recall=0.95", 3),
        ("--min recall=0.95 --allow-inconclusive", 3),
        ("--min recall=0.8", 4),
        ("--min recall=0.8 --allow-inconclusive", 0),
        ("--min recall=0.7 --y-true label", 1),
        ("--min recal=0.7", 2),
        ("--min recall=90", 2),
        ("--min recall", 2),
        ("--margin recall=0.01", 2),
        ("--by site", 2),
        ("", 2),
    ],
)
def test_exit_codes_tell_a_failed_gate_from_a_broken_job(flags, code):
    done = command(*GATE, *flags.split())
    assert (done.code, bool(done.out), bool(done.err)) == (code, code not in (1, 2), code in (1, 2)), done.err


def test_a_threshold_from_flags_and_none_feasible():
    flags = [
        "threshold",
        "rows.csv",
        "--count",
        "n",
        "--y-score",
        "new",
        "--format",
        "json",
        "--objective",
        "specificity",
    ]
    done = command(*flags, "--min", "recall=0.95")
    assert (done.code, done.json["threshold"]) == (0, 0.2)
    done = command(*flags, "--min", "recall=0.95", "--max", "fpr=0.1")
    assert (done.code, done.json["feasible"]) == (3, False)


def test_models_side_by_side_from_flags():
    assert checks("--incumbent-score", "old", "--margin", "recall=0.001") == [("recall", None, "pass")]
    assert checks("--candidate-threshold", "0.1", "--min", "recall=0.95") == [("recall", None, "pass")]
    assert checks("--min", "recall=0.95", "--at-min", "specificity=0.3") == [("recall", None, "pass")]
    flags = ["--model-score", "new", "--model-score", "old", "--metrics", "recall", "--format", "json"]
    (pair,) = command("compare", "rows.csv", "--count", "n", *flags).json["pairs"]
    assert (pair["a"], pair["b"], pair["difference"]) == ("new", "old", pytest.approx(10 / 200))


def test_flags_win_over_a_spec_and_its_other_checks_stay():
    Path("gate.toml").write_text(
        'count = "absent"\ngroup_by = ["site"]\n[[checks]]\nmetric = "recall"\nmin = 0.95\n'
        '[[checks]]\nmetric = "recall"\nmin = 0.8\nby = "site"\n'
    )
    by_site = [("recall", "north", "pass"), ("recall", "south", "fail")]
    # The south's 70 of 100 have p = 0.011 against 0.8. That is under 0.025 / 2, but not under 0.025 / 3.
    among_three = [by_site[0], ("recall", "south", "inconclusive")]
    assert checks("--config", "gate.toml") == [("recall", None, "fail"), *among_three]
    assert checks("--config", "gate.toml", "--min", "recall=0.7") == [*among_three, ("recall", None, "pass")]
    assert checks("--min", "recall=0.8", "--by", "site") == by_site


@pytest.mark.parametrize(
    ("spec", "flags", "code", "words"),
    [
        ("checks = [", "", 2, "spec.toml: The spec is neither"),
        ("chekcs = []", "", 2, "spec.toml: chekcs: Unknown field"),
        ('task = "ranking"', "", 2, "binary, multiclass, multilabel"),
        ('checks = [{metric = "recall", min = "high"}]', "", 2, 'check 1, on "recall"'),
        ("", "--min f1=0.5 --margin recall=0.1", 2, "--incumbent"),
        ("", "--min recall=0.5 --incumbent old", 1, "--incumbent-score"),
        ("", "--min recall=0.5 --cluster site", 2, "--cluster-id"),
        (
            "",
            "--min recall=0.5 --exact-rows 3",
            1,
            "needs all the rows in memory, and there are more than --exact-rows",
        ),
        ("", "--min recall=0.5 --sample-wieght n", 2, "The nearest is --sample-weight"),
        ("", "--min recall=0.5 --group-by `y_true`", 1, 'no column "`y_true`"'),
        ("", "--min recall=0.5 --config spec.toml", 2, "--config can be given only once"),
        ("", "--min recall=0.5 --at-min tpr=0.9 --at-min ppv=0.9", 2, "--at-min can be given only once"),
        ("", "--min recall=0.5 --candidate-threshold 0 --candidate-threshold 1", 2, "only once"),
        ("", "--min recall=0.5 -o spec.toml", 2, "overwrite an input"),
    ],
)
def test_errors_speak_of_flags_and_files(spec, flags, code, words):
    Path("spec.toml").write_text(spec)
    done = command(*GATE, "--config", "spec.toml", *flags.split())
    assert (done.code, words in done.err) == (code, True), done.err


def test_several_outputs_each_in_the_format_of_its_ending():
    flags = [
        "--min",
        "recall=0.8",
        "--by",
        "site",
        "-o",
        "gate.md",
        "-o",
        "junit.xml",
        "-o",
        "gate.json",
        "-o",
        "-",
    ]
    done = command(*GATE, *flags)
    assert (done.code, b"south" in done.out) == (3, True)
    assert json.loads(Path("gate.json").read_text())["verdict"] == "fail"
    assert Path("gate.md").read_text().startswith("#")
    cases = [case for suite in JUnitXml.fromfile("junit.xml") for case in suite]
    assert [("south" in case.name, case.is_passed) for case in cases] == [(False, True), (True, False)]


@pytest.mark.slow
def test_no_output_is_replaced_unless_all_can_be_written():
    Path("old.json").write_text("old")
    done = command(*GATE, "--min", "recall=0.7", "-o", "old.json", "-o", "absent/gate.md")
    assert (done.code, "absent/gate.md: No such file" in done.err) == (1, True)

    def full_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    arguments = [*COMMAND, *GATE, "--min", "recall=0.7", "-o", "old.json"]
    assert subprocess.run(arguments, preexec_fn=full_disk, capture_output=True).returncode == 1
    assert (Path("old.json").read_text(), sorted(path.name for path in Path().iterdir())) == (
        "old",
        ["old.json", "rows.csv"],
    )


def test_an_output_keeps_its_link_and_its_mode_and_may_be_a_device():
    Path("real.json").touch(0o600)
    Path("link.json").symlink_to("real.json")
    assert command(*GATE, "--min", "recall=0.7", "-o", "link.json", "-o", os.devnull).code == 0
    assert (Path("link.json").is_symlink(), Path("real.json").stat().st_mode & 0o777) == (True, 0o600)
    assert json.loads(Path("real.json").read_text())["verdict"] == "pass"


def test_summaries_of_a_stream_and_of_no_rows():
    flags = ["summarize", "rows.csv", "rows.csv", "--y-score", "new", "--count", "n", "--group-by", "site"]
    assert without(command(*flags, "--exact-rows", 1).json, "losses", "calibration") == without(
        command(*flags).json, "losses", "calibration"
    )
    quiet = command("summarize", piped=b"y_true,y_score\n\n").json
    assert quiet == post("/v1/binary/summarize", {"y_true": [], "y_score": []})
    assert "rows.csv: this is not a summary" in command("merge", "rows.csv").err


@pytest.mark.slow
def test_long_work_shows_progress_on_a_terminal_only():
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    os.mkfifo("slow.csv")
    with subprocess.Popen(
        [*COMMAND, "score", "slow.csv"], stderr=terminal, stdout=subprocess.DEVNULL
    ) as process:
        with Path("slow.csv").open("w") as slow:
            # The bar waits a second before it shows.
            time.sleep(1.2)
            slow.write("y_true,y_score\n1,0.9\n")
        assert process.wait() == 0
    os.set_blocking(screen, False)
    assert b"rows" in os.read(screen, 4000)
    assert command("score", "rows.csv", "--y-score", "new").err == ""


def test_an_ending_that_names_no_format_gets_a_warning():
    score = ["score", "rows.csv", "--y-score", "new"]
    done = command(*score, "-o", "report.pdf")
    assert (done.code, "report.pdf: the ending names no format, so it gets text" in done.err) == (0, True)
    assert command(*score, "-o", "report", "-o", "report.txt").err == ""
    assert command(*score, "-o", "report.log", "--format", "text").err == ""


def test_merging_a_report_says_that_it_is_no_summary():
    command("score", "rows.csv", "--y-score", "new", "-o", "report.json")
    done = command("merge", "report.json")
    assert (done.code, "report.json: this is not a summary" in done.err) == (1, True)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("compare rows.csv --y-score new --y-score old", "its column with --model-score"),
        ("gate rows.csv --model-score new --min recall=0.5", "The nearest is --candidate-score"),
        ("gate rows.csv --baseline-score old --min recall=0.5", "The nearest is --incumbent-score"),
    ],
)
def test_another_commands_flag_for_a_model_leads_to_the_right_one(line, words):
    done = command(*line.split())
    assert (done.code, words in done.err) == (2, True), done.err


def test_a_models_file_with_the_truths_columns_in_another_order_is_matched_by_name():
    Path("truth.csv").write_text("id,cat,dog\n1,1,0\n2,0,1\n")
    Path("model.csv").write_text("id,dog,cat\n1,0.1,0.9\n2,0.8,0.2\n")
    line = (
        "score truth.csv --model model.csv --id id --task multilabel --y-true cat --y-true dog --format json"
    )
    done = command(*line.split(), "--y-score", "dog", "--y-score", "cat")
    assert done.json["metrics"]["subset_accuracy"] == 1
    done = command(*line.split(), "--y-score", "cat", "--y-score", "dog")
    assert done.json["metrics"]["subset_accuracy"] == 1


def test_a_damaged_cell_of_a_summary_is_named_in_full(tmp_path):
    summary = scoreline.summarize(y_true=[0, 1], y_score=[0.2, 0.9], groups={"g": ["a", "b"]})
    summary["slices"][1]["tally"]["scores"][0]["losses"][1][0] = None
    (tmp_path / "bad.json").write_text(json.dumps(summary))
    said = command("merge", str(tmp_path / "bad.json")).err
    assert "bad.json: slices[1].tally.scores[0].losses[1][0]: This summary is damaged" in said
    loc = refused("/v1/binary/merge", {"summaries": [summary]})["loc"]
    assert loc == ["body", "summaries", 0, "slices", 1, "tally", "scores", 0, "losses", 1, 0]


def test_values_in_folder_names_are_read_as_text():
    for value in "007", "a%2Fb+c", "__HIVE_DEFAULT_PARTITION__":
        Path(f"parts/The%20Site={value}").mkdir(parents=True)
        Path(f"parts/The%20Site={value}/0.csv").write_text("y_true,y_score\n1,0.9\n")
    report = command("score", "parts", "--group-by", "the site", "--format", "json").json
    assert {part["value"] for part in report["slices"]} == {"007", "a/b+c", None}


@pytest.mark.parametrize("path", ["table", "table/data/day=1", "table/data/day=1/0.parquet", "link", "."])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/00001-5f2c.metadata.json", "Iceberg"),
        ("metadata/v1.metadata.json.gz", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_that_keeps_superseded_rows_is_refused(path, log, kind):
    Path("rows.csv").unlink()
    for name in log, "data/day=1/0.parquet":
        Path("table", name).parent.mkdir(parents=True)
    Path("table", log).write_text("{}")
    pd.DataFrame({"y_true": [1, 0], "y_score": [0.9, 0.2]}).to_parquet("table/data/day=1/0.parquet")
    Path("link").symlink_to("table/data/day=1/0.parquet")
    done = command("score", path)
    assert (done.code, f"{kind} table" in done.err, "Export" in done.err) == (1, True, True), done.err
    with pytest.raises(scoreline.InputError, match=kind):
        scoreline.score({"y_true": [1, 0]}, model=Path(path), same_order=True)


def test_an_ordinary_folder_named_metadata_marks_no_table():
    Path("metadata").mkdir()
    Path("metadata/run.json").write_text("{}")
    pd.read_csv("rows.csv").to_parquet("rows.parquet")
    assert command("score", "rows.parquet", "--y-score", "new").code == 0


def test_models_side_by_side_may_each_have_a_confidence():
    Path("sure.csv").write_text(
        "y_true,a,a_sure,b,b_sure\n1,1,.9,1,.6\n0,0,.8,1,.9\n1,0,.6,1,.7\n0,0,.9,0,.8\n"
    )
    flags = "--model-pred a --model-confidence a_sure --model-pred b --model-confidence b_sure"
    (pair,) = command("compare", "sure.csv", *flags.split(), "--metrics", "roc_auc", "--format", "json").json[
        "pairs"
    ]
    # The scores of a rank all four pairs of rows rightly, and those of b two of them.
    assert (pair["a"], pair["b"], pair["difference"]) == ("a", "b", pytest.approx(0.5))
