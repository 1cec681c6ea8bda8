"""Asks an etcd member directly, over gRPC, with calls that change nothing."""

import asyncio
import re
import time
from typing import Any

import grpc
from aetcd import rpc
from msgspec.structs import replace

from kubevitals.model import addresses, limits
from kubevitals.model.observations import EtcdReply, Member, Observation
from kubevitals.model.reasons import Failure, Problem, Reason
from kubevitals.model.targets import EtcdTarget
from kubevitals.net.preflight import tls_preflight
from kubevitals.net.tls import expiry_of, tls_source
from kubevitals.probes.base import Surroundings

_ALARM = re.compile(r"alarm:\s*([A-Z]+)")
_DENIED = (
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.PERMISSION_DENIED,
)
# etcd gives these under several codes, by version.
_DENIED_TEXT = re.compile(r"permission denied|user name|user not found|authentication|invalid auth")
_OPTIONS = (
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel would inherit the old connection
    ("grpc.enable_http_proxy", 0),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.max_receive_message_length", limits.REPLY_BYTES),
)


class EtcdProbe:
    def __init__(self, target: EtcdTarget, _: Surroundings) -> None:
        self._target = target
        self._address = addresses.label(target.url)
        self._channel: grpc.aio.Channel | None = None
        self._expiry: float | None = None
        # With --listen-client-http-urls, etcd closes connections that do not offer HTTP/2.
        self._tls = tls_source(replace(target.tls, http2=True)) if target.tls else None

    async def __call__(self, timeout: float, *, after_failure: bool) -> Observation:
        began = time.monotonic()
        channel = self._channel or await self._open(timeout)
        left = max(timeout - (time.monotonic() - began), timeout / 3)
        status, read, listed = await asyncio.gather(
            _call(rpc.MaintenanceStub(channel).Status, rpc.StatusRequest(), left),
            # Status answers without quorum; a linearizable read does not.
            _call(rpc.KVStub(channel).Range, rpc.RangeRequest(key=b"/kubevitals", count_only=True), left),
            _call(rpc.ClusterStub(channel).MemberList, rpc.MemberListRequest(), left),
        )
        if isinstance(status, grpc.aio.AioRpcError):
            raise self._failure(status, timeout)
        quorum: bool | None = not isinstance(read, grpc.aio.AioRpcError)
        denied = not quorum and _is_denied(read)
        if status.isLearner or denied:
            quorum = None
        members = () if isinstance(listed, grpc.aio.AioRpcError) else listed.members
        reply = EtcdReply(
            member_id=status.header.member_id,
            cluster_id=status.header.cluster_id,
            leader_id=status.leader,
            term=status.raftTerm,
            index=status.raftIndex,
            applied=status.raftAppliedIndex,
            size=status.dbSize,
            learner=status.isLearner,
            quorum=quorum,
            # The Alarm call would go through raft, and so fail just when it is wanted.
            alarms=tuple(sorted(set(_ALARM.findall(" ".join(status.errors))))),
            members=tuple(Member(m.ID, m.name, tuple(m.clientURLs), m.isLearner) for m in members if m.ID),
        )
        lost = Problem(Reason.NO_QUORUM, f"{self._address} answers, but cannot serve a linearizable read")
        problem = self._failure(read, timeout).problem if denied else lost if quorum is False else None
        return Observation(problem=problem, reply=reply, certificate_expiry=self._expiry)

    async def _open(self, timeout: float) -> grpc.aio.Channel:
        url, tls = self._target.url, self._tls
        is_socket = addresses.is_socket(url)
        name = (tls and tls.tls.server_name) or ("localhost" if is_socket else addresses.split(url)[0])
        self._expiry = expiry_of(await tls_preflight(url, tls.context() if tls else None, name, timeout))
        address = f"unix:{addresses.socket_path(url)}" if is_socket else f"dns:///{self._address}"
        if tls is None:
            self._channel = grpc.aio.insecure_channel(address, _OPTIONS)
        else:
            ca, cert, key = tls.pems
            named = [("grpc.ssl_target_name_override", name)] if tls.tls.server_name or is_socket else []
            credentials = grpc.ssl_channel_credentials(ca, key, cert)
            self._channel = grpc.aio.secure_channel(address, credentials, [*_OPTIONS, *named])
        return self._channel

    def _failure(self, error: grpc.aio.AioRpcError, timeout: float) -> Failure:
        code = error.code()
        if code is grpc.StatusCode.DEADLINE_EXCEEDED:
            return Failure(Reason.TIMEOUT, f"{self._address} gave no answer in {timeout:g} s")
        if code is grpc.StatusCode.UNAVAILABLE:
            return Failure(Reason.CONNECTION_LOST, f"{self._address} hung up")
        if _is_denied(error):
            needed = "it needs an etcd user with the certificate's name, and the role root"
            return Failure(
                Reason.FORBIDDEN, f"{self._address} denies kubevitals ({error.details()}); {needed}"
            )
        return Failure(Reason.BAD_REPLY, f"{self._address} does not give its Status: {error.details()}")

    async def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            await channel.close(None)


def _is_denied(error: grpc.aio.AioRpcError) -> bool:
    return error.code() in _DENIED or bool(_DENIED_TEXT.search(str(error.details())))


async def _call(method: Any, request: object, timeout: float) -> Any:
    """The reply, or the error in its place."""
    try:
        return await method(request, timeout=timeout)
    except grpc.aio.AioRpcError as error:
        return error
