"""What all sources share: the first load, and trying again after a failure."""

import random
from abc import abstractmethod

from banditstream.background import Background
from banditstream.errors import Unavailable
from banditstream.store import Store


class Source(Background):
    retry_seconds = 1.0
    closing_seconds = 2.0

    def __init__(self, place: str) -> None:
        self.place = place
        self.store = Store()

    @abstractmethod
    def follow(self) -> None:
        """Keeps the store current until `stopping` is set. It is called again if it raises."""

    def open(self, timeout: float) -> None:
        """Starts, and waits for the first load unless `timeout` is 0."""
        self.store.report_outage(f"{self.place}: no answer yet")
        self.start()
        try:
            if timeout and not self.store.loaded.wait(timeout):
                raise Unavailable(f"no policies after {timeout:g} s: {self.store.outage}")
        except BaseException:
            self.stop(patience=0)
            raise

    def close(self) -> None:
        self.stop(self.closing_seconds)

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                self.follow()
            except Exception as error:  # whatever it was, serving goes on from the last policy
                self.store.report_outage(f"{self.place}: {str(error) or type(error).__name__}")
                # Spread out, so that a fleet does not return all at once. The module's own
                # generator is left alone, since the caller may have seeded it.
                self.stopping.wait(self.retry_seconds * random.SystemRandom().uniform(0.5, 1))

    def after_fork(self) -> None:
        self.store.after_fork()
