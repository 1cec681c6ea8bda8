"""The ways to authenticate. Each is asked before every request, because credentials rotate."""

import asyncio
import contextlib
import os
import time
from datetime import datetime
from pathlib import Path
from typing import Protocol, Self

import msgspec
from msgspec import Struct

from kubevitals.core import limits
from kubevitals.core.reasons import Failure, Reason

# A person may be logging in. Only a daemon gives up, so that a plugin that hangs is tried again.
DAEMON_PLUGIN_SECONDS = 900
PLUGIN_REST_SECONDS = 5  # the least time between two runs


class Credential(Struct, frozen=True):
    authorization: str | None = None
    cert: bytes | None = None
    key: bytes | None = None

    def __repr__(self) -> str:
        return "Credential()"


class Login(Protocol):
    async def credential(self) -> Credential:
        """Raises Failure."""

    def rejected(self) -> None:
        """The apiserver answered 401."""


def _bearer(token: str) -> str:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError("the token is empty, or is not one line of ASCII")
    return f"Bearer {token}"


class StaticLogin:
    def __init__(self, authorization: str | None) -> None:
        self._credential = Credential(authorization)

    @classmethod
    def bearer(cls, token: str) -> Self:
        return cls(_bearer(token))

    async def credential(self) -> Credential:
        return self._credential

    def rejected(self) -> None:
        """There is no other."""


class TokenFile:
    """Keeps the last good token while the file is missing or empty."""

    def __init__(self, path: Path, token: str = "") -> None:
        self._path = path
        self._last = Credential(_bearer(token)) if token else None

    async def credential(self) -> Credential:
        try:
            with self._path.open(encoding="utf-8-sig") as file:
                self._last = Credential(_bearer(file.read(limits.MIB)))
        except (OSError, ValueError) as error:
            if self._last is None:
                cause = error.strerror if isinstance(error, OSError) else "it holds no token"
                raise Failure(
                    Reason.LOGIN_FAILED, f"cannot read the token in {self._path}: {cause}"
                ) from None
        return self._last

    def rejected(self) -> None:
        """The file is read for every request anyway."""


class _Issued(Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(Struct):
    status: _Issued


class ExecPlugin:
    """A kubeconfig's `exec` command, run again when its credential expires or is rejected."""

    def __init__(
        self, command: list[str], env: dict[str, str], api_version: str, spec: dict[str, object], hint: str
    ) -> None:
        info = msgspec.json.encode({"apiVersion": api_version, "kind": "ExecCredential", "spec": spec})
        self.deadline: float | None = DAEMON_PLUGIN_SECONDS
        self._command, self._hint = command, hint
        self._env = {**os.environ, **env, "KUBERNETES_EXEC_INFO": info.decode()}
        self.interactive = bool(spec["interactive"])
        self._run: asyncio.Task[Credential | Failure] | None = None
        self._finished_at = 0.0
        self._expires = float("inf")  # wall clock

    async def credential(self) -> Credential:
        if self._run is None or (self._run.done() and self._is_due(self._run.result())):
            self._run = asyncio.create_task(self._attempt(), name="login plugin")
        # Every request shares one run, which outlives any one request's deadline.
        result = await asyncio.shield(self._run)
        if isinstance(result, Failure):
            raise Failure(result.reason, str(result))
        return result

    def rejected(self) -> None:
        self._expires = 0

    def _is_due(self, last: Credential | Failure) -> bool:
        rested = time.monotonic() - self._finished_at >= PLUGIN_REST_SECONDS
        return rested and (isinstance(last, Failure) or time.time() >= self._expires - PLUGIN_REST_SECONDS)

    async def _attempt(self) -> Credential | Failure:
        try:
            issued = msgspec.json.decode(await self._output(), type=_ExecCredential).status
            expiry = issued.expiration_timestamp
            self._expires = expiry.timestamp() if expiry else float("inf")
            if issued.client_certificate_data:
                header = _bearer(issued.token) if issued.token else None
                return Credential(
                    header, issued.client_certificate_data.encode(), issued.client_key_data.encode()
                )
            return Credential(_bearer(issued.token))
        except TimeoutError:
            cause = f"it did not finish in {self.deadline} s"
        except OSError as error:
            cause = f"{error.strerror or error}. {self._hint}"
        except (msgspec.DecodeError, ValueError):
            cause = "it printed no ExecCredential with a token or a certificate"
        finally:
            self._finished_at = time.monotonic()
        return Failure(Reason.LOGIN_FAILED, f"the login plugin {self._command[0]} failed: {cause}")

    async def _output(self) -> bytes:
        pipe = asyncio.subprocess.PIPE
        # Its standard error is not captured, as with kubectl: plugins print prompts and advice there.
        stdin = None if self.interactive else asyncio.subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            *self._command, env=self._env, stdin=stdin, stdout=pipe
        )
        try:
            async with asyncio.timeout(self.deadline):
                output, _ = await process.communicate()
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            raise OSError(f"it exited with status {process.returncode}")
        return output
