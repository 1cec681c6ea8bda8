"""Each action, taken or withheld, becomes a log line, a count and an Event on the Node."""

import logging
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterator

from kubevitals.core.metrics import Sample
from kubevitals.core.reasons import Failure
from kubevitals.core.text import timestamp
from kubevitals.kube.client import Client
from kubevitals.kube.connection import Rejection
from kubevitals.watchdog.metrics import REPAIRS
from kubevitals.watchdog.records import Action, Outcome, Withheld

log = logging.getLogger(__name__)
EVENTS = "/api/v1/namespaces/default/events"  # where Events of objects with no namespace go
SEND_SECONDS = 3
RESEND_SECONDS = 30
KEPT_EVENTS = 20  # while the apiserver is down


class Reporter:
    def __init__(self, client: Client | None, node: str) -> None:
        self._client, self._node = client, node
        self._counts: Counter[tuple[Action, Outcome]] = Counter()
        self._withheld_at: dict[tuple[Action, str], float] = {}
        self._unsent: deque[dict[str, object]] = deque(maxlen=KEPT_EVENTS)
        self._resend_at = 0.0
        self.writes_events = False

    def outcome(self, action: Action, outcome: Outcome, text: str) -> None:
        self._counts[action, outcome] += 1
        self.announce(action, outcome, text)

    def withheld(self, withheld: Withheld, repeat_after: float) -> None:
        key = withheld.action, withheld.guard.name
        if key not in self._withheld_at or time.monotonic() - self._withheld_at[key] >= repeat_after:
            self._withheld_at[key] = time.monotonic()
            self.outcome(withheld.action, Outcome.WITHHELD, f"{withheld.finding}, but {withheld.guard.text}")

    def announce(self, action: Action, stage: str, text: str) -> None:
        log.log(
            logging.ERROR if stage == Outcome.FAILED else logging.WARNING, "%s %s: %s", action, stage, text
        )
        if self._client and self.writes_events:
            now = timestamp(self._client.clock.now())
            self._resend_at = 0
            self._unsent.append(
                {
                    # A fixed name makes sending it again harmless.
                    "metadata": {"name": f"{self._node[:200].rstrip('.-')}.{uuid.uuid4().hex[:16]}"},
                    # The kubelet gives the name as the UID too, and `kubectl describe node` looks for that.
                    "involvedObject": {
                        "apiVersion": "v1",
                        "kind": "Node",
                        "name": self._node,
                        "uid": self._node,
                    },
                    "reason": f"{action}_{stage}".title().replace("_", ""),
                    "message": text,
                    "type": "Normal" if stage == Outcome.DONE else "Warning",
                    "source": {"component": "kubevitals", "host": self._node},
                    "firstTimestamp": now,
                    "lastTimestamp": now,
                    "count": 1,
                }
            )

    async def send_events(self) -> None:
        while self._client and self._unsent and time.monotonic() >= self._resend_at:
            try:
                await self._client.request(EVENTS, SEND_SECONDS, method="POST", body=self._unsent[0])
            except Failure as failure:
                if not (isinstance(failure, Rejection) and 400 <= failure.code < 429):
                    self._resend_at = time.monotonic() + RESEND_SECONDS
                    return
                log.warning("cannot record an Event: %s", failure)
            self._unsent.popleft()

    def samples(self) -> Iterator[Sample]:
        for action in Action:
            for outcome in Outcome:
                yield REPAIRS(self._counts[action, outcome], self._node, action, outcome)
