"""The error for anything that a user wrote."""


class ConfigError(Exception):
    """Its message names the place, the cause and the likely fix."""
