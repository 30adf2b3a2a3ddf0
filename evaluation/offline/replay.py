"""Feeds a learner the rows that it would have served, and each outcome once that has arrived."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from evaluation.batch import Batch, Log
from evaluation.offline.targets import Explorer, Learner
from policies.arrays import Floats

_FIRST_MS = 1_767_225_600_000
_MS_BETWEEN_ROWS = 1000


def in_time_order(log: Log) -> Log:
    """Holds the log in memory. Without times, rows are a second apart and outcomes come at once."""
    batches = list(log())
    if not batches:
        return log
    whole = Batch.joined(batches)
    if "ts" not in whole:
        whole = whole.with_column("ts", _FIRST_MS + _MS_BETWEEN_ROWS * np.arange(len(whole)))
    if "reward_ts" not in whole:
        whole = whole.with_column("reward_ts", pa.array(whole["ts"], mask=whole["reward"] == 0))
    whole = whole.take(np.argsort(whole["ts"], kind="stable"))

    def ordered() -> Iterator[Batch]:
        yield whole

    return ordered


class Replay:
    """Rejection sampling, so that the rows kept are spread as the learner's own traffic would be.

    A row is kept with chance `rate` × its importance weight. Keeping every match instead would
    teach the learner mostly about requests with few candidates.
    """

    def __init__(self, learner: Learner, rate: float, seed: int) -> None:
        self.learner, self.rate, self.kept = learner, rate, 0
        self._rng = np.random.default_rng([seed, 2])
        self._served: list[Batch] = []
        self._waiting: list[Batch] = []
        self._now_ms = 0

    def serve(self, batch: Batch, weights: Floats) -> None:
        kept = self._rng.random(len(batch)) < self.rate * weights * batch.weights
        served = batch.take(kept)
        if isinstance(self.learner, Explorer):
            served = self.learner.marked(served, self._rng)
        self._served.append(served)
        self.kept += int(kept.sum())

    def advance(self, now_ms: int) -> None:
        """Tells the learner all that has happened until now."""
        if not self._served:
            return
        served = Batch.joined(self._served)
        waiting = Batch.joined(self._waiting or [served.take(np.zeros(len(served), bool))])
        changed = waiting.take(waiting.arrives(self._now_ms, now_ms))
        after = Batch.joined([changed, served]).as_of(now_ms)
        self.learner.learn(changed.as_of(self._now_ms), after, now_ms)
        both = Batch.joined([waiting, served])
        self._waiting = [both.take(both.arrives(now_ms, np.iinfo(np.int64).max))]
        self._served, self._now_ms = [], now_ms
