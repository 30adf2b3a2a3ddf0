"""Impressions, and clicks on one in fifty, that reach the worker all at once, as a backlog."""

import asyncio
import time

import numpy as np

from engine.backend import Backend
from streams.kafka import writer

CAMPAIGNS = {
    f"campaign-{n}": {
        "arms": [f"arm-{arm}" for arm in range(10)],
        "context": {"device": "category", "site": "category"},
    }
    for n in range(4)
}
_BATCH = 100_000
_IMPRESSION = (
    b'{"id":"%032x","ts":%d,"campaign":"campaign-%d","arm":"arm-%d","context":{"device":"%s",'
    b'"site":"site-%d"},"propensity":0.1,"slice":"%s","version":17}'
)
_DEVICES = (b"ios", b"android", b"desktop")
# An odd multiplier turns a count into distinct ids that look random, as real ones do.
_SCRAMBLE = 0x9E3779B97F4A7C15F39CC0605CEDC835


class Feed:
    def __init__(self, backend: Backend, total: int) -> None:
        self.sent = 0
        self._backend = backend
        self._start_ms = time.time_ns() // 1_000_000 - total
        self._dice = np.random.default_rng(1)

    def send_up_to(self, count: int) -> None:
        asyncio.run(self._in_one_transaction(count))

    async def _in_one_transaction(self, count: int) -> None:
        assert self._backend.kafka
        producer = writer.make_producer(
            self._backend.kafka,
            compression_type="snappy",
            transactional_id="size-feed",
            transaction_timeout_ms=900_000,
        )
        async with producer, producer.transaction():
            while self.sent < count:
                numbers = range(self.sent, min(self.sent + _BATCH, count))
                self.sent = numbers.stop
                for kind, values in self._events(numbers).items():
                    topic = self._backend.topics.events[kind]
                    for lane in range(topic.partitions):
                        records = [(None, value) for value in values[lane :: topic.partitions]]
                        await writer.send(producer, topic.name, lane, records)

    def _events(self, numbers: range) -> dict[str, list[bytes]]:
        ids = [n * _SCRAMBLE & (1 << 128) - 1 for n in numbers]
        times = [self._start_ms + n for n in numbers]

        def draw(choices: int) -> list[int]:
            return self._dice.integers(choices, size=len(ids)).tolist()

        devices = [_DEVICES[n] for n in draw(len(_DEVICES))]
        slices = [b"policy" if n else b"explore" for n in draw(20)]
        rows = zip(ids, times, draw(4), draw(10), devices, draw(50), slices, strict=True)
        clicked = zip(ids[::50], times[::50], strict=True)
        return {
            "impressions": [_IMPRESSION % row for row in rows],
            "clicks": [b'{"id":"%032x","ts":%d}' % row for row in clicked],
        }
