"""Reads the ages that the SSH tunneler of apiservers before 1.22 gives when its check fails."""

import re
from urllib.parse import quote

from kubevitals.kube.connection import Rejection
from kubevitals.model.observations import Observation, SshSyncReply
from kubevitals.model.states import SSH_CHECK
from kubevitals.model.targets import SshSyncTarget
from kubevitals.probes.base import Surroundings, ThroughApiserver

PATH = f"/healthz/{quote(SSH_CHECK)}"
# Some versions write "to long", and the case of the first word varies.
_AGE = re.compile(r"(tunnel|sshkey) sync is taking too? long: ([0-9]{1,12})", re.IGNORECASE)


def parse_ages(text: str) -> SshSyncReply:
    ages = {name.lower(): int(seconds) for name, seconds in _AGE.findall(text)}
    return SshSyncReply(ages.get("tunnel"), ages.get("sshkey"))


class SshSyncProbe(ThroughApiserver):
    def __init__(self, target: SshSyncTarget, surroundings: Surroundings) -> None:
        super().__init__(target.server, surroundings)

    async def __call__(self, timeout: float, *, after_failure: bool) -> Observation:
        response = await self._connection.fetch(PATH, timeout)
        if response.status not in (200, 500):
            raise Rejection(response)
        return Observation(reply=parse_ages(response.text))
