"""Sends one DNS query."""

from kubevitals.checks.dns.discovery import DnsTarget
from kubevitals.core import addresses
from kubevitals.core.observations import Observation, Reply
from kubevitals.core.reasons import Failure, Phase, Problem, Reason
from kubevitals.kube.probing import ProbeContext
from kubevitals.net.failures import classify


class DnsProbe:
    def __init__(self, target: DnsTarget, _: ProbeContext) -> None:
        self._target = target

    async def __call__(self, timeout: float, *, after_failure: bool) -> Observation:
        from dns import asyncquery, exception, message, rcode, reversename  # slow to import

        target, seconds = self._target, timeout / 2
        address = addresses.join(target.address, target.port)
        # The Service's own address is in the cluster's zones whatever its domain is, so nothing is forwarded.
        query = message.make_query(reversename.from_address(target.service_ip), "PTR")
        try:
            code = (await asyncquery.udp(query, target.address, seconds, target.port)).rcode()
        except exception.Timeout:
            raise Failure(Reason.TIMEOUT, f"{address} did not answer a query in {seconds:g} s") from None
        except exception.DNSException:
            raise Failure(Reason.BAD_REPLY, f"{address} does not answer in DNS") from None
        except OSError as error:
            raise classify(error, address, Phase.CONNECTING) from None
        failed = code not in (rcode.NOERROR, rcode.NXDOMAIN)
        return Observation(
            problem=Problem(Reason.BAD_STATUS, f"it answers {rcode.to_text(code)}") if failed else None,
            reply=Reply(),
        )

    async def close(self) -> None:
        """Each call has its own socket."""
