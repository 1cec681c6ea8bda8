"""Keeps the C allocator from holding on to what closed connections have freed."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


def map_large_buffers_apart() -> None:
    """Each TLS connection has a 256 KiB buffer, and touches little of it.

    Once one is freed, glibc takes the rest from its heap. Reuse then dirties ever more of their
    pages, and memory creeps up as targets come and go. A fixed threshold stops that.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 128 * 1024)
        mallopt(_TRIM_THRESHOLD, 2 * 1024 * 1024)  # or each scrape would shrink the heap and grow it again
