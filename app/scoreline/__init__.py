"""Scores classifiers: `score`, `threshold`, `compare`, `gate`, `summarize`, `merge` and their kin."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "2.0.0"

if TYPE_CHECKING:
    from scoreline.library.signatures import *  # noqa: F403
else:
    # On first use: the command must set up the process before NumPy loads.
    def _exports() -> dict[str, object]:
        return import_module("scoreline.library").EXPORTS

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return sorted(_exports())
        if name.startswith("_") or name not in _exports():
            raise AttributeError(f"module 'scoreline' has no attribute {name!r}")
        return _exports()[name]

    def __dir__() -> list[str]:
        return ["__version__", *sorted(_exports())]
