"""What a back end runs: stages, each over the partitions of one topic."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from state.table import Table
from streams.pace import Pace
from streams.topics import Chunk, Record, Topic


@dataclass(frozen=True)
class Batch:
    records: Chunk  # empty when the step is only the stage's own timer
    now_ms: int
    at_end_ms: int | None  # when the partition was last seen to hold nothing more
    partitions: int  # of the input topic, which may grow
    hurry: bool = False  # the worker is finishing: put nothing off


class Outbox:
    """The records of one transaction."""

    def __init__(self, partitions: Mapping[str, int]) -> None:
        self.partitions = partitions
        self.records: dict[tuple[str, int], list[Record]] = defaultdict(list)

    def send(self, topic: str, lane: int, records: Iterable[Record]) -> None:
        """Records in one lane stay in order, in one partition."""
        if records := list(records):
            self.records[topic, lane % self.partitions[topic]] += records


@dataclass(frozen=True)
class Seat:
    """What a stage is given for one partition."""

    partition: int
    table: Table
    partitions: Mapping[str, int]  # of every topic
    secret: bytes  # random, and shared by all workers


class Stage(Protocol):
    """Table writes, outputs and the input position commit together, or the stage is rebuilt.

    So whatever it keeps in memory must follow from its table.
    """

    def step(self, batch: Batch, out: Outbox) -> None: ...

    def due(self, now_ms: int, at_end: bool, hurry: bool) -> bool:
        """Whether it wants a step now, even with no input."""
        return False

    def busy(self) -> bool:
        """Whether some effect of the input so far has yet to be sent."""
        return False

    def close(self) -> None:
        return None


@dataclass(frozen=True)
class StageSpec:
    source: Topic
    changelog: Topic
    build: Callable[[Seat], Stage]
    phase: float | None  # of the pace's period, at which it steps; None is as soon as input comes
    gated: bool = True  # runs only while the broadcast is ready
    ours: bool = False  # the source is written by another stage, so none of it may be missed
    envelopes: bool = False  # it reads more of a record than its value


class Broadcast(Protocol):
    """Compacted topics of one partition, which every worker reads whole."""

    topics: Sequence[Topic]

    def receive(self, topic: str, chunk: Chunk) -> None: ...

    def ready(self) -> bool: ...


@dataclass(frozen=True)
class Topology:
    stages: Sequence[StageSpec]  # upstream first
    broadcast: Broadcast
    notices: Topic  # lasting warnings, by key
    settling: Sequence[Topic]  # the topics of ours that an effect may pass through, in turn
    pace: Pace
