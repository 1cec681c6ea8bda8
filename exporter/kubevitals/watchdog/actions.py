"""Carries out what the policy chose. It decides nothing."""

from kubevitals.config.agent import AgentSettings
from kubevitals.core.reasons import Failure
from kubevitals.kube.client import Client
from kubevitals.watchdog.own_node import NodeEditor
from kubevitals.watchdog.records import Action, Seen, Unit


class Actions:
    """D-Bus is imported on first use: an agent with repair off never needs it."""

    def __init__(self, client: Client | None, node: str) -> None:
        self._client, self._node = client, node

    @property
    def editor(self) -> NodeEditor:
        assert self._client, "the policy chooses this only with a Node in observed"
        return NodeEditor(self._client, self._node)

    async def read_unit(self, name: str, now: float) -> Unit:
        from kubevitals.watchdog import systemd

        return await systemd.read_unit(name, now)

    async def perform(self, action: Action, seen: Seen, settings: AgentSettings, boot_id: str) -> str | None:
        """Why it failed, or None."""
        from kubevitals.watchdog import systemd

        try:
            match action:
                case Action.RESTART_KUBELET:
                    await systemd.restart_unit(settings.unit, settings.restart_kubelet.timeout)
                case Action.REBOOT:
                    await self.editor.cordon(boot_id)
                    await systemd.reboot()
                case Action.RESTORE_INTERNAL_IP:
                    await self.editor.restore(seen.local_ips, settings.restore_internal_ip.conflict_retries)
                case Action.UNCORDON:
                    await self.editor.uncordon()
        except (Failure, systemd.SystemdError) as error:
            return str(error)
        return None
