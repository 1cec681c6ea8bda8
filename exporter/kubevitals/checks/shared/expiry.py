"""When a certificate becomes a risk."""

from collections.abc import Iterable, Iterator

from kubevitals.core.certificates import Certificate
from kubevitals.core.facts import Facts
from kubevitals.core.text import clean, span
from kubevitals.core.verdicts import Risk

CERTIFICATE_EXPIRING = "certificate_expiring"
OVERDUE_SHARE = 0.1  # kubelets, which rotate the latest, do so with a tenth of the lifetime left


def longest_lived(bundle: Iterable[Certificate]) -> Certificate | None:
    """An old CA is no risk in a bundle that also holds its successor."""
    return max(bundle, key=lambda certificate: certificate.expires, default=None)


def expiry_risks(
    subject: str, certificate: Certificate | None, advice: str, facts: Facts, *, may_rotate: bool = True
) -> Iterator[Risk]:
    """One risk, or none. A certificate that may rotate is given until it is overdue for its own lifetime."""
    if certificate is None:
        return
    window: float = facts.settings.risks.certificate_warning
    if may_rotate:
        window = min(window, (certificate.expires - certificate.issued) * OVERDUE_SHARE)
    left = certificate.expires - facts.wall_time
    if left < window:
        when = f"expires in {span(left)}" if left > 0 else f"expired {span(-left)} ago"
        yield Risk(CERTIFICATE_EXPIRING, clean(subject, 200), f"It {when}.", advice, certificate.expires)
