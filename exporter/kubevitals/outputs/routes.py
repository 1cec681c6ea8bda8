"""The HTTP routes. They read the latest snapshot, and never cause or await a probe."""

import asyncio
import time
from collections.abc import Callable, Sequence
from importlib.resources import files

import msgspec
from aiohttp import web

from kubevitals.model.metrics import Sample
from kubevitals.model.verdicts import Snapshot
from kubevitals.outputs import componentstatuses, health
from kubevitals.outputs.blocks import gzipped
from kubevitals.outputs.exposition import OPENMETRICS_TYPE, TEXT_TYPE, Exposition
from kubevitals.outputs.status import status_document

STUCK_SECONDS = 15  # without a new snapshot
SEND_SECONDS = 30  # for a client to take a reply
_SLICE = 64 * 1024
_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_ONLY_OURS = "default-src 'self'; img-src data:; object-src 'none'; base-uri 'none'"
OWN_PROBES = ("/-/healthy", "/-/ready")


class Routes:
    def __init__(
        self, latest: Callable[[], Snapshot | None], own_samples: Callable[[], tuple[Sample, ...]]
    ) -> None:
        self._latest, self._own_samples = latest, own_samples
        self._exposition = Exposition()
        self._started = time.monotonic()
        self._status_of: Snapshot | None = None
        self._status_json = b""

    def table(self) -> list[web.RouteDef]:
        return [
            *(web.get(path, self._page) for path in _PAGE),
            web.get("/metrics", self._metrics),
            web.get("/api/status", self._status),
            web.get("/health", self._health),
            web.get("/health/{name}", self._component_health),
            web.get("/api/v1/componentstatuses", self._componentstatuses),
            web.get("/api/v1/componentstatuses/{name}", self._componentstatuses),
            *(web.get(path, self._discovery) for path in componentstatuses.DISCOVERY),
            web.get("/-/healthy", self._alive),
            web.get("/-/ready", self._ready),
        ]

    def _check_alive(self) -> None:
        snapshot = self._latest()
        if (idle := time.monotonic() - (snapshot.made_at if snapshot else self._started)) > STUCK_SECONDS:
            raise web.HTTPServiceUnavailable(text=f"the main loop has published nothing for {idle:.0f} s\n")

    def _snapshot(self) -> Snapshot:
        """Old verdicts are worse than none."""
        self._check_alive()
        if (snapshot := self._latest()) is None:
            raise web.HTTPServiceUnavailable(text="taking the first look\n")
        return snapshot

    async def _alive(self, _: web.Request) -> web.Response:
        self._check_alive()
        return web.Response(text="ok")

    async def _ready(self, _: web.Request) -> web.Response:
        self._snapshot()
        return web.Response(text="ok")

    async def _page(self, request: web.Request) -> web.Response:
        name, kind = _PAGE[request.path]
        text = (files("kubevitals.outputs") / "page" / name).read_text(encoding="utf-8")
        return web.Response(text=text, content_type=kind, headers={"Content-Security-Policy": _ONLY_OURS})

    async def _metrics(self, request: web.Request) -> web.StreamResponse:
        as_openmetrics = _accepts(request, "Accept", "application/openmetrics-text")
        blocks = self._exposition.blocks(self._snapshot(), self._own_samples(), as_openmetrics=as_openmetrics)
        headers = {
            "Content-Type": OPENMETRICS_TYPE if as_openmetrics else TEXT_TYPE,
            "Vary": "Accept, Accept-Encoding",
        }
        if _accepts(request, "Accept-Encoding", "gzip"):
            return await _send(request, [gzipped(blocks)], {**headers, "Content-Encoding": "gzip"})
        return await _send(request, [block.text for block in blocks], headers)

    async def _status(self, request: web.Request) -> web.StreamResponse:
        snapshot = self._snapshot()
        if self._status_of is not snapshot:
            self._status_of, self._status_json = snapshot, msgspec.json.encode(status_document(snapshot))
        return await _send(request, [self._status_json], {"Content-Type": "application/json"})

    async def _health(self, request: web.Request) -> web.Response:
        excluded = {
            name.strip() for value in request.query.getall("exclude", ()) for name in value.split(",")
        }
        status, text = health.cluster_health(self._snapshot(), excluded, verbose="verbose" in request.query)
        return web.Response(status=status, text=text)

    async def _component_health(self, request: web.Request) -> web.Response:
        snapshot = self._snapshot()
        if (verdict := snapshot.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound(
                text=f"no such component; there are: {', '.join(each.name for each in snapshot.components)}\n"
            )
        status, text = health.component_health(verdict, verbose="verbose" in request.query)
        return web.Response(status=status, text=text)

    async def _discovery(self, request: web.Request) -> web.StreamResponse:
        return await _send_json(request, componentstatuses.DISCOVERY[request.path])

    async def _componentstatuses(self, request: web.Request) -> web.StreamResponse:
        wanted = request.match_info.get("name")
        verdicts = componentstatuses.by_old_name(self._snapshot())
        items = [
            componentstatuses.item(name, each) for name, each in verdicts.items() if wanted in (None, name)
        ]
        if wanted and not items:
            return await _send_json(request, componentstatuses.not_found(wanted), 404)
        if "as=Table" in request.headers.get("Accept", ""):
            return await _send_json(request, componentstatuses.as_table(items))
        return await _send_json(request, items[0] if wanted else componentstatuses.as_list(items))


def _accepts(request: web.Request, header: str, wanted: str) -> bool:
    for offer in request.headers.get(header, "").lower().replace(" ", "").split(","):
        name, *parameters = offer.split(";")
        if name == wanted and not any(each.rstrip("0.") == "q=" for each in parameters):
            return True
    return False


async def _send_json(request: web.Request, document: object, status: int = 200) -> web.StreamResponse:
    return await _send(request, [msgspec.json.encode(document)], {"Content-Type": "application/json"}, status)


async def _send(
    request: web.Request, parts: Sequence[bytes], headers: dict[str, str], status: int = 200
) -> web.StreamResponse:
    """In slices and against a deadline, so a client that never reads holds little, and not for long."""
    response = web.StreamResponse(status=status, headers=headers)
    response.content_length = sum(map(len, parts))
    try:
        async with asyncio.timeout(SEND_SECONDS):
            await response.prepare(request)
            for part in parts if request.method != "HEAD" else ():
                for start in range(0, len(part), _SLICE):
                    await response.write(memoryview(part)[start : start + _SLICE])
            await response.write_eof()
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()
    return response
