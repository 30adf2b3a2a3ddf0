"""Every use of a private name of Faust, which is pinned exactly for its sake.

It stands apart from aiokafka's, so that commands other than `run` need not import Faust.
"""

import asyncio
import logging
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from faust.transport.drivers import aiokafka as driver


class ConsumerThread(driver.AIOKafkaConsumerThread):
    """Faust's consumer thread, around a consumer that we configure."""

    logger = logging.getLogger("faust.consumer")  # or Faust's chatter would pass for ours

    def make_consumer(self) -> AIOKafkaConsumer:
        raise NotImplementedError

    @property
    def client(self) -> AIOKafkaConsumer:
        return self._ensure_consumer()

    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> AIOKafkaConsumer:
        return self.make_consumer()

    def verify_event_path(self, now: float, tp: TopicPartition) -> None:
        """Faust would warn that it never commits."""


class Consumer(driver.Consumer):
    """Faust's consumer, without its commits, its seeks and its loop over single records."""

    logger = ConsumerThread.logger
    thread_class: type[ConsumerThread]

    @property
    def thread(self) -> Any:
        return self._thread

    async def deliver(self) -> None:
        raise NotImplementedError

    def _new_consumer_thread(self) -> ConsumerThread:
        return self.thread_class(self, loop=self.loop, beacon=self.beacon)

    async def _drain_messages(self, fetcher: Any) -> None:
        while not (self.should_stop or fetcher.should_stop):
            await self.deliver()

    async def perform_seek(self) -> None:
        """Positions come from the changelog, not from the group."""

    async def commit(self, *_: Any, **__: Any) -> bool:
        return False
