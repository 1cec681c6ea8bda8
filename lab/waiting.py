"""Waiting for a condition."""

import time
from collections.abc import Callable
from typing import TypeVar

import httpx

T = TypeVar("T")


def wait_for(
    condition: Callable[[], T | None],
    what: str | Callable[[], str] = "a condition",
    timeout: float = 90,
    step: float = 0.2,
) -> T:
    """Poll until the condition gives something true. A server that is not up yet counts as false."""
    deadline = time.monotonic() + timeout
    last_error = ""
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
            last_error = ""
        except (httpx.HTTPError, OSError) as error:
            last_error = f" (last error: {error!r})"
        time.sleep(step)
    raise TimeoutError(f"waited {timeout:g} s for {what() if callable(what) else what}{last_error}")


def holds_for(condition: Callable[[], object], seconds: float) -> bool:
    """Whether the condition stays true throughout: the way to show that something does not happen."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if not condition():
            return False
        time.sleep(0.2)
    return True
