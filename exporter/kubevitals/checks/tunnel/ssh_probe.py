"""Reads the ages that the SSH tunneler of apiservers before 1.22 gives when its check fails."""

import re
from urllib.parse import quote

from kubevitals.checks.tunnel.model import SshSyncReply
from kubevitals.core.observations import Observation
from kubevitals.core.states import SSH_CHECK
from kubevitals.kube.connection import Rejection
from kubevitals.kube.probing import ThroughApiserver

PATH = f"/healthz/{quote(SSH_CHECK)}"
# Some versions write "to long", and the case of the first word varies.
_AGE = re.compile(r"(tunnel|sshkey) sync is taking too? long: ([0-9]{1,12})", re.IGNORECASE)


def parse_ages(text: str) -> SshSyncReply:
    ages = {name.lower(): int(seconds) for name, seconds in _AGE.findall(text)}
    return SshSyncReply(ages.get("tunnel"), ages.get("sshkey"))


class SshSyncProbe(ThroughApiserver):
    async def __call__(self, timeout: float, *, after_failure: bool) -> Observation:
        response = await self._connection.fetch(PATH, timeout)
        if response.status not in (200, 500):
            raise Rejection(response)
        return Observation(reply=parse_ages(response.text))
