"""Starts the `scoreline` command, after setting up the process for it."""

import gc
import sys

from scoreline.runtime import configure_libraries


class _WithoutPandas:
    """Makes pandas look absent. pyarrow would import it, which takes longer than a whole small report."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The scoreline command does not load pandas", name=name)


def main() -> None:
    arguments = sys.argv[1:]
    configure_libraries()
    # Nothing here uses pandas, but Dask may.
    if not any(argument.partition("=")[0] == "--cluster" for argument in arguments):
        sys.meta_path.insert(0, _WithoutPandas())
    # Imports make many objects and no garbage, so the collector need not walk them, now or on exit.
    gc.disable()
    from scoreline.cli import run

    gc.freeze()
    gc.enable()
    code = run(arguments)
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    main()
