"""No output replaces a file that is read, or is counted among the inputs."""

import json
import os
import re
import subprocess
from pathlib import Path
from xml.etree.ElementTree import canonicalize

import pytest

import scoreline
from tests.commands import command
from tests.servers import COMMAND

ROWS = "id,y_true,y_score\na,1,0.9\nb,0,0.2\nc,1,0.4\nd,0,0.6\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in "parts/day=1", "parts/day=2", "elsewhere", "sums":
        Path(folder).mkdir(parents=True)
    for name in "rows.csv", "model.csv", "parts/day=1/a.csv", "elsewhere/b.csv":
        Path(name).write_text(ROWS)
    Path("spec.toml").write_text("threshold = 0.3")
    Path("parts/day=3").symlink_to("../elsewhere")
    Path("link.json").symlink_to("rows.csv")
    Path("dangling.json").symlink_to("parts/new.json")
    Path("alias").symlink_to("parts")
    os.link("rows.csv", "hard.json")
    scoreline.summarize("rows.csv").save("sums/monday.json")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("score rows.csv -o parts/../rows.csv", "overwrite an input (rows.csv)"),
        ("score rows.csv -o link.json", "overwrite an input (rows.csv)"),
        ("score link.json -o rows.csv", "overwrite an input (link.json)"),
        ("score rows.csv -o hard.json", "overwrite an input (rows.csv)"),
        ("score parts -o parts/day=1/a.csv", "overwrite an input"),
        ("score parts -o elsewhere/b.csv", "overwrite an input (parts/day=3/b.csv)"),
        ("score parts --cluster local -o parts/day=1/a.csv", "overwrite an input"),
        ("score rows.csv --config spec.toml -o spec.toml", "overwrite an input"),
        ("score rows.csv --model model.csv --id id -o fine.json -o model.csv", "overwrite an input"),
        (
            "gate rows.csv --candidate elsewhere --id id --min f1=0.1 --format json -o elsewhere/b.csv",
            "overwrite an input",
        ),
        ("merge sums -o sums/monday.json", "overwrite an input"),
        ("merge sums/monday.json -o sums/monday.json", "overwrite an input"),
        ("merge sums -o sums/total.json", "in the input folder sums"),
        ("summarize parts -o parts/day=2/summary.json", "in the input folder parts/day=2"),
        ("score parts -o alias/report.json", "in the input folder parts"),
        ("score parts -o elsewhere/report.json", "in the input folder parts/day=3"),
        ("score parts -o dangling.json", "in the input folder parts"),
        ("score rows.csv -o a.json -o a.json", "the same file as the output a.json"),
        ("score rows.csv -o parts/new.json -o dangling.json", "the same file as the output parts/new.json"),
        ("score model.csv -o link.json -o hard.json", "the same file as the output link.json"),
    ],
)
def test_an_output_that_would_harm_a_file_is_refused(line, words):
    before = contents()
    done = command(*line.split())
    assert (done.code, words in done.err) == (2, True), done.err
    assert contents() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "score -o rows.csv < rows.csv",
        "score /dev/stdin -o hard.json < rows.csv",
        "score rows.csv --model - --id id -o model.csv < model.csv",
        "score rows.csv >> rows.csv",
        "score parts -o /dev/stdout >> elsewhere/b.csv",
        "merge sums --format json > sums/total.json",
        "score rows.csv -o - -o report.json > report.json",
    ],
)
def test_redirected_streams_are_guarded_too(line):
    before = contents()
    done = subprocess.run(["sh", "-c", f'"$@" {line}', "sh", *COMMAND], capture_output=True, text=True)
    assert (done.returncode, bool(re.search("overwrite an input|same file", done.stderr))) == (2, True)
    # The shell itself creates the file that it redirects to.
    assert {path: content for path, content in contents().items() if content} == before


@pytest.mark.slow
def test_a_log_behind_a_stream_is_appended_to():
    Path("log").write_text("earlier\n")
    subprocess.run(["sh", "-c", '"$@" score rows.csv -o /dev/stdout >> log', "sh", *COMMAND], check=True)
    assert Path("log").read_text().startswith("earlier\nBinary")


