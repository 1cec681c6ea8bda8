"""Observations and the time in, verdicts out. Pure."""
