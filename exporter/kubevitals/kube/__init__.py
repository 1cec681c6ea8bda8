"""Talking to the apiserver: credentials, requests, list-and-watch."""
