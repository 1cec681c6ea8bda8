"""List-and-watch: a copy of some objects that knows how far it can be trusted."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

import msgspec
from msgspec import Struct, field

from kubevitals.core.check import ObjectEvent
from kubevitals.core.facts import WatchStatus
from kubevitals.core.objects import Query
from kubevitals.core.reasons import Failure, Problem, Reason
from kubevitals.core.wire import Meta
from kubevitals.kube.client import Client, decode
from kubevitals.kube.connection import Rejection, Status
from kubevitals.kube.lines import LineSplitter
from kubevitals.net.http import Response

log = logging.getLogger(__name__)
PAGE_SIZE = 250
FORGIVEN_SECONDS = 5  # a reconnection this quick leaves the copy fresh
STEADY_SECONDS = 3  # a stream that ends sooner counts toward the backoff
DENIED_SECONDS = 300
_GONE = 410


class Pace(Struct, frozen=True):
    silence: float = 70  # bookmarks come about once a minute
    deadline: float = 30
    # Prove silence with a new list, where it must mean "nothing changed" and not "nothing arrived".
    relist: bool = False
    idle: float = 0  # while there are no objects, list this often and keep no stream open
    streams: bool = True  # if not, do that even when there are objects


class _ListMeta(Struct, rename="camel"):
    resource_version: str = ""
    more: str = field(name="continue", default="")


class _Page(Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


class _Event(Struct):
    type: str
    object: msgspec.Raw


class _Bookmark(Struct):
    metadata: Meta


def version_number(version: str) -> int:
    return int(version[:20]) if version.isdecimal() else 0


def backoff(failures: int) -> float:
    return min(0.1 * (1 << min(failures, 10)), 5) * random.uniform(0.5, 1)


class Watch:
    def __init__(
        self,
        client: Client,
        query: Query,
        pace: Pace,
        on_object: Callable[[ObjectEvent], None] = lambda _: None,
    ) -> None:
        self.query = query
        self.items: dict[str, Any] = {}
        self.confirmed_at: float | None = None
        self._client, self._pace, self._on_object = client, pace, on_object
        self._fresh_since = 0.0
        self._version = ""
        self._problem: Problem | None = None
        self._failing_since = 0.0
        self._denial: Problem | None = None
        self._denied_since: float | None = None
        self._restores = client.restores if client else 0
        self._newest = 0  # the highest resource version so far

    @property
    def problem(self) -> Problem | None:
        """Why `items` cannot be trusted now, or None."""
        if self.confirmed_at is None:
            return self._problem or Problem(Reason.PENDING, f"{self.query.resource.name} are not listed yet")
        return self._problem if time.monotonic() - self._failing_since > FORGIVEN_SECONDS else None

    @property
    def is_awaited(self) -> bool:
        """It has neither answered nor failed yet."""
        return self.confirmed_at is None and self._problem is None

    def status(self) -> WatchStatus:
        problem = self.problem
        return WatchStatus(
            items=self.items,
            problem=problem,
            confirmed_at=self.confirmed_at,
            fresh_since=self._fresh_since,
            denial=self._denial if problem else None,
        )

    async def run(self) -> None:
        failures = 0
        while True:
            began, pause = time.monotonic(), 0.0
            resuming = self._can_resume()
            try:
                if not resuming:
                    await self.list()
                if self._pace.idle and not (self.items and self._pace.streams):
                    self._version = ""
                    await asyncio.sleep(self._pace.idle * random.uniform(0.8, 1.2))
                else:
                    await self._follow()
            except Exception as error:
                pause = self._note_failure(error)
            worked = (self.confirmed_at or 0) >= began and time.monotonic() - began > STEADY_SECONDS
            # An apiserver that is back, and has only forgotten the version, needs no longer wait.
            failures = 0 if worked or (resuming and not self._version) else failures + 1
            await self._wait(max(pause, backoff(failures)))

    async def _wait(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        if self._problem:
            await self._client.wait_for_apiserver()

    def _can_resume(self) -> bool:
        """An outage can hide an etcd restore, after which an old version is accepted and stays silent."""
        outage = self.problem
        if self._restores != self._client.restores or (outage and outage.reason is not Reason.THROTTLED):
            return False
        return bool(self._version) and not self._pace.relist

    def _note_failure(self, error: Exception) -> float:
        """Returns the least time to wait."""
        if not isinstance(error, Failure):
            log.exception("a watch failed", exc_info=error, extra={"resource": self.query.resource.name})
            error = Failure(Reason.PROBE_ERROR, type(error).__name__)
        if error.reason in (Reason.BAD_REPLY, Reason.REPLY_TOO_LARGE, Reason.PROBE_ERROR):
            self._version = ""  # resuming would meet the same event again
        if isinstance(error, Rejection) and error.code == 404:
            error = Failure(Reason.NOT_SERVED, str(error))
        lost_place = isinstance(error, Rejection) and (
            error.code == _GONE or "too large resource" in str(error).lower()
        )
        if lost_place:
            self._version = ""
        if self._problem is None:
            self._start_failing(error, is_routine=lost_place)
        self._problem = error.problem
        return self._least_wait(error)

    def _start_failing(self, failure: Failure, *, is_routine: bool) -> None:
        self._failing_since = time.monotonic()
        is_routine = is_routine or self.query.rare or failure.reason is Reason.CONNECTION_LOST
        fields = {
            "resource": self.query.resource.name,
            "namespace": self.query.namespace or None,
            "reason": failure.reason,
        }
        log.log(logging.DEBUG if is_routine else logging.INFO, "cannot watch: %s", failure, extra=fields)

    def _least_wait(self, failure: Failure) -> float:
        if failure.reason not in (Reason.FORBIDDEN, Reason.NOT_SERVED):
            self._denied_since = None  # an apiserver that starts after an outage answers 403 for a moment
            return failure.retry_after if isinstance(failure, Rejection) else 0
        self._denial = failure.problem
        self._denied_since = self._denied_since or time.monotonic()
        # Each refusal is a line in the audit log, and some watches are refused for good.
        denied_for = time.monotonic() - self._denied_since
        return min(max(denied_for, 2), DENIED_SECONDS) * random.uniform(0.7, 1)

    def _confirm(self) -> None:
        now = time.monotonic()
        if self.problem:
            self._fresh_since = now
        self.confirmed_at, self._problem = now, None
        self._denial = self._denied_since = None

    def _path(self, **parameters: str | int) -> str:
        query = self.query
        scope = f"/namespaces/{query.namespace}" if query.namespace else ""
        parameters |= {"labelSelector": query.labels, "fieldSelector": query.fields}
        given = {name: value for name, value in parameters.items() if value}
        return f"{query.resource.api}{scope}/{query.resource.name}?{urlencode(given)}"

    def _key(self, meta: Meta) -> str:
        return f"{meta.namespace}/{meta.name}" if meta.namespace and not self.query.namespace else meta.name

    async def list(self) -> None:
        """Replace the whole copy. Raises Failure."""
        found: dict[str, Any] = {}
        more, restores = "", self._client.restores
        while True:
            path = self._path(limit=PAGE_SIZE, **{"continue": more})
            meta = self._take_page(await self._client.request(path, self._pace.deadline), found)
            if not (more := meta.more):
                break
        for name in self.items.keys() - found.keys():
            self._set(name, None, listed=True)
        for name, item in found.items():
            self._set(name, item, listed=True)
        went_back = (
            version_number(meta.resource_version) < self._newest and self._restores == self._client.restores
        )
        self._version, self._newest = meta.resource_version, version_number(meta.resource_version)
        self._restores = restores + went_back
        self._confirm()
        if went_back:
            await self._client.note_restore()

    def _take_page(self, response: Response, found: dict[str, Any]) -> _ListMeta:
        page = decode(response.body, _Page)
        for raw in page.items or ():
            wire = decode(raw, self.query.resource.wire)
            key, item = self._key(wire.metadata), self.query.resource.keep(wire)
            if item is not None:
                # Sharing what has not changed keeps a relist from doubling the memory in use.
                found[key] = old if (old := self.items.get(key)) == item else item
        return page.metadata

    async def _follow(self) -> None:
        path = self._path(
            watch="true",
            resourceVersion=self._version,
            allowWatchBookmarks="true",
            timeoutSeconds=random.randint(300, 600),
        )
        splitter, heard = LineSplitter(), False
        async with self._client.stream(path, self._pace.deadline) as body:
            if not self._pace.relist:
                self._confirm()
            while True:
                try:
                    async with asyncio.timeout(self._pace.silence):
                        chunk = await body.readany()
                except TimeoutError:
                    # Not even a bookmark: the apiserver may be waiting for a version from before a restore.
                    self._version = self._version if heard else ""
                    return
                heard = True
                if not chunk:
                    return
                for line in splitter.feed(chunk):
                    self.apply(line)

    def apply(self, line: bytes) -> None:
        """Take one event of the stream. Raises Failure."""
        event = decode(line, _Event)
        if event.type == "ERROR":
            raise Rejection(Response(decode(event.object, Status).code, {}, bytes(event.object)))
        wire = decode(event.object, _Bookmark if event.type == "BOOKMARK" else self.query.resource.wire)
        if event.type != "BOOKMARK":
            item = None if event.type == "DELETED" else self.query.resource.keep(wire)
            self._set(self._key(wire.metadata), item, listed=False)
        self._version = wire.metadata.resource_version
        self._newest = max(self._newest, version_number(self._version))
        self._confirm()

    def _set(self, name: str, item: object, *, listed: bool) -> None:
        old = self.items.get(name)
        if item == old:
            return
        if item is None:
            del self.items[name]
        else:
            self.items[name] = item
        self._on_object(ObjectEvent(self.query, name, old, item, listed))
