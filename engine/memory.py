"""Gives back the memory that a backlog took."""

import ctypes
import time
from collections.abc import Callable

import pyarrow as pa

TRIM_SECONDS = 3.0
# Under more load than this share of a core, freed memory is about to be used again.
CALM_SHARE = 0.5


def trimming(stopped: Callable[[], bool]) -> Callable[[], bool]:
    """Returns `stopped`, for the worker's loop to call. glibc keeps freed memory until asked."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    checked, spent = time.monotonic(), time.process_time()

    def tick() -> bool:
        nonlocal checked, spent
        if trim and (elapsed := time.monotonic() - checked) >= TRIM_SECONDS:
            if time.process_time() - spent < CALM_SHARE * elapsed:
                pa.default_memory_pool().release_unused()
                trim(0)
            checked, spent = time.monotonic(), time.process_time()
        return stopped()

    return tick
