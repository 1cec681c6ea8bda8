"""What probes have taught us that discovery needs. It outlasts the outages in which it cannot be asked."""

from collections.abc import Mapping

from kubevitals.model.observations import EtcdReply, HealthReply, Member, Track
from kubevitals.model.targets import ApiserverTarget, EtcdTarget, Target


class Lessons:
    def __init__(self) -> None:
        self.memberships: dict[str, tuple[Member, ...]] = {}
        self.member_ids: dict[str, int] = {}
        self.apiserver_checks: frozenset[str] = frozenset()

    def learn(self, tracks: Mapping[Target, Track], targets: set[Target]) -> None:
        """Makes new mappings each time, so that an Inventory can be compared with the last."""
        endpoints = [target for target in targets if isinstance(target, EtcdTarget)]
        stores, urls = {each.component for each in endpoints}, {each.url for each in endpoints}
        self.memberships = {store: members for store, members in self.memberships.items() if store in stores}
        self.member_ids = {url: member for url, member in self.member_ids.items() if url in urls}
        answers = [
            (target, track.reply)
            for target in endpoints
            if (track := tracks.get(target)) and isinstance(track.reply, EtcdReply)
        ]
        # The best-informed answer comes last. A member without quorum may hold an old list.
        for target, reply in sorted(answers, key=lambda each: (bool(each[1].quorum), each[1].applied)):
            self.member_ids[target.url] = reply.member_id
            if reply.members and (reply.quorum is not False or target.component not in self.memberships):
                self.memberships[target.component] = tuple(
                    sorted(reply.members, key=lambda member: member.id)
                )
        checks = {
            name
            for target, track in tracks.items()
            if isinstance(target, ApiserverTarget) and isinstance(track.reply, HealthReply)
            for name, _ in track.reply.checks
        }
        if "etcd" in checks:  # a whole reply, not one that left the stores out
            self.apiserver_checks = frozenset(checks)
