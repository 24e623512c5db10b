"""HTTP: thin routes, errors, admission and telemetry."""
