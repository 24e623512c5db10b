"""The formats. What the documents say is in test_documents.py."""

import base64
import html
import io
import os
import re
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import pytest
from junitparser import Failure, JUnitXml
from markdown_it import MarkdownIt
from matplotlib.image import imread
from wcwidth import wcswidth

import scoreline
from scoreline.errors import printable
from scoreline.operations.registry import OPERATIONS
from scoreline.render.document import (
    Bar,
    Case,
    Cell,
    Curves,
    Document,
    Guide,
    Intervals,
    Section,
    Series,
    Table,
)
from scoreline.render.formats import FORMATS
from scoreline.tasks import registry
from tests.helpers import ROOT, SCANS, TASKS, random_request, send
from tests.server.test_page import browser  # noqa: F401

AWKWARD = [
    "<script>alert(1)</script>",
    "$\\frac{$x$",
    "\x1b[31mred\nline\x00\ufffe",
    "_hidden & --> 日本 ]]>",
    "a|b\\|c `d` *e* ~f~",
    "![x](http://example.com/a.png) www.example.com",
    "@octocat #12 :tada: &amp;",
    "- 1. # item",
]
LONG = (
    "Invasive ductal carcinoma of the left breast, grade {}, with invasion of the vessels and clear margins"
)


def holding(text):
    """A document with this text in every place that takes one."""
    table = Table(text, [text, text], [[Cell(text), Cell(text, text, tone="bad")]] * 2, open_rows=1)
    plots = [
        Intervals(text, text, [Bar(text, 0.5, (0.4, 0.6))], [Guide(text, x=0.5)]),
        Curves(text, text, "y", [Series(text, [(0, 0), (1, 1)])], x_ticks=[(0, text)]),
    ]
    sections = [Section([table, Table(text, table.head, table.rows, folded=True)], plots)]
    return Document(text, text, "bad", [text], [text], sections, [text], [Case(text, text, "fail", text)])


