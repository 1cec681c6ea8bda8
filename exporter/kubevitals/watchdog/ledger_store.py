"""Holds the ledger in memory, and keeps its file in step when repair is on."""

import asyncio
import logging
import time
from pathlib import Path

from msgspec.structs import replace

from kubevitals.watchdog import bookkeeping
from kubevitals.watchdog.ledger_file import LedgerFault, LedgerFile
from kubevitals.watchdog.records import Ledger

log = logging.getLogger(__name__)
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# The time since the last write is lost at a reboot, which makes budgets refill later, never sooner.
REWRITE_SECONDS = 600
RETRY_SECONDS = 2


def uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class LedgerStore:
    def __init__(self, folder: Path, mode: str) -> None:
        self.setup = folder, mode
        self.fault = ""
        self._file, self._mode = LedgerFile(folder), mode
        self._boot_id = BOOT_ID.read_text().strip()
        self.ledger = bookkeeping.resume(None, self._boot_id, time.time())
        self._is_open = mode == "off"
        self._written: Ledger | None = None
        self._tried_at = uptime()
        self._open()

    def now(self) -> float:
        return self.ledger.boot_offset + uptime()

    def _open(self) -> None:
        if self._is_open:
            return
        try:
            if self._mode == "on":
                self._file.claim()
            if stored := self._file.load():
                self.ledger = bookkeeping.resume(stored, self._boot_id, time.time())
        except LedgerFault as fault:
            self._set_fault(str(fault))
        else:
            self._is_open = True
            self._set_fault("")

    async def write(self) -> bool:
        """Whether the ledger is now safe. A file that could not be read is never written over."""
        self._tried_at = uptime()
        if self._mode == "on" and self._is_open:
            ledger = self.ledger
            try:
                await asyncio.to_thread(
                    self._file.save, replace(ledger, saved_at=self.now(), saved_wall=time.time())
                )
            except LedgerFault as fault:
                self._set_fault(str(fault))
            else:
                self._written = ledger
                self._set_fault("")
        return not self.fault

    async def sync(self) -> None:
        idle = uptime() - self._tried_at
        is_lost = self._mode == "on" and not self._file.is_claimed()
        is_due = self.ledger != self._written or idle >= REWRITE_SECONDS or is_lost
        if idle >= RETRY_SECONDS if self.fault else is_due:
            self._open()
            await self.write()

    def _set_fault(self, fault: str) -> None:
        if fault != self.fault:
            log.log(
                logging.ERROR if fault else logging.INFO,
                "%s",
                f"withholding repairs: {fault}" if fault else "the ledger works again",
            )
        self.fault = fault

    def close(self) -> None:
        self._file.release()
