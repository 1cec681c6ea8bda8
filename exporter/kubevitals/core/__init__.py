"""States, evidence, the Check protocol and the cause graph. Nothing here does I/O or reads a clock."""
