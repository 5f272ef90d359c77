"""Tells glibc's allocator how a worker uses memory. With any other C library this does nothing."""

import ctypes
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_buffers() -> None:
    """Keep freed buffers of a fetch's size for the next fetch, since mapping them anew is slow."""
    if libc := _glibc():
        libc.mallopt(M_TRIM_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_MMAP_THRESHOLD, 4 * 2**20)


def release_unused() -> None:
    """Give back what a recovery, a backlog or a deleted experiment has left free inside the heap."""
    if libc := _glibc():
        libc.malloc_trim(0)