def svg_text(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def pictures_in(page):
    return [base64.b64decode(data) for data in re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', page)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "task"),
    [(name, task) for name, each in OPERATIONS.items() if each.document for task in each.schemas],
)
def test_every_operation_is_written_in_every_format(name, task):
    operation = OPERATIONS[name]
    path, body = f"/v1/{task}/{name}".removesuffix("/score"), operation.example(registry.TASKS[task])
    written = {each: send(f"{path}?format={each}", body) for each in operation.formats if each in FORMATS}
    for each, response in written.items():
        assert response.status_code == 200, response.text
        assert response.headers["content-type"].startswith(FORMATS[each].media_type)
    title = written["text"].text.split("\n")[0]
    assert written["markdown"].text.startswith(f"### {title}\n")
    assert f"<h1>{title}</h1>" in written["html"].text
    assert title in svg_text(written["svg"].content)
    assert written["png"].content.startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_one_weighted_row_can_be_drawn(task):
    request = random_request(task, 0)
    lone = {"y_true": request["y_true"][:1], "y_score": request["y_score"][:1], "sample_weight": [0.5]}
    page = send(f"/v1/{task}?format=html", lone).text
    assert f"<h1>{task.capitalize()} report: 1 row," in page
    assert not re.search(r"\b(None|nan)\b", page.split("</style>")[1].split("base64")[0])


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text_in_markdown(text):
    reader = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page, harmless = (reader.render(FORMATS["markdown"].write(holding(t)).decode()) for t in (text, "xyz"))
    bare = re.sub("</?code>", "", page)
    assert re.findall("<[^>]*>", bare) == re.findall("<[^>]*>", harmless)
    assert html.unescape(bare) == harmless.replace("xyz", printable(text))
    # GitHub acts on these in any text but code.
    assert not re.search(r"@|#\d|://|www\.|:tada:|\$", html.unescape(re.sub("<code>.*?</code>", "", page)))


@pytest.mark.slow
def test_each_plot_can_be_saved_by_itself():
    body = {"y_true": [0, 1], "y_pred": [0, 1], "groups": {"../a b": ["x", "y"]}}
    archive = zipfile.ZipFile(io.BytesIO(send("/v1/binary?format=zip", body).content))
    stems = [
        "01-confusion-matrix",
        "02-recall-sensitivity-by-a-b-worst-first",
        "03-specificity-by-a-b-worst-first",
    ]
    assert archive.namelist() == [f"{stem}.{kind}" for stem in stems for kind in ("png", "svg")]
    assert imread(io.BytesIO(archive.read(f"{stems[0]}.png"))).std() > 0
    assert "Specificity by ../a b, worst first" in svg_text(archive.read(f"{stems[2]}.svg"))
    links = re.findall('<a download="(.*?)"', send("/v1/binary?format=html", body).text)
    assert links == [f"{stem[3:]}.svg" for stem in stems[1:]]


def test_text_stays_text_in_html_and_svg():
    def shown(page):
        return html.unescape(re.sub("<[^>]*>", "", page))

    harmless = shown(FORMATS["html"].write(holding("xyz")).decode())
    for text in AWKWARD[:4]:
        page = FORMATS["html"].write(holding(text)).decode()
        assert shown(page) == harmless.replace("xyz", printable(text))
        assert "<script" not in page
        assert len(pictures_in(page)) == len(re.findall("src=|style=", page)) == 2
        assert re.findall('href="(.*?)"', page) == re.findall('src="(.*?)"', page)
        assert all(printable(text) in svg_text(picture) for picture in pictures_in(page))


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text_in_a_terminal_and_in_junit(text):
    written = FORMATS["text"].write(holding(text)).decode()
    assert written.replace("\n", "").isprintable()
    assert written.startswith(printable(text))
    [[case]] = JUnitXml.fromstring(FORMATS["junit"].write(holding(text)))
    assert (case.name, case.result[0].message) == (printable(text), printable(text))


def test_junit_has_a_case_for_each_check_and_slice_and_only_a_pass_passes():
    body = {
        "y_true": [1] * 6 + [0],
        "count": [990, 10, 500, 500, 9, 1, 100],
        "groups": {"site": ["a", "a", "b", "b", "c", "c", "a"]},
        "candidate": {"y_pred": [1, 0, 1, 0, 1, 0, 0]},
        "checks": [{"metric": "recall", "min": 0.85, "by": "site"}, {"metric": "specificity", "min": 0.5}],
    }
    report = JUnitXml.fromstring(send("/v1/binary/gate?format=junit", body).content)
    cases = [case for suite in report for case in suite]
    assert (report.tests, report.failures, report.skipped) == (4, 2, 0)
    assert [case.is_passed for case in cases] == [True, False, False, True]
    assert [(type(why), why.type) for case in cases for why in case.result] == [
        (Failure, "fail"),
        (Failure, "inconclusive"),
    ]
    assert cases[1].name == 'recall (sensitivity) where site is "b": at least 0.85'


def test_a_terminal_gets_aligned_columns_and_every_word_within_its_width():
    labels = [LONG.format(1), "日本の魚", "007"]
    text = repr(scoreline.score(task="multiclass", y_true=labels, y_pred=labels, groups={"g": labels}))
    assert max(map(wcswidth, text.split("\n"))) <= 100
    table = text[text.index("Each class") :].split("\n\n")[0]
    assert all(word in table for word in " ".join(labels).split())
    assert len({wcswidth(line.partition("1.000")[0]) for line in table.split("\n") if "1.000" in line}) == 1


@pytest.mark.parametrize(
    "options",
    [{}, {"cost_fn": 5}, {"metrics": ["recall", "specificity", "precision", "npv", "f1", "mcc", "roc_auc"]}],
)
def test_a_table_of_slices_fits_a_terminal_and_keeps_every_number(options):
    groups = {"site": ["north-east", "south"] * 30}
    answer = scoreline.score(**random_request("binary", 0, rows=60), groups=groups, **options)
    text = repr(answer)
    assert max(map(wcswidth, text.split("\n"))) <= 100
    for each in answer["slices"]:
        for name in options.get("metrics", ["recall", "specificity", "precision", "roc_auc"]):
            assert f"({each['intervals'][name]['ci_low']:.3f} to " in text[text.index("By site") :]


@pytest.mark.parametrize(("tables", "rows"), [(1, 1000), (60, 12)])
def test_markdown_fits_in_a_comment_and_says_that_it_left_rows_out(tables, rows):
    table = Table("Slices", ["name"], [[Cell(LONG.format(row))] for row in range(rows)])
    document = Document("Title", "Headline", sections=[Section([table] * tables)])
    comment = FORMATS["markdown"].write(document).decode()
    assert LONG.format(0) in comment
    assert len(comment) < 65_536
    assert "do not fit" in comment


def test_long_names_in_a_plot_show_where_they_differ():
    bars = [Bar(LONG.format(grade), 0.5, None) for grade in range(8)]
    document = Document("Title", "Headline", sections=[Section(plots=[Intervals("Plot", "x", bars)])])
    drawn = " ".join(svg_text(FORMATS["svg"].write(document)))
    assert all(f"grade {grade}," in drawn for grade in range(8))


@pytest.mark.parametrize("task", TASKS)
def test_a_merge_of_no_rows_says_so(task):
    empty = scoreline.summarize(task=task, y_true=[], y_pred=[])
    assert "There are no rows to score." in repr(scoreline.merge(task=task, summaries=[empty]))


def test_the_largest_floats_can_be_drawn():
    plots = [
        Curves("Curve", "x", "y", [Series("", [(-1.7e308, 0), (1.7e308, 1)])], [Guide("", x=1e308)], None),
        Intervals("Bars", "x", [Bar("a", 0.5, None, limits=(-1.7e308, 1.7e308))]),
    ]
    assert "Bars" in svg_text(FORMATS["svg"].write(Document("", "", sections=[Section(plots=plots)])))


@pytest.mark.slow
def test_nothing_reaches_the_edge_of_a_picture():
    pixels = imread(io.BytesIO(FORMATS["png"].write(holding("WM" * 128))))
    assert all((edge == 1).all() for edge in (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]))


