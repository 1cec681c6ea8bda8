import asyncio

from kubevitals.net import deadline
from kubevitals.net.deadline import Deadline


async def test_deadline_stands_still_in_the_handshake_queue_and_runs_again_after_it(monkeypatch):
    monkeypatch.setattr(deadline, "HANDSHAKE_SPACING_SECONDS", 0.2)
    expired = asyncio.Event()
    await Deadline(60, lambda: None).wait_for_handshake_turn()

    await Deadline(0.05, expired.set).wait_for_handshake_turn()

    assert not expired.is_set()
    await expired.wait()
