"""Builders for tests of discovery and verdicts: no network, no sleep."""

import re
import zlib

import msgspec
from msgspec.structs import replace

from kubevitals.checks import CHECKS
from kubevitals.checks.etcd.memory import EtcdMemory
from kubevitals.checks.etcd.model import EtcdReply, EtcdTarget, StoreReadTarget
from kubevitals.checks.tunnel.model import (
    CanaryReply,
    CanaryTarget,
    KonnectivityReply,
    KonnectivityTarget,
    SshSyncReply,
    SshSyncTarget,
)
from kubevitals.cli.settings import AllSettings
from kubevitals.core.facts import Facts, ObservedLease, Setup, WatchStatus
from kubevitals.core.history import VerdictHistory
from kubevitals.core.objects import Lease, Node
from kubevitals.core.observations import HealthReply, Observation, ProbeStatus, Reply
from kubevitals.core.plan import Plan
from kubevitals.core.reasons import Problem, Reason
from kubevitals.core.resources import NODES, PODS, SYSTEM_LEASES
from kubevitals.runtime.judging import judge
from kubevitals.runtime.planning import make_plan

NOW = 10_000.0  # on both clocks
SCHEDULER = "kube-scheduler"
SERVER = "https://lb.example:6443"


def decode(resource, document):
    """As the apiserver would send it, through the real decoder."""
    return resource.keep(msgspec.json.decode(msgspec.json.encode(document), type=resource.wire))


class FixedClock:
    def __init__(self):
        self.now = NOW

    def monotonic(self):
        return self.now

    wall = cluster = monotonic


def ip_of(node):
    return f"10.0.0.{node[-1]}"


def pod(
    name,
    labels,
    *containers,
    node="cp1",
    namespace="kube-system",
    static=True,
    ip=None,
    ready=True,
    **metadata,
):
    annotations = {"kubernetes.io/config.mirror": "x"} if static else {}
    document = {
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": labels,
            "annotations": annotations,
            **metadata,
        },
        "spec": {
            "nodeName": node,
            "hostNetwork": ip is None,
            "containers": list(containers) or [{"name": "main"}],
        },
        "status": {"podIP": ip or ip_of(node), "conditions": [{"type": "Ready", "status": str(ready)}]},
    }
    return decode(PODS, document)


def container(name, *command, probe=None, **more):
    return {
        "name": name,
        "command": list(command),
        **({"livenessProbe": {"httpGet": probe}} if probe else {}),
        **more,
    }


def static(component, node, *flags, **options):
    return pod(
        f"{component}-{node}",
        {"component": component},
        container(component, component, *flags),
        node=node,
        **options,
    )


def node(name, ready=True, **fields):
    return Node(name=name, uid=name, status=str(ready), internal_ips=(ip_of(name),), **fields)


def selects(query, candidate):
    labels = dict(candidate.labels)

    def matches(term):
        if " in " in term:
            key, values = term.split(" in ")
            return labels.get(key) in values.strip("()").split(",")
        key, _, value = term.partition("=")
        return key[1:] not in labels if key.startswith("!") else labels.get(key) == value

    return query.namespace == candidate.namespace and all(
        map(matches, re.split(r",(?![^(]*\))", query.labels))
    )


class Planned(Plan, frozen=True):
    facts: Facts | None = None


def plan(
    *pods,
    nodes=("cp1", "cp2", "cp3"),
    leases=(),
    previous=None,
    settings=None,
    memberships=None,
    unlisted=(),
    **setup,
):
    """Each pod reaches discovery only through a watch whose selector matches it."""
    openshift = any(each.namespace.startswith("openshift") for each in pods)
    known = {
        each.name: each
        for each in (node(each, openshift=openshift) if isinstance(each, str) else each for each in nodes)
    }
    memories = {check.memory: check.memory() for check in CHECKS}
    memories[EtcdMemory].memberships = memberships or {}
    facts = Facts(
        settings=settings or AllSettings(),
        setup=Setup(server=SERVER, **setup),
        now=NOW,
        wall_time=NOW,
        cluster_time=NOW,
        watches={NODES: WatchStatus(items=known, confirmed_at=NOW)},
        node_at={key: name for name in known for key in (name, ip_of(name))},
        memories=memories,
        plan=previous or Plan(),
    )
    items = {NODES: known, SYSTEM_LEASES: {name: Lease(name=name, renewed=NOW) for name in leases}}
    watches = {}
    for query in make_plan(CHECKS, facts)[1] - set(unlisted):
        held = {each.name: each for each in pods if query.resource is PODS and selects(query, each)}
        watches[query] = WatchStatus(items=items.get(query, held), confirmed_at=NOW)
    facts = replace(facts, watches=watches)
    found = make_plan(CHECKS, facts)[0]
    return Planned(found.by_check, found.notes, facts)


