"""A stand-in apiserver, for what a real one cannot be made to do: misbehave on cue, or hold 50,000 nodes."""

import asyncio
import json
import sys
from collections import deque
from collections.abc import Awaitable, Callable

from aiohttp import web

from lab.api import Json
from lab.objects import bulky_node

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class FakeApiserver:
    """Every list but the nodes' is empty. Each watch of nodes takes the next handler from `watches`.

    A handler in `instead` answers all requests whose path ends with its key.
    """

    def __init__(self, count: int = 0, node: Callable[[int], Json] | None = None) -> None:
        self.count = count
        self.node = node or (lambda number: bulky_node(f"node-{number}", "127.0.0.1"))
        self.watches: deque[Handler] = deque()
        self.instead: dict[str, Handler] = {}
        self.node_requests: list[web.Request] = []
        self.app = web.Application()
        self.app.router.add_get("/{path:.*}", self._answer)

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        for ending, handler in self.instead.items():
            if request.path.endswith(ending):
                return await handler(request)
        is_nodes = request.path == "/api/v1/nodes"
        if is_nodes:
            self.node_requests.append(request)
        if "watch" in request.query:
            return await (self.watches.popleft() if is_nodes and self.watches else streaming())(request)
        if "limit" not in request.query:
            return web.Response(text="ok")
        return _page(request, self.count if is_nodes else 0, self.node)


def _page(request: web.Request, count: int, item: Callable[[int], Json]) -> web.Response:
    start = int(request.query.get("continue", 0))
    end = min(start + int(request.query["limit"]), count)
    metadata = {"resourceVersion": "1", "continue": str(end) if end < count else ""}
    return web.json_response({"metadata": metadata, "items": [item(n) for n in range(start, end)]})


def pending_pods(count: int) -> Handler:
    """Pods of about 4 kB that no scheduler has taken for a long time."""

    def pod(number: int) -> Json:
        metadata = {
            "name": f"pod-{number}",
            "namespace": "default",
            "creationTimestamp": "2020-01-01T00:00:00Z",
        }
        variables = [{"name": f"KEY_{n}", "value": "x" * 50} for n in range(50)]
        return {"metadata": metadata, "spec": {"containers": [{"name": "main", "env": variables}]}}

    async def handle(request: web.Request) -> web.StreamResponse:
        return await streaming()(request) if "watch" in request.query else _page(request, count, pod)

    return handle


def answering(status: int, **headers: str) -> Handler:
    async def handle(_: web.Request) -> web.StreamResponse:
        return web.Response(status=status, headers=headers)

    return handle


def streaming(*events: Json | bytes, then_hang: bool = True) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse()
        await response.prepare(request)
        for event in events:
            await response.write(event if isinstance(event, bytes) else json.dumps(event).encode() + b"\n")
        if then_hang:
            await asyncio.Event().wait()
        return response

    return handle


if __name__ == "__main__":
    port, nodes, pods = map(int, sys.argv[1:])
    apiserver = FakeApiserver(nodes)
    apiserver.instead["/api/v1/pods"] = pending_pods(pods)
    web.run_app(apiserver.app, host="127.0.0.1", port=port, handler_cancellation=True)
