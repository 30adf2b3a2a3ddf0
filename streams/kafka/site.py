"""What the parts of a Kafka worker share."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from aiokafka import errors

from streams.kafka.connection import Connection
from streams.stage import Topology

# Faults that pass, or that a restore mends.
_PASSING = (errors.KafkaError, errors.IllegalOperation, TimeoutError, ConnectionError)
_DENIED = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.MessageSizeTooLargeError,
)


@dataclass(frozen=True)
class Site:
    connection: Connection
    group: str
    topology: Topology
    folder: Path
    secret: bytes
    partitions: Mapping[str, int]  # of each topic, when the worker started
    tombstone_ms: Mapping[str, int]
    session_ms: int
    accept_data_loss: bool = False


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def will_pass(error: BaseException) -> bool:
    """Whether trying again can help, as it cannot when the broker denies us."""
    error = first_cause(error)
    denied = isinstance(error, _DENIED) or isinstance(error.__cause__, _DENIED)
    return isinstance(error, _PASSING) and not denied


def now_ms() -> int:
    return time.time_ns() // 1_000_000
