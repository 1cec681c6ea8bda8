"""Tells whether a Kubernetes control plane works. The Python modules are internal."""

__version__ = "0.1.0"
