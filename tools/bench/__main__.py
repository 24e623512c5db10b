import argparse
import os
import platform
from importlib.metadata import version

from tools.bench import core, diagnose, formats, gate, large, load, requests, wide

PARTS = {
    "http": requests.single_requests,
    "files": requests.files,
    "formats": formats.run,
    "core": core.run,
    "wide": wide.run,
    "gate": gate.run,
    "diagnose": diagnose.run,
    "memory": requests.memory,
    "scaling": requests.scaling,
    "load": load.throughput,
    "mixed": load.small_beside_large,
    "startup": load.startup,
    "soak": load.soak,
    "large": large.run,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/bench", description="With no part named, runs them all.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "scikit-learn", "pandas", "rapidstats", "scors")
    )
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {packages}")
    for part in chosen:
        print(f"\n## {part}\n\n{PARTS[part]()}", flush=True)
