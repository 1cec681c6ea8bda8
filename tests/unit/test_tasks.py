import asyncio
import contextlib

from kubevitals.runtime.tasks import TaskSet


async def test_task_is_stopped_although_a_library_swallows_its_first_cancellation():
    started, stopped = asyncio.Event(), asyncio.Event()

    async def run(_):
        started.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    tasks = TaskSet()
    tasks.follow(["a"], run)
    await started.wait()

    await asyncio.wait([asyncio.create_task(tasks.close())], timeout=30)

    assert stopped.is_set()