def answered(reply=None, problem=None, at=NOW):
    seen = Observation(
        reply=reply or HealthReply(), problem=Problem(problem, str(problem)) if problem else None
    )
    return ProbeStatus(
        last=seen, at=at, first_try=0, ever_answered=True, failing_since=at if problem else None
    )


def failed(reason, ever_answered=True, first_try=0, since=NOW):
    seen = Observation(problem=Problem(reason, str(reason)))
    return ProbeStatus(
        last=seen, at=NOW, first_try=first_try, ever_answered=ever_answered, failing_since=since
    )


FAR = failed(Reason.UNREACHABLE, ever_answered=False)  # silent, and has never answered


def checks(*failing):
    lines = (("ping", True), *((name, False) for name in failing))
    return answered(HealthReply(lines), Reason.CHECK_FAILED if failing else None)


def lease(name, holder="cp1_x", silent=0.0, changed=True, stamped=None, **fields):
    renewed = NOW - (silent if stamped is None else stamped)
    return ObservedLease(Lease(name=name, holder=holder, renewed=renewed, **fields), NOW - silent, changed)


def identity(host="cp1", **options):
    return lease(f"apiserver-{host}", apiserver_host=host, duration=3600, **options)


def sound_reply(target):
    """What the target's real probe gives when all is well."""
    replies = {
        EtcdTarget: EtcdReply(member_id=zlib.crc32(repr(target).encode()), quorum=True),
        CanaryTarget: CanaryReply(crossed_at=NOW, proven=3),
        StoreReadTarget: Reply(),
        SshSyncTarget: SshSyncReply(),
        KonnectivityTarget: KonnectivityReply(),
    }
    return replies.get(type(target), HealthReply())


def verdicts(
    found,
    statuses=None,
    leases=(),
    fresh_for=1000,
    unconfirmed=0,
    down=(),
    blind=None,
    one_shot=False,
    startup_grace=120,
    **more,
):
    """Targets that `statuses` leaves out have answered. `blind` gives watches a problem."""
    facts = found.facts
    probes = {each: answered(sound_reply(each)) for each in found.targets()} | (statuses or {})
    watches = facts.watches | {
        NODES: WatchStatus(
            items={name: node(name, name not in down) for name in facts.nodes}, confirmed_at=NOW
        ),
        SYSTEM_LEASES: WatchStatus(confirmed_at=NOW - unconfirmed, fresh_since=NOW - fresh_for),
    }
    for query, problem in (blind or {}).items():
        watches[query] = WatchStatus(
            problem=problem, denial=problem if problem.reason is Reason.FORBIDDEN else None
        )
    facts = replace(
        facts,
        plan=found,
        settings=replace(facts.settings, startup_grace=startup_grace),
        setup=replace(facts.setup, one_shot=one_shot),
        watches=watches,
        probes={target: status for target, status in probes.items() if status},
        leases={SYSTEM_LEASES: {each.lease.name: each for each in leases}},
        **more,
    )
    return {each.name: each for each in judge(CHECKS, facts, VerdictHistory()).components}


def targets(found, component):
    """By replica."""
    return {each.name: each.target for each in found.replicas_of(component)}


def outcome(verdict):
    return str(verdict.state), str(verdict.reason)


def one_scheduler(status, *flags, leases=(), options=None, **facts):
    found = plan(static(SCHEDULER, "cp1", *flags, **(options or {})))
    return verdicts(found, {targets(found, SCHEDULER)["cp1"]: status}, leases, **facts)[SCHEDULER]


def measured(verdict, metric):
    """The values of one metric, by their last label."""
    return {each.labels[-1]: each.value for each in verdict.samples if each.metric is metric}
