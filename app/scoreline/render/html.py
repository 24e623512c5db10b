"""A report as one page that needs no other file."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined

from scoreline import __version__
from scoreline.render import outline
from scoreline.render.figures import render_each
from scoreline.render.outline import AnyReport

_TEMPLATES = Environment(
    loader=PackageLoader("scoreline.render"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_html(report: AnyReport) -> str:
    # As images, the plots keep their styles and ids to themselves.
    plots = [(plot, base64.b64encode(svg).decode()) for plot, svg in render_each(report)]
    return _TEMPLATES.get_template("report.html").render(
        title=outline.title(report),
        headline=outline.headline(report),
        warnings=outline.warnings(report),
        plots=plots,
        sections=[outline.matrix_section(report), *outline.sections(report, complete=True)],
        columns=[outline.label_text(name) for name in report.get("columns", ())],
        version=__version__,
    )
