"""Probes each target on its own schedule, so that one that hangs delays no other."""

import asyncio
import logging
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator

from kubevitals.model import metrics
from kubevitals.model.metrics import Histogram, Sample
from kubevitals.model.observations import Observation, Track
from kubevitals.model.reasons import Failure, Problem, Reason
from kubevitals.model.targets import Target
from kubevitals.probes.base import CONNECTION_LIFETIME, Probe

log = logging.getLogger(__name__)
# A probe makes a few requests, each with its own deadline. This catches one that forgot.
BACKSTOP_TIMEOUTS = 4
# Probes go in this many batches an interval: waking up costs more CPU than a probe does.
TURNS = 4


class Runner:
    def __init__(self, probe_for: Callable[[Target], Probe], interval: float, timeout: float) -> None:
        self.interval, self.timeout = interval, timeout
        self.tracks: dict[Target, Track] = {}
        self._probe_for = probe_for
        self._tasks: dict[Target, asyncio.Task[None]] = {}
        self._leaving: set[asyncio.Task[None]] = set()
        self._durations: dict[str, Histogram] = {}
        self._failures: dict[str, Counter[Reason]] = {}
        self._delays = Histogram(metrics.LATENCY_BOUNDS)

    def follow(self, targets: set[Target]) -> None:
        for target in self._tasks.keys() - targets:
            task = self._tasks.pop(target)
            task.cancel()
            self._leaving.add(task)
            task.add_done_callback(self._leaving.discard)
            self.tracks.pop(target, None)
        components = {target.component for target in targets}
        self._durations = {
            name: self._durations.get(name) or Histogram(metrics.LATENCY_BOUNDS) for name in components
        }
        self._failures = {name: self._failures.get(name, Counter()) for name in components}
        for target in targets - self._tasks.keys():
            self._tasks[target] = asyncio.create_task(self._run(target), name=f"probe {target.component}")

    async def close(self) -> None:
        self.follow(set())
        await asyncio.gather(*self._leaving, return_exceptions=True)

    def samples(self) -> Iterator[Sample]:
        yield metrics.PROBE_DELAY(self._delays)
        for component, histogram in self._durations.items():
            yield metrics.PROBE_DURATION(histogram, component)
            for reason, count in self._failures[component].items():
                yield metrics.PROBE_FAILURES(count, component, reason)

    async def _run(self, target: Target) -> None:
        probe = _Guarded(lambda: self._probe_for(target))
        first_try = time.monotonic()
        # Spread over the first minute, so that all targets do not reconnect in one moment ever after.
        renew_at = first_try + CONNECTION_LIFETIME * (hash(target) % 997 + 1) / 997
        try:
            while True:
                if time.monotonic() + self.interval > renew_at:
                    await probe.close()
                    renew_at = time.monotonic() + CONNECTION_LIFETIME + self.interval / 2
                await self._look(target, probe, first_try)
                await self._wait_for_turn(target)
        finally:
            await probe.close()

    async def _look(self, target: Target, probe: Probe, first_try: float) -> None:
        before, began = self.tracks.get(target), time.monotonic()
        known = before.problem if before else None
        seen = await self._attempt(target, probe, after_failure=known is not None)
        if seen.problem and (known is None or known.reason is not seen.problem.reason):
            seen = await self._attempt(target, probe, after_failure=True)
        self.tracks[target] = Track(
            last=seen,
            at=began,
            first_try=first_try,
            reached=seen.reply is not None or bool(before and before.reached),
            failing_since=((before and before.failing_since) or began) if seen.problem else None,
        )

    async def _attempt(self, target: Target, probe: Probe, *, after_failure: bool) -> Observation:
        began = time.monotonic()
        seen = await probe(self.timeout, after_failure=after_failure)
        self._durations[target.component].observe(time.monotonic() - began)
        if seen.problem:
            self._failures[target.component][seen.problem.reason] += 1
            await probe.close()  # so that a new connection confirms it
        return seen

    async def _wait_for_turn(self, target: Target) -> None:
        """A component's targets go together, so their answers compare; components are spread out."""
        phase = zlib.crc32(target.component.encode()) % TURNS / TURNS * self.interval
        now = time.monotonic()
        wait = self.interval - (now + 0.01 - phase) % self.interval + 0.01  # timers can fire a little early
        await asyncio.sleep(wait)
        self._delays.observe(max(time.monotonic() - now - wait, 0))


class _Guarded:
    """Whatever goes wrong inside a probe becomes an observation, so no good state is left standing."""

    def __init__(self, make: Callable[[], Probe]) -> None:
        self._make = make
        self._probe: Probe | None = None
        self._last_bug = ""

    async def __call__(self, timeout: float, *, after_failure: bool) -> Observation:
        try:
            self._probe = self._probe or self._make()
            async with asyncio.timeout(timeout * BACKSTOP_TIMEOUTS):
                return await self._probe(timeout, after_failure=after_failure)
        except Failure as failure:
            return Observation(problem=failure.problem)
        except Exception as error:
            if (bug := type(error).__name__) != self._last_bug:
                log.exception("a probe failed")
                self._last_bug = bug
            return Observation(problem=Problem(Reason.PROBE_ERROR, f"our probe raised {bug}"))

    async def close(self) -> None:
        try:
            if self._probe:
                await self._probe.close()
        except Exception:
            log.exception("a probe failed to close")
            self._probe = None
