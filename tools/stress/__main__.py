import argparse
import sys
from functools import partial

from scoreline.settings import MIB, Limits
from tools.stress.search import search
from tools.stress.shapes import draw

if __name__ == "__main__":
    parser = argparse.ArgumentParser("scripts/stress", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--seed", type=int, default=0, help="of the first shape; the others follow it")
    parser.add_argument("--shapes", type=int, default=300, help="how many to try")
    parser.add_argument("--cells", type=int, default=Limits().max_cells, help="most values in a request")
    parser.add_argument("--memory", type=int, default=10**9, help="the container's size, in bytes")
    parser.add_argument("--seconds", type=float, default=10, help="the server's SCORELINE_MAX_SECONDS")
    parser.add_argument("--callers", type=int, default=1, help="requests at once")
    options = parser.parse_args()
    shapes = [draw(options.seed + number, options.cells) for number in range(options.shapes)]
    log = partial(print, flush=True)
    findings = search(shapes, options.memory, options.seconds, options.callers, 1, log)
    print(f"\nStatuses: {dict(sorted(findings.statuses.items()))}")
    print(f"Slowest probe: {findings.slowest_probe:.2f} s. Peak memory: {findings.peak_bytes // MIB} MiB.")
    print("\n".join(findings.faults) or "No faults.")
    sys.exit(bool(findings.faults))
