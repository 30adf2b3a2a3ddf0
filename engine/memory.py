"""Keeps freed memory while there is work in batches, and gives it back once a worker is calm.

Each batch frees what the next will need. By default the allocators return that to the kernel at
once, and faulting it in again is slow.
"""

import ctypes
import time
from collections.abc import Callable

import pyarrow as pa

TRIM_SECONDS = 3.0
# Under more load than this share of a core, freed memory is about to be used again.
CALM_SHARE = 0.5

# glibc's M_TRIM_THRESHOLD, M_MMAP_THRESHOLD and M_ARENA_MAX.
_MALLOC_SETTINGS = {-1: 256 << 20, -3: 16 << 20, -8: 1}
_LIBC = ctypes.CDLL(None)
_HAS_GLIBC = hasattr(_LIBC, "malloc_trim")


def keep_freed_memory() -> None:
    if _HAS_GLIBC:
        for setting in _MALLOC_SETTINGS.items():
            _LIBC.mallopt(*setting)
        pa.set_memory_pool(pa.system_memory_pool())


def managing_memory(stopped: Callable[[], bool]) -> Callable[[], bool]:
    """Returns `stopped`, for the worker's loop to call."""
    if not _HAS_GLIBC:
        return stopped
    keep_freed_memory()
    checked, spent = time.monotonic(), time.process_time()

    def tick() -> bool:
        nonlocal checked, spent
        if (elapsed := time.monotonic() - checked) >= TRIM_SECONDS:
            if time.process_time() - spent < CALM_SHARE * elapsed:
                _LIBC.malloc_trim(0)
            checked, spent = time.monotonic(), time.process_time()
        return stopped()

    return tick
