import argparse

from scoreline.runtime import configure_libraries, keep_freed_memory

configure_libraries()

from tools.simulate import costs, coverage, decisions, diagnose, few_labels, monitor  # noqa: E402

PARTS = {
    "coverage": coverage.run_coverage,
    "width": coverage.run_width,
    "calibration": coverage.run_calibration_fit,
    "gate": decisions.run_gate,
    "slices": decisions.run_slices,
    "assurance": decisions.run_assurance,
    "costs": costs.run,
    "diagnose": diagnose.run,
    "few_labels": few_labels.run,
    "audit": few_labels.run_audit,
    "selection": few_labels.run_selection,
    "ppi": few_labels.run_against_ppi,
    "regressions": diagnose.run_regressions,
    "monitor": monitor.run,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/simulate")
    parser.add_argument("part", choices=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of batches")
    # The figures in the docs come from this seed, unless their command names another.
    parser.add_argument("--seed", type=int, default=10, help="draws other settings and batches")
    options = parser.parse_args()
    keep_freed_memory()
    print(PARTS[options.part](options.scale, options.seed))
