"""Makes the files that are generated from a source elsewhere in the project."""
