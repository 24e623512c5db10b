"""The `scoreline` command."""

import sys

from scoreline.runtime import configure_libraries


def main() -> None:
    configure_libraries()
    # Where pandas is installed, pyarrow imports it just to look for its types: a third of a second.
    sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]
    from scoreline.cli import run

    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
