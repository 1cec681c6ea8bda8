"""Files and flags, turned into checked settings."""
