"""Starts the `scoreline` command, after setting up the process for it."""

import gc
import importlib.util
import sys

from scoreline.runtime import configure_libraries


class _WithoutPandas:
    """Makes pandas look absent. pyarrow would import it, which takes longer than a whole small report."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The scoreline command does not load pandas", name=name)


def _defer_scipy_special() -> None:
    """Takes SciPy's special functions from their compiled module, and runs the package only for any other.

    The package wraps the same functions for other array libraries, which takes a fifth of a small run.
    """
    spec = importlib.util.find_spec("scipy.special")
    if spec is None or (loader := spec.loader) is None or spec.name in sys.modules:
        return
    package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        compiled = importlib.import_module("scipy.special._ufuncs")
    except ImportError:
        # This release of SciPy is laid out differently, so it is imported in the usual way.
        del sys.modules[spec.name]
        return

    def load_the_rest(name: str) -> object:
        del package.__getattr__
        loader.exec_module(package)
        return getattr(package, name)

    vars(package).update(
        {name: getattr(compiled, name) for name in compiled.__all__}, __getattr__=load_the_rest
    )


def main() -> None:
    arguments = sys.argv[1:]
    configure_libraries()
    # Imports make many objects and no garbage, so the collector need not walk them, now or on exit.
    gc.disable()
    # Dask may need the whole of both libraries.
    if not any(argument.partition("=")[0] == "--cluster" for argument in arguments):
        sys.meta_path.insert(0, _WithoutPandas())
        _defer_scipy_special()
    from scoreline.cli import run

    gc.freeze()
    gc.enable()
    code = run(arguments)
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    main()
