"""A thread that starts again in the child of a fork."""

import os
import threading
from abc import ABC, abstractmethod

_running: set["Background"] = set()


class Background(ABC):
    def start(self) -> None:
        self.stopping = threading.Event()
        self._thread = threading.Thread(target=self.run, name="banditstream", daemon=True)
        _running.add(self)
        self._thread.start()

    def stop(self, patience: float) -> None:
        _running.discard(self)
        self.stopping.set()
        self._thread.join(patience)

    @abstractmethod
    def run(self) -> None:
        """Works until `stopping` is set."""

    @abstractmethod
    def after_fork(self) -> None:
        """Drops what belongs to the parent, before the thread starts again."""


def _restart_in_child() -> None:
    for background in list(_running):
        background.after_fork()
        background.start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_in_child)
