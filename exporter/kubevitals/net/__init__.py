"""Connections with deadlines and size limits, whose failures have names."""
