import argparse

from scoreline.runtime import configure_libraries, keep_freed_memory

configure_libraries()

from tools.simulate import assurance, coverage, diagnose, gate  # noqa: E402

PARTS = {"coverage": coverage, "gate": gate, "assurance": assurance, "diagnose": diagnose}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/simulate")
    parser.add_argument("part", choices=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of trials")
    options = parser.parse_args()
    keep_freed_memory()
    print(PARTS[options.part].run(options.scale))
