"""Frozen records that the other layers pass to each other."""
