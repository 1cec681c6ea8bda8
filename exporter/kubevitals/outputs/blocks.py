"""Pieces of a reply that are compressed once and joined into one gzip stream."""

import struct
from collections.abc import Sequence
from functools import cached_property

from zlib_ng import zlib_ng  # the standard zlib cannot combine checksums

_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_LAST_BLOCK = b"\x03\0"


class Block:
    def __init__(self, text: bytes) -> None:
        self.text = text

    @cached_property
    def deflated(self) -> bytes:
        """Flushed and not finished, so it stands alone and another can follow it."""
        compressor = zlib_ng.compressobj(2, wbits=-zlib_ng.MAX_WBITS)
        return compressor.compress(self.text) + compressor.flush(zlib_ng.Z_FULL_FLUSH)

    @cached_property
    def checksum(self) -> int:
        return zlib_ng.crc32(self.text)


def gzipped(blocks: Sequence[Block]) -> bytes:
    checksum = size = 0
    for block in blocks:
        checksum = zlib_ng.crc32_combine(checksum, block.checksum, len(block.text))
        size += len(block.text)
    trailer = _LAST_BLOCK + struct.pack("<II", checksum, size % 2**32)
    return b"".join((_GZIP_HEADER, *(block.deflated for block in blocks), trailer))
