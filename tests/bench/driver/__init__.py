"""The driver behind scripts/bench."""
