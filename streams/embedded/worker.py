"""Runs every stage in one process, over the embedded log."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from state.lock import try_lock
from state.table import DamagedTableError
from streams import metrics
from streams.embedded.log import EmbeddedLog
from streams.errors import StreamError
from streams.stage import Batch, StageSpec, Topology
from streams.task import Task
from streams.topics import Chunk, Topic

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.05
RETENTION_EVERY_MS = 600_000
STEP_BYTES = 8 << 20


class EmbeddedWorker:
    def __init__(
        self,
        log: EmbeddedLog,
        topology: Topology,
        topics: Sequence[Topic],
        folder: Path,
        state_name: str,
        secret: bytes,
    ) -> None:
        self._log = log
        self._topology = topology
        self._topics = topics
        self._broadcast_positions = dict.fromkeys(topology.broadcast.topics, 0)
        self._stepped_ms: dict[str, int] = {}
        self._cleaned_ms = 0
        self._secret = secret
        self._folder = folder / state_name
        self._replaced: set[str] = set()
        self.tasks: list[Task] = []
        with ExitStack() as stack:
            lock = try_lock(folder)
            if not lock:
                raise StreamError(
                    f"another worker is running in {folder}; the embedded back end takes one. "
                    "Stop it, or use --kafka to run several."
                )
            stack.enter_context(lock)
            stack.callback(self._close_tasks)
            self._follow_broadcast()
            for spec in topology.stages:
                try:
                    task = self._restore(Task(spec, 0, self._folder))
                except DamagedTableError as error:
                    task = self._replace(spec, error)
                self.tasks.append(task)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.close()

    def run(self, stopped: Callable[[], bool]) -> None:
        while not stopped():
            if not self._step_all(hurry=False):
                time.sleep(POLL_SECONDS)

    def run_until_idle(
        self,
        stopped: Callable[[], bool] = lambda: False,
        report: Callable[[int, int], None] = lambda done, total: None,
    ) -> bool:
        """Works off the input that is there now. False if it was stopped first."""
        ends = self._log.ends()
        targets = {it.name: ends[it.spec.source.name] for it in self.tasks if not it.spec.ours}

        def remaining() -> int:
            outside = (task for task in self.tasks if task.name in targets)
            return sum(max(targets[task.name] - (task.position or 0), 0) for task in outside)

        total = remaining()
        while not stopped():
            left = remaining()
            report(total - left, total)
            if not self._step_all(hurry=not left, targets=targets):
                if not left and not any(task.stage and task.stage.busy() for task in self.tasks):
                    return True
                time.sleep(0.002)
        return False

    def _close_tasks(self) -> None:
        for task in self.tasks:
            task.close()

    def _replace(self, spec: StageSpec, error: DamagedTableError) -> Task:
        if spec.source.name in self._replaced:
            raise error  # a disk that keeps damaging files needs a person
        self._replaced.add(spec.source.name)
        logger.warning("%s. Restoring it from the changelog.", error)
        return self._restore(Task(spec, 0, self._folder, fresh=True))

    def _restore(self, task: Task) -> Task:
        changelog = task.spec.changelog
        with ExitStack() as on_failure:
            on_failure.callback(task.close)
            end = self._log.ends()[changelog.name]
            start = task.replay_from(end, self._log.now_ms(), changelog.tombstone_ms)
            for chunk in self._log.read_from(changelog, start):
                task.replay(chunk)
            has_committed = self._log.committed(task.spec.source) is not None
            task.start(self._log.partitions(self._topics), self._secret, has_committed)
            on_failure.pop_all()
        return task

    def _follow_broadcast(self) -> None:
        for topic, position in self._broadcast_positions.items():
            for chunk in self._log.read_from(topic, position):
                self._topology.broadcast.receive(topic.name, chunk)
                self._broadcast_positions[topic] = chunk.position

    def _step_all(self, hurry: bool, targets: dict[str, int] | None = None) -> bool:
        now_ms = self._log.now_ms()
        if now_ms - self._cleaned_ms > RETENTION_EVERY_MS:
            self._cleaned_ms = now_ms
            self._log.enforce_retention(self._topics, now_ms)
        worked = False
        for place, task in enumerate(self.tasks):
            end = self._log.ends()[task.spec.source.name]
            # After the end is noted: events up to it then meet every campaign applied before them.
            self._follow_broadcast()
            if not task.spec.gated or self._topology.broadcast.ready():
                # Campaigns are read past their target, since a new one holds back the other stages.
                target = targets.get(task.name, end) if targets and task.spec.gated else end
                try:
                    worked |= self._step(task, end, target, hurry, patient=targets is None)
                except DamagedTableError as error:
                    task.close()
                    self.tasks[place] = self._replace(task.spec, error)
                    worked = True
        return worked

    def _step(self, task: Task, end: int, target: int, hurry: bool, patient: bool) -> bool:
        assert task.stage
        spec, position, now_ms = task.spec, task.position or 0, self._log.now_ms()
        records = Chunk(position, position)
        pace, stepped_ms = self._topology.pace, self._stepped_ms.get(task.name, 0)
        if not patient or pace.due(spec.phase, stepped_ms, now_ms):
            while records.position < target and records.size < STEP_BYTES:
                records.extend(self._log.fetch(spec.source, records.position))
        at_end = records.position >= end
        if not records.values and not task.stage.due(now_ms, at_end, hurry):
            return False
        if records.size < STEP_BYTES:
            self._stepped_ms[task.name] = now_ms
        pace.stepped(now_ms, 0 if spec.ours else records.size, end - records.position)
        out = task.step(Batch(records, now_ms, now_ms if at_end else None, 1, hurry))
        last = self._log.commit(out.records, spec.source, records.position)
        task.committed(last[spec.changelog.name], now_ms)
        metrics.LAG.labels(spec.source.name, 0).set(max(end - records.position, 0))
        return True
