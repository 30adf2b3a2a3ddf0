"""Keeps freed memory while the worker is busy, and gives it back once it is calm.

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


def managing_memory(stopped: Callable[[], bool]) -> Callable[[], bool]:
    """Returns `stopped`, for the worker's loop to call."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "malloc_trim"):
        return stopped
    for setting in _MALLOC_SETTINGS.items():
        libc.mallopt(*setting)
    pa.set_memory_pool(pa.system_memory_pool())
    checked, spent = time.monotonic(), time.process_time()

    def tick() -> bool:
        nonlocal checked, spent
        if (elapsed := time.monotonic() - checked) >= TRIM_SECONDS:
            if time.process_time() - spent < CALM_SHARE * elapsed:
                libc.malloc_trim(0)
            checked, spent = time.monotonic(), time.process_time()
        return stopped()

    return tick
