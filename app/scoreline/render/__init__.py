"""Answers for people: documents/ says what an answer means, and formats/ writes that down."""

import importlib
import pkgutil
from typing import Any

import orjson

from scoreline.render import formats
from scoreline.render.formats import Format

# Each file in formats/ is one, under the file's name.
FORMATS: dict[str, Format] = {
    module.name: importlib.import_module(f"{formats.__name__}.{module.name}").FORMAT
    for module in pkgutil.iter_modules(formats.__path__)
}

MEDIA_TYPES = {"json": "application/json"} | {
    name: FORMATS[name].media_type for name in ("text", "html", "svg", "png")
}


def render(answer: Any, written_as: str) -> bytes:
    if written_as == "json":
        return orjson.dumps(answer)
    from scoreline.render.document import Context
    from scoreline.render.documents import report
    from scoreline.schemas.options import ReportOptions

    task: Any = "binary" if "pos_label" in answer else "multilabel" if "labels" in answer else "multiclass"
    options = ReportOptions.model_construct(confidence_level=answer["confidence_level"])
    return FORMATS[written_as].write(report.document(answer, Context(task, options)))
