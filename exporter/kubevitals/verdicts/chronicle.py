"""What we remember of earlier verdicts."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence

from kubevitals.model import metrics
from kubevitals.model.metrics import Sample
from kubevitals.model.reasons import Reason
from kubevitals.model.states import State
from kubevitals.model.verdicts import Change, Verdict

log = logging.getLogger(__name__)
KEPT_CHANGES = 100


class Chronicle:
    def __init__(self) -> None:
        self.worked: frozenset[tuple[str, str]] = frozenset()
        self.changes: deque[Change] = deque(maxlen=KEPT_CHANGES)
        self._last: dict[str, Verdict] = {}
        self._leaders: dict[str, tuple[str, int]] = {}  # the last identity, and changes so far

    def record(self, verdicts: Sequence[Verdict], wall_time: float) -> None:
        states = {(each.name, ""): each.state for each in verdicts}
        states |= {(each.name, replica.name): replica.state for each in verdicts for replica in each.replicas}
        self.worked = frozenset(key for key, state in states.items() if state.works or key in self.worked)
        self._leaders = {name: leader for name, leader in self._leaders.items() if (name, "") in states}
        for verdict in verdicts:
            self._note_change(self._last.get(verdict.name), verdict, wall_time)
            if verdict.leader:
                identity, count = self._leaders.get(verdict.name, (verdict.leader.identity, 0))
                self._leaders[verdict.name] = (
                    verdict.leader.identity,
                    count + (identity != verdict.leader.identity),
                )
        self._last = {verdict.name: verdict for verdict in verdicts}

    def _note_change(self, before: Verdict | None, verdict: Verdict, wall_time: float) -> None:
        previous = before.state if before else State.STARTING
        # Our own first look at something sound is no event in the cluster.
        first_look = previous is State.STARTING and (before is None or before.reason is Reason.PENDING)
        if previous is not verdict.state and not (first_look and verdict.state is State.HEALTHY):
            self.changes.append(
                Change(wall_time, verdict.name, previous, verdict.state, verdict.reason, verdict.message)
            )
            level = logging.INFO if verdict.state is State.HEALTHY else logging.WARNING
            log.log(level, "%s is %s (%s): %s", verdict.name, verdict.state, verdict.reason, verdict.message)

    def samples(self) -> Iterator[Sample]:
        for component, (_, count) in self._leaders.items():
            yield metrics.LEADER_CHANGES(count, component)
