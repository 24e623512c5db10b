"""The `scoreline` command."""

import sys

from app.runtime import use_one_blas_thread


def main() -> None:
    use_one_blas_thread()
    from app.cli import run

    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
