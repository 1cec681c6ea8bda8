"""Runs the checks against one cluster, or against a fleet."""
