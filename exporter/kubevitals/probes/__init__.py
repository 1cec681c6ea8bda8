"""A target in, an observation out. Probes judge nothing."""
