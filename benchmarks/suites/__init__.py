"""The suites of scripts/bench. Each prints its figures beside their targets."""
