"""Answers for people: documents/ says what an answer means, and formats/ writes that down."""

import importlib
import pkgutil

from scoreline.render import formats
from scoreline.render.formats import Format

# Each file in formats/ is one, under the file's name.
FORMATS: dict[str, Format] = {
    module.name: importlib.import_module(f"{formats.__name__}.{module.name}").FORMAT
    for module in pkgutil.iter_modules(formats.__path__)
}
