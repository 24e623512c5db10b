"""Plots as pictures. Only this package uses matplotlib, and it is imported through this file."""

import os
import sys
from contextlib import suppress


def _import_matplotlib() -> None:
    """Jupyter names a backend that matplotlib refuses on import where matplotlib-inline is absent.

    Pictures here need no backend, so the name is hidden during the import and then passed on.
    """
    backend = os.environ.pop("MPLBACKEND")
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = backend


if os.environ.get("MPLBACKEND") and "matplotlib" not in sys.modules:
    _import_matplotlib()
