"""The life of one assigned partition: fence, restore, then step and commit until a fault.

After any fault the outcome of the last commit is unknown, so all that was staged is dropped and
the life starts again. The changelog then says what happened.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

from aiokafka import TopicPartition

from state.table import DamagedTableError
from streams import gauges, metrics
from streams.errors import Postponed, StreamError
from streams.kafka import reader
from streams.kafka.admin import Admin
from streams.kafka.internals import End
from streams.kafka.site import Site, first_cause, now_ms, will_pass
from streams.kafka.writer import Transactor
from streams.stage import Batch, StageSpec
from streams.task import Task
from streams.topics import Chunk, Record

logger = logging.getLogger(__name__)

# A step runs at once when this much waits, and no more is fetched until it has.
STEP_BYTES = 6 << 20
# Commit markers alone are worth a commit only now and then, to bring the lag to zero.
MARKER_LINGER_MS = 5_000
# Postponed input is offered again after a wait that doubles, between these.
MIN_POSTPONE_MS, MAX_POSTPONE_MS = 50, 2_000


class Owner:
    def __init__(
        self, site: Site, spec: StageSpec, source: TopicPartition, wants_input: Callable[[], None]
    ) -> None:
        self.source = source
        self.spec = spec
        self.task: Task | None = None
        self.input: Chunk | None = None  # what waits for the next step; None while restoring
        self.seek = False  # the consumer must go to `input.position`
        self.end: End | None = None
        self.partitions = site.partitions[source.topic]
        self.hurry = False
        self._site = site
        self._wants_input = wants_input
        self._wake = asyncio.Event()
        self._stepped_ms = self._postponed_ms = self._retry_ms = 0
        self._committing = self._doubt = self._leaving = False
        self._notices: list[Record] = []

    @property
    def hungry(self) -> bool:
        return self.input is not None and self.input.size < STEP_BYTES

    @property
    def postponed(self) -> bool:
        return bool(self._postponed_ms)

    @property
    def settled(self) -> bool:
        """Whether all effects of the input committed so far are committed too."""
        stage = self.task.stage if self.task and self.input else None
        return bool(stage and self._stepped_ms and not self._committing and not stage.busy())

    def offer(self, chunk: Chunk) -> None:
        """Takes only what follows on exactly, so nothing that Faust drops or repeats matters."""
        if self.input is None or self.seek:
            return
        if chunk.start == self.input.position:
            self.input.extend(chunk)
        else:
            self._doubt = self.seek = True
        self.nudge()

    def nudge(self) -> None:
        if self._doubt or self._due():
            self._wake.set()

    def leave(self) -> bool:
        """Asks `run` to end. True if a commit is under way, which is worth a short wait."""
        self._leaving = True
        self._wake.set()
        return self._committing

    async def run(self) -> None:
        try:
            await self._live_again_and_again()
        finally:
            gauges.forget(*self.source, metrics.LAG)

    async def _live_again_and_again(self) -> None:
        damaged = False
        while not self._leaving:
            gauges.READY.labels(*self.source).set(0)
            try:
                async with AsyncExitStack() as stack:
                    await self._live(stack, discard=damaged)
            except Exception as error:
                if not will_pass(error) and (damaged or not isinstance(error, DamagedTableError)):
                    raise first_cause(error) from None
                damaged = isinstance(error, DamagedTableError)
                metrics.RESTARTS.labels(self.source.topic).inc()
                logger.warning("%s-%d: %r; restoring", *self.source, first_cause(error))
                # If we were fenced for good reason, the next heartbeat takes the partition away.
                await asyncio.sleep(self._site.session_ms / 5_000)

    async def _live(self, stack: AsyncExitStack, discard: bool) -> None:
        transactor = Transactor(self._site.connection, self._site.group, self.source)
        stack.push_async_callback(transactor.close)
        await transactor.fence()
        task = self.task = Task(self.spec, self.source.partition, self._site.folder, fresh=discard)
        stack.callback(self._close, task)
        await self._restore(task)
        position = await self._check_input(task.position)
        self.input, self.seek, self._doubt = Chunk(position, position), True, False
        self._wants_input()
        while not (self._leaving or transactor.worn_out):
            if self._doubt:
                self._doubt = False
                self.input.position = await self._check_input(self.input.position)
                self.seek = True
            elif self._due():
                await self._step(task, transactor)
            else:
                self._wake.clear()
                await self._wake.wait()

    def _close(self, task: Task) -> None:
        self.task = self.input = self.end = None
        self._committing, self._stepped_ms, self._notices = False, 0, []
        task.close()

    async def _restore(self, task: Task) -> None:
        site, name = self._site, self.spec.changelog.name
        changelog = TopicPartition(name, self.source.partition % site.partitions[name])
        # Asked first: an offset committed by now has its checkpoint within the span below.
        async with Admin.connect(site.connection) as admin:
            has_committed = self.source in await admin.committed(site.group)
        span = (await reader.bounds(site.connection, [changelog]))[changelog]
        position = task.replay_from(span.stop, now_ms(), site.tombstone_ms[name])
        if position < span.start:
            raise task.changelog_lost(f"has lost its records before offset {span.start}")
        if position < span.stop:
            async with aclosing(
                reader.follow(site.connection, {changelog: position}, 100)
            ) as fetches:
                async for chunks in fetches:
                    if chunk := chunks.get(changelog):
                        task.replay(chunk)
                        if chunk.position >= span.stop:
                            break
        # Rebuilding an index takes seconds, which the other partitions need not wait for.
        building = asyncio.ensure_future(
            asyncio.to_thread(task.start, site.partitions, site.secret, has_committed)
        )
        try:
            await asyncio.shield(building)
        except asyncio.CancelledError:
            task.table.interrupt()
            await asyncio.gather(building, return_exceptions=True)
            raise

    async def _check_input(self, position: int | None) -> int:
        """Where to read on from, provided that the input is still there."""
        span = (await reader.bounds(self._site.connection, [self.source]))[self.source]
        if position is None:
            position = 0 if self.spec.ours else span.start
        if span.start <= position <= span.stop:
            return position
        name = f"{self.source.topic}-{self.source.partition}"
        if position < span.start:
            loss = f"{name}: offsets {position} to {span.start - 1} were deleted before being read"
        else:
            loss = f"{name} ends at offset {span.stop}, but was read to {position}: it was replaced"
        if not self._site.accept_data_loss:
            raise StreamError(
                f"{loss}. Counts would be incomplete. To go on regardless, run once with "
                "--accept-data-loss, then send the missing events again."
            )
        logger.error("%s; going on from offset %d, as asked", loss, span.start)
        self._notices.append((f"{name}@{position}".encode(), f"{loss}.".encode()))
        return span.start

    def _at_end(self) -> bool:
        return bool(self.input and self.end and self.input.position >= self.end.offset)

    def _due(self) -> bool:
        if not (self.input and self.task and self.task.stage) or self._committing:
            return False
        if self.spec.gated and not self._site.topology.broadcast.ready():
            return False
        now = now_ms()
        if self.postponed:
            return now >= self._retry_ms
        if not self.hungry and self._site.topology.pace.gives_way(self._stepped_ms, now):
            return False
        news = self.input.position != self.task.position
        if news and (self.hurry or not self.hungry or self._lingered(now)):
            return True
        return not self._stepped_ms or self.task.stage.due(now, self._at_end(), self.hurry)

    def _lingered(self, now: int) -> bool:
        if not (self.input and self.input.values):
            return now >= self._stepped_ms + MARKER_LINGER_MS
        return self._site.topology.pace.due(self.spec.phase, self._stepped_ms, now)

    async def _step(self, task: Task, transactor: Transactor) -> None:
        assert self.input
        at_end_ms = self.end.seen_ms if self.end and self._at_end() else None
        self._stepped_ms, position = now_ms(), self.input.position
        batch = Batch(self.input, self._stepped_ms, at_end_ms, self.partitions, self.hurry)
        left = self.end.offset - position if self.end else 0
        size = self.input.size
        try:
            out = task.step(batch)
            self.input, self._postponed_ms = Chunk(position, position), 0
        except Postponed:
            self._postponed_ms = min(2 * self._postponed_ms or MIN_POSTPONE_MS, MAX_POSTPONE_MS)
            self._retry_ms, position = batch.now_ms + self._postponed_ms, self.input.start
            if not (task.stage and task.stage.due(batch.now_ms, False, self.hurry)):
                return
            out = task.step(replace(batch, records=Chunk(position, position), at_end_ms=None))
        self._site.topology.pace.stepped(batch.now_ms, 0 if self.spec.ours else size, left)
        self._committing = True
        self._wants_input()
        out.send(self._site.topology.notices.name, 0, self._notices)
        last = await transactor.commit(out.records, position)
        name = self.spec.changelog.name
        task.committed(last[name, self.source.partition % self._site.partitions[name]], now_ms())
        self._committing, self._notices = False, []
        if self.end:
            metrics.LAG.labels(*self.source).set(max(self.end.offset - position, 0))
