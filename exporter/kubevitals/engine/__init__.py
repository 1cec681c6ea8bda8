"""Runs discovery, probes and verdicts on their schedule."""
