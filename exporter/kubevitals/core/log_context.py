"""The cluster that the running task belongs to, so that a fleet's log lines name it."""

from contextvars import ContextVar

CURRENT_CLUSTER: ContextVar[str | None] = ContextVar("cluster", default=None)
