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


def _defer_f2py() -> None:
    """SciPy touches every name in NumPy, and so would load its Fortran tools: a tenth of a small run."""
    if (spec := importlib.util.find_spec("numpy.f2py")) and spec.loader:
        spec.loader = importlib.util.LazyLoader(spec.loader)
        module = importlib.util.module_from_spec(spec)
        sys.modules[spec.name] = vars(sys.modules["numpy"])["f2py"] = module
        spec.loader.exec_module(module)


def main() -> None:
    arguments = sys.argv[1:]
    configure_libraries()
    # Nothing here uses pandas, but Dask may.
    if not any(argument.partition("=")[0] == "--cluster" for argument in arguments):
        sys.meta_path.insert(0, _WithoutPandas())
    # Imports make many objects and no garbage, so the collector need not walk them, now or on exit.
    gc.disable()
    _defer_f2py()
    from scoreline.cli import run

    gc.freeze()
    gc.enable()
    code = run(arguments)
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    main()
