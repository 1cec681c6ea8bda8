"""The commands, which wire the other layers together."""

import time

# Before the heavy imports, which on a busy machine take seconds of `check`'s time.
LAUNCHED_AT = time.monotonic()
