import base64
import html
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.helpers import SCANS, TASKS, random_request, send

HOSTILE = ["<script>alert(1)</script>", "$\\frac{$x$", "\x1b[31mred\nline", "_hidden & --> 日本"]
BODY = {
    "y_true": HOSTILE,
    "labels": HOSTILE,
    "y_score": [[0.4, 0.3, 0.2, 0.1]] * 4,
    "groups": {HOSTILE[0]: HOSTILE},
}


def svg_text(svg):
    return list(ElementTree.fromstring(svg).itertext())


def test_text_has_an_aligned_matrix_and_accuracy_beside_its_baseline():
    text = send("/v1/binary?format=text", SCANS).text
    assert "its accuracy is 90.9%, against 63.6%" in text
    assert "  0       50 (cleared)  10 (false alarm)\n  1         5 (missed)      100 (caught)\n" in text
    assert re.search(r"\(recall\) +0\.952 \(0\.893 to 0\.979\)", text)


def test_text_never_rounds_to_perfect():
    assert "accuracy is 99.99%" in send("/v1/binary?format=text", SCANS | {"count": [5000, 1, 4999, 0]}).text


def test_labels_stay_text_in_a_terminal():
    text = send("/v1/multiclass?format=text", BODY).text
    assert "\x1b" not in text
    assert "\\x1b[31mred\\nline" in text
    assert "Warnings" in text


def test_labels_stay_text_in_svg():
    texts = svg_text(send("/v1/multiclass?format=svg", BODY).content)
    assert {"$\\frac{$x$", "_hidden & --> 日本", "_hidden & --> 日本: AUC 0.500"} <= set(texts)


def test_html_is_self_contained_and_labels_stay_text():
    page = send("/v1/multiclass?format=html", BODY).text
    assert "<script" not in page
    assert HOSTILE[0] in html.unescape(page)
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert [source.split(",")[0] for source in sources] == ["data:image/svg+xml;base64"] * 7
    assert all(svg_text(base64.b64decode(source.split(",")[1])) for source in sources)


@pytest.mark.parametrize("written_as", ["text", "html", "svg", "png"])
@pytest.mark.parametrize("task", TASKS)
def test_every_format_of_every_task_is_repeatable(task, written_as):
    request = random_request(task, 0, weighted=True)
    lone = {"y_true": request["y_true"][:1], "y_score": request["y_score"][:1]}
    first, again, one_row = (
        send(f"/v1/{task}?format={written_as}", body) for body in (request, request, lone)
    )
    assert (first.status_code, one_row.status_code, first.content) == (200, 200, again.content)
    assert written_as.replace("text", "plain") in first.headers["content-type"]


def test_json_callers_load_nothing_heavy():
    script = (
        "import sys; from tests.helpers import SCANS, post; post('/v1/binary', SCANS);"
        "heavy = {'matplotlib', 'pyarrow', 'dask', 'scipy', 'sklearn', 'tqdm', 'jinja2', 'tabulate'};"
        "print(heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_labels_that_differ_only_in_the_middle_stay_apart_in_plots():
    labels = [f"{'a' * 60} {middle} {'z' * 60}" for middle in "xy"]
    body = {"y_true": labels, "y_score": [[0.8, 0.2], [0.3, 0.7]], "labels": labels}
    picture = send("/v1/multiclass?format=svg", body).text
    # On both axes of the matrix, and beside the intervals.
    assert (picture.count(">#1 aaa"), picture.count(">#2 aaa")) == (3, 3)
