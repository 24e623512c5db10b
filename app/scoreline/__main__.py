"""The `scoreline` command."""

import sys

from scoreline.runtime import configure_libraries


def main() -> None:
    configure_libraries()
    from scoreline.cli import run

    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
