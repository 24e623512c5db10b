"""No output replaces a file that is read, or is counted among the inputs."""

import json
import os
import re
import subprocess
from pathlib import Path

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
        ("gate rows.csv --candidate elsewhere --id id --min f1=0.1 -o elsewhere/b.csv", "overwrite an input"),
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
