"""A request's deadline, and the queue for TLS handshakes, in which that deadline does not run."""

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary

HANDSHAKE_SPACING_SECONDS = 0.004
_queues: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


async def handshake_turn() -> None:
    """Thousands of handshakes at once would all time out, and so would their retries."""
    loop = asyncio.get_running_loop()
    queue = _queues.setdefault(loop, asyncio.Lock())
    await queue.acquire()
    loop.call_later(HANDSHAKE_SPACING_SECONDS, queue.release)


class Deadline:
    def __init__(self, seconds: float, on_expiry: Callable[[], None]) -> None:
        self._loop, self._on_expiry = asyncio.get_running_loop(), on_expiry
        self._timer = self._loop.call_later(seconds, on_expiry)

    def cancel(self) -> None:
        self._timer.cancel()

    async def wait_for_handshake_turn(self) -> None:
        left = self._timer.when() - self._loop.time()
        self.cancel()
        await handshake_turn()
        self._timer = self._loop.call_later(left, self._on_expiry)
