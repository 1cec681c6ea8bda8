"""A snapshot in; metrics, JSON, page and table out. Decides nothing."""
