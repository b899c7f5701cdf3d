"""Running the harness, sweeps, cross-run analyses and the report."""
