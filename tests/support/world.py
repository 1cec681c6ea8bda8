"""Builders for tests of discovery and verdicts: no network, no sleep."""

import zlib

import msgspec

from kubevitals.config.settings import Settings
from kubevitals.discovery import planner
from kubevitals.kube.resources import RESOURCES
from kubevitals.model.facts import Facts, Inventory, LeaseSight, LeaseView
from kubevitals.model.objects import SYSTEM_LEASES, Lease, Node
from kubevitals.model.observations import (
    CanaryReply,
    EtcdReply,
    HealthReply,
    KonnectivityReply,
    Observation,
    Reply,
    SshSyncReply,
    Track,
)
from kubevitals.model.plan import Plan
from kubevitals.model.reasons import Problem, Reason
from kubevitals.model.targets import (
    CanaryTarget,
    EtcdTarget,
    KonnectivityTarget,
    SshSyncTarget,
    StoreReadTarget,
)
from kubevitals.verdicts.judge import judge

NOW = 10_000.0  # on both clocks
SCHEDULER = "kube-scheduler"
SERVER = "https://lb.example:6443"


def decode(resource, document):
    kind = RESOURCES[resource]
    return kind.keep(msgspec.json.decode(msgspec.json.encode(document), type=kind.wire))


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
    """A pod as the apiserver would send it, through the real decoder."""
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
    return decode("pods", document)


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


def node(name, ready=True):
    return Node(name=name, uid=name, status=str(ready), internal_ips=(ip_of(name),))


def _selects(query, candidate):
    labels = dict(candidate.labels)
    for term in (
        query.labels.replace("),", ")|").replace(",role", "|role").split("|")
        if " in " in query.labels
        else query.labels.split(",")
    ):
        if " in " in term:
            key, values = term.split(" in ")
            matched = labels.get(key) in values.strip("()").split(",")
        else:
            key, _, value = term.partition("=")
            matched = key[1:] not in labels if key.startswith("!") else labels.get(key) == value
        if not matched:
            return False
    return query.namespace == candidate.namespace


def plan(*pods, nodes=("cp1", "cp2", "cp3"), leases=(), previous=None, settings=None, **inventory):
    """Each pod reaches discovery only through a watch whose selector matches it."""
    settings = settings or Settings()
    queries = planner.queries(settings, inventory.get("namespace", "default"), Plan())
    held = {
        query: tuple(each for each in pods if _selects(query, each))
        for query in queries
        if query.resource == "pods"
    }
    known = {each.name: each for each in (node(each) if isinstance(each, str) else each for each in nodes)}
    found = Inventory(
        server=SERVER,
        pods=held,
        nodes=known,
        node_at={key: name for name in known for key in (name, ip_of(name))},
        leases={SYSTEM_LEASES: frozenset(leases)},
        **inventory,
    )
    return planner.discover(settings, found, previous or Plan())


def answered(reply=None, problem=None, at=NOW):
    seen = Observation(
        reply=reply or HealthReply(), problem=Problem(problem, str(problem)) if problem else None
    )
    return Track(last=seen, at=at, first_try=0, reached=True, failing_since=at if problem else None)


def failed(reason, reached=True, first_try=0):
    seen = Observation(problem=Problem(reason, str(reason)))
    return Track(last=seen, at=NOW, first_try=first_try, reached=reached, failing_since=NOW)


FAR = failed(Reason.UNREACHABLE, reached=False)  # silent, and has never answered


def checks(*failing):
    lines = (("ping", True), *((name, False) for name in failing))
    return answered(HealthReply(lines), Reason.CHECK_FAILED if failing else None)


def lease(name, holder="cp1_x", silent=0.0, changed=True, stamped=None, **fields):
    renewed = NOW - (silent if stamped is None else stamped)
    return LeaseSight(Lease(name=name, holder=holder, renewed=renewed, **fields), NOW - silent, changed)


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


def verdicts(found, tracks=None, sights=(), fresh_for=1000, unconfirmed=0, down=(), **facts):
    """Targets that `tracks` leaves out have answered."""
    view = LeaseView({each.lease.name: each for each in sights}, NOW - fresh_for, NOW - unconfirmed)
    defaults = {
        "tracks": {
            k: v
            for k, v in (
                {each: answered(sound_reply(each)) for each in found.targets()} | (tracks or {})
            ).items()
            if v
        },
        "nodes": {name: node(name, name not in down) for name in ("cp1", "cp2", "cp3")},
        "leases": {} if SYSTEM_LEASES in facts.get("blind", {}) else {SYSTEM_LEASES: view},
    }
    return {
        each.name: each for each in judge(found, Facts(now=NOW, cluster_time=NOW, **{**defaults, **facts}))
    }


def targets(found, component):
    """By replica."""
    planned = found.get(component)
    return {
        each.name: each.target
        for each in getattr(planned, "replicas", None) or getattr(planned, "members", ())
    }


def outcome(verdict):
    return str(verdict.state), str(verdict.reason)


def one_scheduler(track, *flags, sights=(), options=None, **facts):
    found = plan(static(SCHEDULER, "cp1", *flags, **(options or {})))
    return verdicts(found, {targets(found, SCHEDULER)["cp1"]: track}, sights, **facts)[SCHEDULER]


def measured(verdict, metric):
    """The values of one metric, by their last label."""
    return {each.labels[-1]: each.value for each in verdict.samples if each.metric is metric}
