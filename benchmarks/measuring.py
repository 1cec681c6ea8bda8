"""What the benchmarks share."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from lab.process import Process


@dataclass
class Row:
    measure: str
    target: str
    result: str
    holds: bool


def cpu_seconds(process: Process) -> float:
    """From the scheduler's own count, which is finer than the ticks in /proc/PID/stat."""
    threads = psutil.Process(process.pid).threads()
    return (
        sum(
            int(Path(f"/proc/{process.pid}/task/{each.id}/schedstat").read_text().split()[0])
            for each in threads
        )
        / 1e9
    )


def memory_mib(process: Process, field: str = "VmHWM") -> float:
    """The peak resident size, or with VmRSS the present one."""
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


@contextlib.contextmanager
def every(seconds: float, work: Callable[[], object]) -> Iterator[None]:
    """Repeats the work in the background at a steady pace. A server that is down costs it a turn."""
    stop = threading.Event()

    def repeat() -> None:
        due = time.monotonic()
        while not stop.wait(max(due - time.monotonic(), 0)):
            with contextlib.suppress(httpx.HTTPError):
                work()
            due = max(due + seconds, time.monotonic() - 1)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