@pytest.mark.slow
def test_no_table_is_wider_than_a_phone_a_sheet_or_a_screen(browser):  # noqa: F811
    labels = ["lymphovascular invasion", "W" * 200]
    groups = {labels[1]: labels}
    answer = scoreline.score(y_true=labels, y_pred=labels, pos_label=labels[0], groups=groups)
    page = browser.new_page()
    page.set_content(answer.render("html").decode().replace("<details>", "<details open>"))
    for width, media in [(360, "screen"), (718, "print"), (1100, "screen")]:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_every_style_is_under_the_reports_class():
    styles = (ROOT / "app/scoreline/render/templates/report.css").read_text()
    selectors = re.findall(r"([^{}]+)\{", re.sub(r"/\*.*?\*/|\(.*?\)", "", styles))
    assert all(
        each.split()[0] in (".report", "@container", "@media") for s in selectors for each in s.split(",")
    )


BEGIN = f"""
import hashlib, os, sys, warnings, scoreline
answer = scoreline.score(**{SCANS}, groups={{"site": ["日", "本", "日", "本"]}})
repr(answer), answer.render("markdown")
assert not {{"matplotlib", "jinja2"}} & set(sys.modules)

def draw():
    before = dict(os.environ), list(warnings.filters)
    print([hashlib.sha256(answer.render(name)).hexdigest() for name in ("html", "svg", "png")])
    assert (dict(os.environ), list(warnings.filters)) == before
"""
RESTYLED = """
draw()
import matplotlib
matplotlib.rcParams.update({"font.size": 30, "axes.facecolor": "black"})
settings = dict(matplotlib.rcParams.copy())
draw()
assert dict(matplotlib.rcParams.copy()) == settings
assert "matplotlib.pyplot" not in sys.modules
assert matplotlib.get_backend() == "pdf"
"""


@pytest.mark.slow
def test_pictures_neither_depend_on_the_callers_settings_nor_change_them():
    def digests(script, backend):
        environment = os.environ | {"MPLBACKEND": backend}
        done = subprocess.run([sys.executable, "-c", BEGIN + script], env=environment, capture_output=True)
        assert (done.returncode, done.stderr.decode()) == (0, "")
        return done.stdout.splitlines()

    assert digests(RESTYLED, "pdf") == digests("draw()", "module://matplotlib_inline.backend_inline") * 2


@pytest.mark.slow
def test_json_callers_load_nothing_heavy():
    script = (
        "import sys; from tests.helpers import SCANS, post; post('/v1/binary', SCANS);"
        "heavy = {'matplotlib', 'pyarrow', 'dask', 'scipy.stats', 'sklearn', 'tqdm', 'jinja2'};"
        "print(heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
