import argparse

from scoreline.runtime import configure_libraries, keep_freed_memory

configure_libraries()

from tools.simulate import coverage, gate  # noqa: E402

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/simulate")
    parser.add_argument("part", choices=["coverage", "gate"])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of trials")
    options = parser.parse_args()
    keep_freed_memory()
    print({"coverage": coverage, "gate": gate}[options.part].run(options.scale))
