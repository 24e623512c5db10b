"""The manual's examples, run against a live server.

An `sh` block is run, after those above it on its page. A `text` or `json` block right below is its output,
or the first lines of it if the block ends with an ellipsis.
A `shell` block sets something up, and is not run.
"""

import re
import shutil
import subprocess

import pytest
import yaml
from junitparser import JUnitXml

from tests.helpers import ROOT, need
from tests.servers import TOOLS

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```sh\n(.*?)^```\n(?:\n```(?:text|json)\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)


def run_example(command, folder, port):
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", command.replace("localhost:8000", f"127.0.0.1:{port}")],
        cwd=folder,
        env=TOOLS,
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stdout


def words_and_numbers(output):
    """A number's spelling depends on the release of jq."""
    parts = re.split(r"(\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)", output.strip())
    return parts[::2], [float(number) for number in parts[1::2]]


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda p: p.name)
def test_examples_print_what_the_page_shows(page, server, tmp_path):
    need(shutil.which("curl") and shutil.which("jq"), "curl or jq is not installed")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for example in EXAMPLE.finditer(page.read_text()):
        printed, output = run_example(example[1], tmp_path, server.port), example[2] or ""
        if output.endswith("\n…\n"):
            output = output.removesuffix("…\n")
            printed = "\n".join(printed.splitlines()[: output.count("\n")])
        (words, numbers), shown = words_and_numbers(printed), words_and_numbers(output)
        # Each Python has its own release of NumPy, which may draw other resamples from a seed.
        slack = 0.03 if re.search("bootstrap|/compare|/gate", example[1]) else 0
        assert (words, numbers) == (shown[0], pytest.approx(shown[1], rel=1e-9, abs=slack)), example[1]


@pytest.mark.slow
def test_python_examples_print_what_the_page_shows(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    names = {}
    examples = re.findall(
        r"```python\n(.*?)```\n\n```text\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL
    )
    for code, shown in examples:
        exec(code, names)
        assert capsys.readouterr().out == shown
    assert len(examples) == (ROOT / "docs/python.md").read_text().count("```python")


@pytest.mark.slow
def test_the_github_step_runs_and_writes_its_summary(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (step,) = yaml.safe_load(
        re.search(r"```yaml\n(.*?)```", (ROOT / "docs/command.md").read_text(), re.DOTALL)[1]
    )
    run_example(f"GITHUB_STEP_SUMMARY=step_summary_1; {step['run']}", tmp_path, 0)
    assert (tmp_path / "step_summary_1").read_text().startswith("#")
    assert [case.is_passed for suite in JUnitXml.fromfile(tmp_path / "junit.xml") for case in suite] == [
        True
    ] * 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
