"""The real ClusterState, fed with objects and probe results on a clock that the test moves."""

from collections import defaultdict

from msgspec.structs import replace

from kubevitals.checks import CHECKS
from kubevitals.checks.admission.webhooks import CONFIGURATIONS
from kubevitals.checks.etcd.model import StoreReadTarget
from kubevitals.checks.tunnel.model import CanaryReply
from kubevitals.cli.settings import AllSettings
from kubevitals.core.check import ObjectEvent
from kubevitals.core.facts import Setup, WatchStatus
from kubevitals.core.objects import Lease
from kubevitals.core.observations import Observation, Tally
from kubevitals.core.reasons import Problem, Reason
from kubevitals.core.resources import LEASES, NODES, PODS, SERVICE_LABEL, SERVICES, SLICES
from kubevitals.core.text import timestamp
from kubevitals.runtime.state import ClusterState
from tests.support.world import SERVER, FixedClock, decode, ip_of, node, selects, sound_reply, static

CONTROL_PLANE = ("cp1", "cp2", "cp3")
LEADERS = ("kube-scheduler", "kube-controller-manager")


def failure(reason, reply=None):
    return Observation(problem=Problem(reason, str(reason)), reply=reply)


def rule(*resources, group="", operations=("*",)):
    return {"apiGroups": [group], "resources": list(resources), "operations": list(operations)}


class World:
    def __init__(self, checks=CHECKS, settings=None, **setup):
        self.clock = FixedClock()
        self.state = ClusterState(
            checks, settings or AllSettings(), Setup(**{"name": "lab", "server": SERVER, **setup}), self.clock
        )
        self.answers = []  # functions of a target; the last that gives an Observation wins
        self.renewing = {}  # Leases that are renewed every second
        self.problems = {}  # by query, or under None for every watch
        self._objects = defaultdict(dict)  # by resource, then by namespace and name
        self._watches = {}

    def stamp(self, ago=0):
        return timestamp(self.clock.now - ago)

    def put(self, resource, name, record, namespace=""):
        """None deletes it."""
        self._objects[resource][namespace, name] = record

    def apply(self, resource, name, namespace="", age=1000, metadata=None, **body):
        meta = {
            "name": name,
            "namespace": namespace,
            "creationTimestamp": self.stamp(age),
            **(metadata or {}),
        }
        self.put(resource, name, decode(resource, {"metadata": meta, **body}), namespace)

    def add_pods(self, *pods):
        for each in pods:
            self.put(PODS, each.name, each, each.namespace)

    def add_nodes(self, *nodes):
        for each in nodes:
            self.put(NODES.resource, each.name, each)

    def add_service(self, name, namespace, port, ready, age=1000, labels=None):
        spec = {"clusterIP": "10.96.0.10", "ports": [{"name": "p", "port": port}], "selector": {"app": name}}
        self.apply(SERVICES, name, namespace, age, {"labels": labels or {}}, spec=spec)
        endpoints = [
            {
                "addresses": [f"10.1.0.{number}"],
                "conditions": {"ready": each},
                "targetRef": {"name": f"{name}-{number}"},
            }
            for number, each in enumerate(ready)
        ]
        self.apply(
            SLICES,
            name,
            namespace,
            age,
            {"labels": {SERVICE_LABEL: name}},
            endpoints=endpoints,
            ports=spec["ports"],
        )

    def add_webhook(self, name="guard.example", ready=(True,), age=1000, **webhook):
        self.add_service("guard", "policy", 443, ready, age)
        service = {"service": {"namespace": "policy", "name": "guard"}}
        self.apply(
            CONFIGURATIONS[1].resource,
            name,
            age=age,
            webhooks=[{"name": name, "clientConfig": service, **webhook}],
        )

    def answer(self, kind, seen, **fields):
        """From now on, for the targets of this type that have these fields."""
        self.answers.append(
            lambda target: (
                type(target) is kind
                and all(getattr(target, key) == value for key, value in fields.items())
                and seen
            )
        )

    def deny(self, *queries):
        self.problems |= dict.fromkeys(queries, Problem(Reason.FORBIDDEN, "forbidden"))

    def run(self, seconds):
        for _ in range(seconds):
            self.clock.now += 1
            for name, lease in self.renewing.items():
                self.put(LEASES, name, replace(lease, renewed=self.clock.now), "kube-system")
            for _ in range(3):  # a list can lead to another watch
                self.state.on_watches({query: self._watch(query) for query in self.state.queries})
                self.state.discover()
            for target in sorted(self.state.plan.targets(), key=repr):
                given = next(filter(None, (answer(target) for answer in reversed(self.answers))), None)
                if given and isinstance(target, StoreReadTarget) and not given.reply:
                    given = replace(given, tally=Tally(0, 0))  # as the real probe: it never got to the store
                self.state.on_probe(
                    target, [given or Observation(reply=self._sound_reply(target))], self.clock.now
                )
            snapshot = self.state.judge()
        return snapshot

    def _sound_reply(self, target):
        reply = sound_reply(target)
        return replace(reply, crossed_at=self.clock.now) if isinstance(reply, CanaryReply) else reply

    def _watch(self, query):
        before = self._watches.get(query, WatchStatus(fresh_since=self.clock.now))
        if problem := self.problems.get(query) or self.problems.get(None):
            denial = problem if problem.reason is Reason.FORBIDDEN else None
            self._watches[query] = replace(before, problem=problem, denial=denial, fresh_since=self.clock.now)
            return self._watches[query]
        items = {
            f"{namespace}/{name}" if namespace and not query.namespace else name: record
            for (namespace, name), record in self._objects[query.resource].items()
            if record is not None
            and query.namespace in ("", namespace)
            and (query.resource is not PODS or selects(query, record))
        }
        for key in sorted(items.keys() | before.items.keys()):
            if items.get(key) != before.items.get(key):
                self.state.on_object(
                    ObjectEvent(
                        query, key, before.items.get(key), items.get(key), before.confirmed_at is None
                    )
                )
        self._watches[query] = WatchStatus(
            items=items, confirmed_at=self.clock.now, fresh_since=before.fresh_since
        )
        return self._watches[query]


def kubeadm_world(hosts=CONTROL_PLANE, pods=True, **options):
    """A healthy cluster with everything on each control-plane host."""
    world = World(**options)
    world.add_nodes(*map(node, hosts))
    for host in hosts if pods else ():
        world.add_pods(
            static("kube-apiserver", host, "--etcd-servers=https://127.0.0.1:2379"),
            static(
                "etcd",
                host,
                f"--name={host}",
                "--data-dir=/d",
                f"--advertise-client-urls=https://{ip_of(host)}:2379",
            ),
            *(static(name, host) for name in LEADERS),
        )
    world.renewing = {name: Lease(name=name, holder="cp1_x") for name in LEADERS}
    world.renewing["apiserver"] = Lease(name="apiserver", holder="x", apiserver_host="elsewhere")
    return world


def summary(snapshot):
    """What is not healthy, as `state reason`, and ` < cause` for a symptom."""
    return {
        each.name: f"{each.state} {each.reason}" + (f" < {each.caused_by}" if each.caused_by else "")
        for each in snapshot.components
        if each.state != "healthy"
    }


def causes(snapshot):
    return {each.name: f"{each.state} {each.reason}" for each in snapshot.causes}
