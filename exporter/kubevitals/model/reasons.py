"""The closed set of reasons. Each carries its meaning and what to try; the manual is made from them."""

from enum import Enum, StrEnum, auto
from typing import Self

from msgspec import Struct

from kubevitals.model.text import clean


class Reason(StrEnum):
    meaning: str
    advice: str

    def __new__(cls, value: str, meaning: str = "", advice: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_, member.meaning, member.advice = value, meaning, advice
        return member

    OK = "ok", "It works."
    PENDING = "pending", "The first answer is not in yet.", "Look again in a few seconds."

    # What a request can run into.
    REFUSED = "refused", "Nothing listens where it should.", "See why the process is not running on its host."
    TIMEOUT = (
        "timeout",
        "It took the connection and did not answer in time.",
        "Look for a frozen process or an overloaded host.",
    )
    UNREACHABLE = (
        "unreachable",
        "Its address does not answer.",
        "Check that the host is up, and the route and firewall between it and here.",
    )
    CONNECTION_LOST = "connection_lost", "It hung up before answering.", "Read its log."
    DNS_ERROR = "dns_error", "Its name does not resolve from here.", "Check the name and this host's DNS."
    TLS_ERROR = (
        "tls_error",
        "We do not trust its certificate, or it does not trust ours.",
        "Check the CA, server name and client certificate that kubevitals was given.",
    )
    CERTIFICATE_EXPIRED = (
        "certificate_expired",
        "Its certificate has expired.",
        "Renew the certificate and restart it (kubeadm: `kubeadm certs renew`).",
    )
    LOGIN_FAILED = (
        "login_failed",
        "We could not get a credential.",
        "Check the token file, or run the kubeconfig's login plugin by hand.",
    )
    UNAUTHORIZED = "unauthorized", "It rejects our credentials.", "Renew the credentials of kubevitals."
    FORBIDDEN = "forbidden", "We lack a permission.", "Grant the permission that the message names."
    THROTTLED = "throttled", "It answers 429.", "Look for the client that is overloading it."
    REDIRECTED = "redirected", "It redirects, and probes do not follow.", "Configure the final URL."
    REPLY_TOO_LARGE = "reply_too_large", "Its reply is past our limit.", "Point the probe at a health path."
    BAD_STATUS = "bad_status", "It answers with an error.", "Read its log."
    BAD_REPLY = "bad_reply", "Its reply cannot be understood.", "Check the scheme, and what is on that port."
    CHECK_FAILED = "check_failed", "One of its own health checks fails.", "Read its log for the check's name."
    PROBE_ERROR = "probe_error", "A bug in kubevitals.", "Report it, with the traceback from our log."

    # What the cluster's objects say.
    OUT_OF_REACH = (
        "out_of_reach",
        "We cannot ask it from here, and nothing else speaks for it.",
        "Run kubevitals on its host with --node-name, and for etcd with the --etcd-* certificate flags.",
    )
    STALE = "stale", "Our copy of the cluster's objects is out of date.", "Mend the apiserver or etcd first."
    POD_NOT_READY = "pod_not_ready", "Its pod is not Ready.", "Run `kubectl describe` on the pod."
    NODE_NOT_READY = "node_not_ready", "Its node is not Ready.", "Check the host and its kubelet."
    VANISHED = (
        "vanished",
        "It is gone, and its Node is still there.",
        "Restore it on that host, or delete the Node if the machine has left.",
    )
    MISSING = (
        "missing",
        "It has no replicas, though it is expected or had some.",
        "Restore it, or list it under `ignore` if it was removed on purpose.",
    )
    LEASE_STOPPED = "lease_stopped", "It has stopped renewing its Lease.", "Check its host and its log."
    NO_LEADER = (
        "no_leader",
        "Nobody renews its leader Lease.",
        "Check that a replica runs, and read its log for errors of leader election.",
    )
    REPLICAS_DOWN = "replicas_down", "Some or all of its replicas are down.", "Mend the replicas named."
    TOO_MANY_TARGETS = "too_many_targets", "It has more replicas than we probe.", "Narrow its selector."

    # etcd.
    NO_QUORUM = (
        "no_quorum",
        "Too few members agree to serve a read.",
        "Bring members back. Do not restart the apiservers: they may not start without the store.",
    )
    READ_FAILED = (
        "read_failed",
        "The apiserver cannot read from it.",
        "Check its members and the way to them. Do not restart the apiservers: they may not come back.",
    )
    NO_SPACE = (
        "no_space",
        "It is past its quota (NOSPACE) and takes no writes.",
        "Compact and defragment it, then run `etcdctl alarm disarm`.",
    )
    CORRUPT = "corrupt", "It has raised the CORRUPT alarm.", "Replace the member that the alarm names."
    WRITES_STALLED = (
        "writes_stalled",
        "Reads work, but every Lease has stopped.",
        "Run `etcdctl alarm list`; look for a full quota or a full disk.",
    )
    SPLIT_CLUSTER = (
        "split_cluster",
        "Its addresses lead to different etcd clusters.",
        "Compare cluster IDs in `etcdctl endpoint status -w json`, and take the stray out.",
    )
    STORE_DOWN = "store_down", "It suffers from an etcd store's outage.", "Mend the store first."
    LAYOUT_MISMATCH = (
        "layout_mismatch",
        "The apiservers keep some resource in different stores.",
        "Give every apiserver the same --etcd-servers-overrides.",
    )

    # The way from the apiserver to the nodes.
    NO_TRAFFIC = (
        "no_traffic",
        "No request reaches any node.",
        "Check the tunnel's server and agents, or the firewall before the kubelets' port.",
    )
    NODES_CUT_OFF = (
        "nodes_cut_off",
        "Requests do not reach some nodes whose kubelets are alive.",
        "Check the tunnel's agents on the nodes named, and the firewall before their kubelets' port.",
    )
    TRAFFIC_UNPROVEN = (
        "traffic_unproven",
        "We have no way to send a request to a node.",
        "Run a kubevitals pod and let us read its log, or set `namespace` to where one runs.",
    )
    SYNC_STALE = (
        "sync_stale",
        "The SSH tunneler has not refreshed its nodes or its key.",
        "Search the apiserver's log for `ssh`, and check its rights with the cloud provider.",
    )


class Problem(Struct, frozen=True):
    """A reason, and the particulars for a person."""

    reason: Reason
    detail: str


class Phase(Enum):
    """How far a request has come."""

    RESOLVING = auto()
    CONNECTING = auto()
    HANDSHAKE = auto()
    SENT = auto()


class Failure(Exception):
    """Raised where a problem is met, and caught where it is recorded."""

    def __init__(self, reason: Reason, detail: str, phase: Phase | None = None) -> None:
        self.problem = Problem(reason, clean(detail))
        self.reason, self.phase = reason, phase
        super().__init__(self.problem.detail)
