"""List-and-watch: a copy of some objects that knows how far it can be trusted."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from typing import Generic, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Struct, field

from kubevitals.kube.client import Client, decode
from kubevitals.kube.connection import Rejection, Status
from kubevitals.kube.lines import LineSplitter
from kubevitals.kube.resources import Resource
from kubevitals.kube.wire import Meta
from kubevitals.model.objects import Query
from kubevitals.model.reasons import Failure, Problem, Reason
from kubevitals.net.http import Response

log = logging.getLogger(__name__)
T = TypeVar("T")
PAGE_SIZE = 250
FORGIVEN_SECONDS = 5  # a reconnection this quick leaves the copy fresh
STEADY_SECONDS = 3  # a stream that ends sooner counts toward the backoff
FORBIDDEN_SECONDS = 300
_GONE = 410


class Pace(Struct, frozen=True):
    silence: float = 70  # bookmarks come about once a minute
    deadline: float = 30
    # Prove silence with a new list, where it must mean "nothing changed" and not "nothing arrived".
    relist: bool = False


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


def _number(version: str) -> int:
    return int(version[:20]) if version.isdecimal() else 0


def backoff(failures: int) -> float:
    return min(0.1 * (1 << min(failures, 10)), 5) * random.uniform(0.5, 1)


class Watch(Generic[T]):
    def __init__(self, client: Client, query: Query, resource: Resource[T], pace: Pace) -> None:
        self.query = query
        self.items: dict[str, T] = {}
        self.revision = 0  # grows when `items` changes
        self.confirmed_at: float | None = None
        self.fresh_since = 0.0
        self.was_forbidden = False  # since its last success; an outage meanwhile grants no rights
        # Called with the old object, the new one, and whether a list, not an event, brought the news.
        self.on_change: Callable[[T | None, T | None, bool], None] = lambda old, new, listed: None
        self._client, self._resource, self._pace = client, resource, pace
        self._version = ""
        self._problem: Problem | None = None
        self._failing_since = 0.0
        self._forbidden_since: float | None = None
        self._restores = client.restores if client else 0
        self._newest = 0  # the highest resource version so far

    @property
    def blindness(self) -> Problem | None:
        """Why `items` cannot be trusted now, or None."""
        if self.confirmed_at is None:
            return self._problem or Problem(Reason.PENDING, f"{self.query.resource} are not listed yet")
        return self._problem if time.monotonic() - self._failing_since > FORGIVEN_SECONDS else None

    @property
    def is_awaited(self) -> bool:
        """It has neither answered nor failed yet."""
        return self.confirmed_at is None and self._problem is None

    async def run(self) -> None:
        failures = 0
        while True:
            began, pause = time.monotonic(), 0.0
            resuming = self._can_resume()
            try:
                if not resuming:
                    await self.list()
                await self._follow()
            except Exception as error:
                pause = self._note_failure(error)
            worked = (self.confirmed_at or 0) >= began and time.monotonic() - began > STEADY_SECONDS
            # An apiserver that is back, and has only forgotten our place, is no reason to wait longer.
            failures = 0 if worked or (resuming and not self._version) else failures + 1
            await asyncio.sleep(max(pause, backoff(failures)))

    def _can_resume(self) -> bool:
        """An outage can hide an etcd restore, after which an old version is accepted and stays silent."""
        outage = self.blindness
        if self._restores != self._client.restores or (outage and outage.reason is not Reason.THROTTLED):
            return False
        return bool(self._version) and not self._pace.relist

    def _note_failure(self, error: Exception) -> float:
        """Returns the least time to wait."""
        if not isinstance(error, Failure):
            log.exception("the watch of %s failed", self.query.resource, exc_info=error)
            error = Failure(Reason.PROBE_ERROR, type(error).__name__)
        if error.reason in (Reason.BAD_REPLY, Reason.REPLY_TOO_LARGE, Reason.PROBE_ERROR):
            self._version = ""  # resuming would meet the same event again
        lost_place = isinstance(error, Rejection) and (
            error.code == _GONE or "too large resource" in str(error).lower()
        )
        if lost_place:
            self._version = ""
        if self._problem is None:
            self._failing_since = time.monotonic()
            is_routine = lost_place or error.reason is Reason.CONNECTION_LOST
            log.log(
                logging.DEBUG if is_routine else logging.INFO,
                "cannot watch %s: %s",
                self.query.resource,
                error,
            )
        self._problem = error.problem
        return self._least_wait(error)

    def _least_wait(self, failure: Failure) -> float:
        if failure.reason is not Reason.FORBIDDEN:
            self._forbidden_since = None  # an apiserver that starts after an outage answers 403 for a moment
            return failure.retry_after if isinstance(failure, Rejection) else 0
        self.was_forbidden = True
        self._forbidden_since = self._forbidden_since or time.monotonic()
        # Each refusal is a line in the audit log, and some watches are refused for good.
        refused_for = time.monotonic() - self._forbidden_since
        return min(max(refused_for, 2), FORBIDDEN_SECONDS) * random.uniform(0.7, 1)

    def _confirm(self) -> None:
        now = time.monotonic()
        if self.blindness:
            self.fresh_since = now
        self.confirmed_at, self._problem = now, None
        self.was_forbidden, self._forbidden_since = False, None

    def _path(self, **parameters: str | int) -> str:
        query = self.query
        scope = f"/namespaces/{query.namespace}" if query.namespace else ""
        parameters |= {"labelSelector": query.labels, "fieldSelector": query.fields}
        given = {name: value for name, value in parameters.items() if value}
        return f"{self._resource.api}{scope}/{query.resource}?{urlencode(given)}"

    async def list(self) -> None:
        """Replace the whole copy. Raises Failure."""
        found: dict[str, T] = {}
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
        went_back = _number(meta.resource_version) < self._newest and self._restores == self._client.restores
        self._version, self._newest = meta.resource_version, _number(meta.resource_version)
        self._restores = restores + went_back
        self._confirm()
        if went_back:
            await self._client.note_restore()

    def _take_page(self, response: Response, found: dict[str, T]) -> _ListMeta:
        page = decode(response.body, _Page)
        for raw in page.items or ():
            wire = decode(raw, self._resource.wire)
            name, item = wire.metadata.name, self._resource.keep(wire)
            # Sharing what has not changed keeps a relist from doubling our memory.
            found[name] = old if (old := self.items.get(name)) is not None and old == item else item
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
        wire = decode(event.object, _Bookmark if event.type == "BOOKMARK" else self._resource.wire)
        if event.type != "BOOKMARK":
            item = None if event.type == "DELETED" else self._resource.keep(wire)
            self._set(wire.metadata.name, item, listed=False)
        self._version = wire.metadata.resource_version
        self._newest = max(self._newest, _number(self._version))
        self._confirm()

    def _set(self, name: str, item: T | None, *, listed: bool) -> None:
        old = self.items.get(name)
        if item == old:
            return
        if item is None:
            del self.items[name]
        else:
            self.items[name] = item
        self.revision += 1
        self.on_change(old, item, listed)
