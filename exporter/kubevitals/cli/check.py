"""`kubevitals check`: one look."""

import contextlib
import sys
import time

import msgspec

from kubevitals.cli import LAUNCHED_AT
from kubevitals.cli.process import raise_file_limit
from kubevitals.config.settings import Settings
from kubevitals.engine.monitor import Monitor
from kubevitals.kube.kubeconfig import Access
from kubevitals.kube.logins import ExecPlugin
from kubevitals.model.reasons import Failure
from kubevitals.model.states import State
from kubevitals.model.verdicts import Snapshot
from kubevitals.outputs.status import status_document

CHECK_SECONDS = 13.5  # leaves time to exit within 15 s
EXIT_STATUS = {State.HEALTHY: 0, State.DEGRADED: 1, State.STARTING: 1, State.UNHEALTHY: 2, State.UNKNOWN: 3}


async def look(settings: Settings, access: Access | None, node_name: str) -> Snapshot:
    spent = time.monotonic() - LAUNCHED_AT
    if access and isinstance(access.login, ExecPlugin):
        access.login.deadline = None
        # A person may have to log in first. If that fails, the verdicts say so.
        with contextlib.suppress(Failure):
            await access.login.credential()
    async with contextlib.aclosing(Monitor(settings, access, node_name, raise_file_limit())) as monitor:
        return await monitor.look_once(
            max(CHECK_SECONDS, 4 * settings.timeout) - min(spent, CHECK_SECONDS / 2)
        )


def report(snapshot: Snapshot, output: str) -> int:
    if output == "json":
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(status_document(snapshot))) + b"\n")
    else:
        from rich.console import Console

        from kubevitals.outputs.table import print_table

        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
        console = Console(width=None if sys.stdout.isatty() else 110)
        with console.capture() as captured:
            print_table(snapshot, console)
        print("\n".join(line.rstrip() for line in captured.get().splitlines()))
    return EXIT_STATUS[snapshot.state]
