"""The commands, which wire the other layers together."""
