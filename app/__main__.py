"""A released entry point: `python -m app`."""

from scoreline.__main__ import main

if __name__ == "__main__":
    main()
