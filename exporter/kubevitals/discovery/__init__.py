"""Cluster objects and settings in, a plan of what to probe out. Pure."""
