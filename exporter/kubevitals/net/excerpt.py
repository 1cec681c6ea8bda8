"""Keeps the useful part of a long reply, so that memory does not grow with what targets send."""

import re

from kubevitals.core import limits

START_BYTES = 4096
LINE_BYTES = 256
MOST_LINES = limits.CHECKS_IN_REPLY + 1  # one more, so that the reader can tell that there were too many


class Excerpt:
    """The start of a body, and the later lines that begin with `keep`. With no pattern, the whole body."""

    def __init__(self, keep: re.Pattern[bytes] | None) -> None:
        self._keep = keep
        self._kept = bytearray()
        self._unfinished: bytes | None = None  # None until the start is full
        self._lines = 0

    def feed(self, chunk: bytes) -> None:
        if self._unfinished is None:
            self._kept += chunk
            if self._keep is None or len(self._kept) <= START_BYTES:
                return
            # A first line that is longer than the start is cut there.
            end = self._kept.rfind(b"\n", 0, START_BYTES) + 1
            chunk = bytes(self._kept[end:])
            self._kept = self._kept[:end] or self._kept[:START_BYTES] + b"\n"
            self._unfinished = b""
        *lines, rest = (self._unfinished + chunk).split(b"\n")
        self._unfinished = rest[:LINE_BYTES]
        assert self._keep
        for line in filter(self._keep.match, lines):
            if self._lines < MOST_LINES:
                self._kept += line[:LINE_BYTES] + b"\n"
                self._lines += 1

    def finish(self) -> bytearray:
        if self._unfinished:
            self.feed(b"\n")
        return self._kept
