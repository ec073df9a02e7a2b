"""Finds the node at which a model goes wrong. `scripts/check-model` is the entry point."""
