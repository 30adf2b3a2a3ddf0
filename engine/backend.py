"""The choice between Kafka and the embedded log."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from engine.errors import InputError
from engine.topics import Topics
from streams.kafka.connection import Connection
from streams.log import Log

DEFAULT_PARTITIONS = 4


@dataclass(frozen=True)
class Backend:
    data: Path
    kafka: Connection | None = None
    prefix: str = "bandit"
    partitions: int = DEFAULT_PARTITIONS

    @cached_property
    def topics(self) -> Topics:
        # The embedded worker is alone, so partitions would only make its batches smaller.
        return Topics(self.prefix, self.partitions if self.kafka else 1)

    @property
    def group(self) -> str:
        return f"{self.prefix}.workers"

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator[Log]:
        """With `create`, makes what is missing. Without it, changes nothing."""
        with closing(self.connect(create)) as log:
            if create:
                log.create(self.topics.all())
            elif not log.partitions([self.topics.policies]):
                raise InputError(self._nothing_here())
            yield log

    def connect(self, create: bool = False) -> Log:
        # Each back end is imported only when it is used, to keep commands quick.
        if self.kafka:
            from streams.kafka.log import KafkaLog

            return KafkaLog(self.kafka, self.group)
        from streams.embedded.log import EmbeddedLog

        path = self.data / "log.sqlite"
        if not create and not path.exists():
            raise InputError(self._nothing_here())
        return EmbeddedLog(path)

    def _nothing_here(self) -> str:
        place = self.kafka.bootstrap if self.kafka else self.data
        return (
            f"{place} holds no engine with the prefix {self.prefix!r}; "
            "check --data, --kafka and --prefix, or start with `banditstream apply FILE`"
        )
