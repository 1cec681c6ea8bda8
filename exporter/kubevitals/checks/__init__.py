"""Every check, in the order of judging: a check may use what the ones before it found."""

from kubevitals.checks.active import ActiveCheck
from kubevitals.checks.admission import AdmissionCheck
from kubevitals.checks.aggregated_apis import AggregatedApisCheck
from kubevitals.checks.api_endpoint import ApiEndpointCheck
from kubevitals.checks.apiserver import ApiserverCheck
from kubevitals.checks.certificates import CertificatesCheck
from kubevitals.checks.csr import CsrCheck
from kubevitals.checks.custom import CustomCheck
from kubevitals.checks.dns import DnsCheck
from kubevitals.checks.etcd import EtcdCheck
from kubevitals.checks.flow_control import FlowControlCheck
from kubevitals.checks.heartbeats import HeartbeatsCheck
from kubevitals.checks.leaders import LeadersCheck
from kubevitals.checks.nodes import NodesCheck
from kubevitals.checks.progress import ProgressCheck
from kubevitals.checks.quota import QuotaCheck
from kubevitals.checks.tunnel import TunnelCheck
from kubevitals.checks.versions import VersionsCheck
from kubevitals.checks.watch_cache import WatchCacheCheck
from kubevitals.core.check import Check

CHECKS: tuple[Check, ...] = (
    ApiserverCheck(),
    FlowControlCheck(),
    WatchCacheCheck(),
    ActiveCheck(),
    AdmissionCheck(),
    EtcdCheck(),
    ProgressCheck(),
    LeadersCheck(),
    ApiEndpointCheck(),
    NodesCheck(),
    TunnelCheck(),
    AggregatedApisCheck(),
    DnsCheck(),
    HeartbeatsCheck(),
    CustomCheck(),
    CertificatesCheck(),
    QuotaCheck(),
    VersionsCheck(),
    CsrCheck(),
)
