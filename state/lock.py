"""Keeps two workers out of one folder."""

import fcntl
from pathlib import Path
from typing import IO


def try_lock(folder: Path) -> IO[bytes] | None:
    """A file that holds the folder until it is closed or the process dies; None if it is taken."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = (folder / "worker.lock").open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock
