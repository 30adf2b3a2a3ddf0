"""Gauges of each partition that this worker holds. They go when the partition does."""

from contextlib import suppress

from prometheus_client import Gauge

_LABELS = ["topic", "partition"]
READY = Gauge("banditstream_partition_ready", "0 while restoring, 1 while working.", _LABELS)
STATE_BYTES = Gauge("banditstream_state_bytes", "The size of the local table.", _LABELS)


def forget(topic: str, partition: int, *others: Gauge) -> None:
    for gauge in (READY, STATE_BYTES, *others):
        with suppress(KeyError):
            gauge.remove(topic, partition)
