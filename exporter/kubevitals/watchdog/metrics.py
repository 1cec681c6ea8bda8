"""The agent's metrics."""

from kubevitals.core.metrics import counter, gauge

KUBELET_FAILURES = gauge(
    "kubelet_consecutive_failures", "node", "Agent: failed polls of the kubelet in a row."
)
REPAIRS = counter(
    "repairs_total", "node action outcome", "Agent: repairs by outcome (done, failed, dry_run, withheld)."
)
REPAIR_BUDGET = gauge(
    "repair_budget_remaining", "node action", "Agent: attempts left in the action's window."
)
REPAIR_LEDGER_OK = gauge("repair_ledger_ok", "node", "Agent: 0 while the ledger cannot be read or written.")
