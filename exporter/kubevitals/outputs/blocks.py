"""Pieces of a reply that are compressed once and joined into one gzip stream."""

import struct
import zlib
from collections.abc import Sequence
from functools import cached_property

_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_LAST_BLOCK = b"\x03\0"


class Block:
    def __init__(self, text: bytes) -> None:
        self.text = text

    @cached_property
    def deflated(self) -> bytes:
        """Flushed and not finished, so it stands alone and another can follow it."""
        compressor = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
        return compressor.compress(self.text) + compressor.flush(zlib.Z_FULL_FLUSH)


def gzipped(blocks: Sequence[Block]) -> bytes:
    checksum = size = 0
    for block in blocks:
        checksum, size = zlib.crc32(block.text, checksum), size + len(block.text)
    trailer = _LAST_BLOCK + struct.pack("<II", checksum, size % 2**32)
    return b"".join((_GZIP_HEADER, *(block.deflated for block in blocks), trailer))
