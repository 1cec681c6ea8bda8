"""Certificate authorities whose certificates are files."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import trustme


@dataclass(frozen=True)
class Identity:
    cert: Path
    key: Path


class Authority:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._ca = trustme.CA()
        self.cert = folder / "ca.crt"
        self._ca.cert_pem.write_to_path(self.cert)

    def issue(
        self,
        name: str,
        *hosts: str,
        group: str = "lab",
        not_after: datetime | None = None,
        not_before: datetime | None = None,
    ) -> Identity:
        """A certificate for both ends of a connection: user `name` in `group`, server at `hosts`."""
        leaf = self._ca.issue_cert(
            *(hosts or ["client.invalid"]),
            common_name=name,
            organization_name=group,
            not_after=not_after,
            not_before=not_before,
        )
        identity = Identity(self._folder / f"{name}.crt", self._folder / f"{name}.key")
        leaf.cert_chain_pems[0].write_to_path(identity.cert)
        leaf.private_key_pem.write_to_path(identity.key)
        return identity
