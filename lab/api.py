"""A small client for the lab's own use of the apiserver."""

import contextlib
import json
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx

from lab.pki import Identity

Json = dict[str, Any]


class Api:
    def __init__(self, url: Callable[[], str], ca: Path, user: Identity) -> None:
        context = ssl.create_default_context(cafile=ca)
        context.load_cert_chain(user.cert, user.key)
        self._url = url
        self._client = httpx.Client(verify=context, timeout=10)

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """A path goes to a living apiserver; a full URL goes where it says."""
        return self._client.request(method, path if "://" in path else self._url() + path, **options)

    def get(self, path: str) -> Json:
        return dict(self.request("GET", path).raise_for_status().json())

    def create(self, path: str, body: Json) -> Json:
        reply = self.request("POST", path, json=body)
        if reply.is_error:
            raise httpx.HTTPStatusError(reply.text, request=reply.request, response=reply)
        return dict(reply.json())

    def patch(self, path: str, body: Json, kind: str = "merge") -> Json:
        headers = {"Content-Type": f"application/{kind}-patch+json"}
        reply = self.request("PATCH", path, content=json.dumps(body), headers=headers)
        return dict(reply.raise_for_status().json())

    def delete(self, path: str) -> None:
        """Delete at once; an object that is already gone is fine."""
        reply = self.request("DELETE", path, params={"gracePeriodSeconds": 0})
        if reply.status_code != 404:
            reply.raise_for_status()

    def ensure(self, path: str, body: Json) -> None:
        """Create unless it exists."""
        with contextlib.suppress(httpx.HTTPStatusError):
            self.create(path, body)
            return
        self.get(f"{path}/{body['metadata']['name']}")
