"""Tells whether a Kubernetes cluster works. The Python modules are internal."""

__version__ = "0.2.0"
