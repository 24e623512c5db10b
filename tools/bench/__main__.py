import argparse
import os
import platform
import sys
import time
from importlib.metadata import version

from tools.bench import (
    command,
    core,
    diagnose,
    few_labels,
    formats,
    large,
    library,
    load,
    monitor,
    requests,
    wide,
)

PARTS = {
    "http": requests.single_requests,
    "files": requests.files,
    "formats": formats.run,
    "library": library.three_metrics,
    "clusters": library.clusters,
    "core": core.run,
    "wide": wide.run,
    "command": command.run,
    "diagnose": diagnose.run,
    "few_labels": few_labels.run,
    "monitor": monitor.run,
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
        started = time.perf_counter()
        print(f"\n## {part}\n\n{PARTS[part]()}", flush=True)
        print(f"{part} took {time.perf_counter() - started:.0f} s", file=sys.stderr)