@pytest.mark.parametrize("total", ["total.json", "sums/_total.json"])
def test_a_merge_can_be_repeated_and_its_total_merged_again(total):
    for _ in range(3):
        assert command("merge", "sums", "-o", total, "-o", os.devnull, "-o", os.devnull).code == 0
        assert json.loads(Path(total).read_text())["report"]["n"] == 4
    assert command("merge", total, "sums", "--format", "json").json["report"]["n"] == 8


def test_links_inside_a_folder_count_no_file_twice():
    Path("sums/latest.json").symlink_to("monday.json")
    Path("sums/loop").symlink_to(".")
    assert command("merge", "sums", "--format", "json").json["report"]["n"] == 4
    # A store that names files by their content, as DVC does, links equal batches to one file outside.
    Path("stored").mkdir()
    for day in "monday", "tuesday":
        Path(f"stored/{day}.json").symlink_to("../sums/monday.json")
    assert command("merge", "stored", "--format", "json").json["report"]["n"] == 8


@pytest.mark.parametrize(
    ("answer", "path"),
    [
        (lambda: scoreline.score("rows.csv"), "hard.json"),
        (lambda: scoreline.score(["model.csv", "rows.csv"]), "link.json"),
        (lambda: scoreline.score("model.csv", model=Path("rows.csv"), id="id"), "link.json"),
        (lambda: scoreline.score("parts"), "alias/report.html"),
        (lambda: scoreline.merge("sums"), "sums/total.json"),
        (lambda: scoreline.merge(["sums/monday.json"]), "sums/monday.json"),
    ],
)
def test_the_library_saves_under_the_same_guard(answer, path, tmp_path):
    before, made = contents(), answer()
    os.chdir("elsewhere")
    with pytest.raises(scoreline.InputError, match="input"):
        made.save(tmp_path / path)
    os.chdir(tmp_path)
    assert contents() == before


COMMANDS = ["::error::a", " ::add-mask::b", "##[error]c", "###vso[task.complete]", "d ##teamcity[message]"]
# The labels are long enough to be wrapped, with a command at every place where a line can break.
COMMANDS += ["x" * length + "::stop-commands::" * 9 for length in range(17)] + [
    "e\n::error::",
    "f\r::error::",
]


def acted_on(log):
    """The lines that GitHub Actions, Azure Pipelines or TeamCity would take as commands."""
    marks = "##[", "##vso[", "##teamcity["
    return [
        line for line in log.splitlines() if line.strip().startswith("::") or any(m in line for m in marks)
    ]


@pytest.fixture
def hostile():
    rows = [{"y_true": y, "y_pred": y, "site": site} for site in COMMANDS for y in (0, 1)]
    Path("##[group].json").write_text(json.dumps(rows))
    return ["##[group].json", "--group-by", "site"]


@pytest.mark.parametrize("name", ["text", "markdown", "junit", "json", "svg", "html"])
def test_no_printed_answer_holds_a_command_for_a_ci_system(hostile, name):
    line = ["gate", *hostile, "--min", "recall=0.5", "--by", "site", "--format", name]
    done = command(*line, "-o", "-", "-o", "saved")
    assert (b"teamcity" in done.out, acted_on(done.out.decode())) == (True, [])
    if name == "json":
        assert done.json == json.loads(Path("saved").read_text())
    elif name in ("junit", "svg"):
        assert canonicalize(done.out.decode()) == canonicalize(from_file="saved")


def test_nor_does_a_printed_answer_in_python():
    for function in scoreline.score, scoreline.summarize:
        shown = str(function(task="multiclass", y_true=COMMANDS, y_pred=COMMANDS))
        assert ("teamcity" in shown, acted_on(shown)) == (True, [])
    assert "std::vector" in str(scoreline.score(task="multiclass", y_true=["std::vector"], y_pred=["int"]))


@pytest.mark.parametrize("text", ["a\n::error::", "##vso[task.complete]", "##[error]"])
@pytest.mark.parametrize(
    "line",
    [
        "{}",
        "score {}",
        "score rows.csv --y-true {}",
        "score rows.csv --format {}",
        "score rows.csv --threshold {}",
        "score rows.csv --task binary {}",
        "score rows.csv -o absent/{}.pdf",
        "gate rows.csv --min {}",
        "merge {}",
    ],
)
def test_nor_does_an_error(line, text):
    done = command(*(word.format(text) for word in line.split()))
    assert (done.code in (1, 2), acted_on(done.err)) == (True, [])
