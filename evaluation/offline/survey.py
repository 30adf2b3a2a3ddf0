"""The first pass over a log: its arms, its counts by cell, and whether its propensities hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from evaluation.batch import Batch, Log
from evaluation.errors import Unanswerable
from evaluation.experiments.mismatch import Traffic
from evaluation.offline.moments import Moments, Terms
from evaluation.offline.options import Options
from policies.arrays import Floats, sum_by

MAX_GROUPS = 300_000
MAX_ARMS = 10_000
SAMPLE_ROWS = 200_000
_SUMS = ("rows", "count", "reward", "inverse", "weighted_inverse", "inverse_squared")
_ROUNDING = 0.01  # logs often keep three digits of a propensity


def folded(log: Log, options: Options) -> Iterator[Batch]:
    """The batches, with each row's `fold`: the same on every pass, however rows are batched."""
    rng = np.random.default_rng([options.seed, 0])
    for batch in filter(len, log()):
        yield batch.with_column("fold", (rng.random(len(batch)) * options.folds).astype(np.int8))


@dataclass(frozen=True)
class Survey:
    groups: Batch
    """`_SUMS` by arm, fold, candidates and context, as far as those fit."""
    dropped: tuple[str, ...]
    """The columns that had too many combinations to count by."""
    columns: tuple[str, ...]
    logged: Moments
    """Of the logging policy's own rewards."""
    explored_rows: int
    propensity_range: tuple[float, float]
    share_range: tuple[float, float]
    """Of propensity × candidates, where the candidates are listed."""
    unlisted_range: tuple[float, float]
    """Of the propensity, where they are not."""

    @cached_property
    def arms(self) -> list[str]:
        return sorted(self.groups.labels("arm")[1])

    @property
    def rows(self) -> int:
        return int(self.groups["rows"].sum())

    @property
    def has_propensities(self) -> bool:
        return "propensity" in self.columns

    @property
    def uniform(self) -> bool:
        """Whether every arm was drawn evenly among its candidates."""
        ends = [*self.share_range, *(it * len(self.arms) for it in self.unlisted_range)]
        return self.has_propensities and all(np.isinf(it) or abs(it - 1) < _ROUNDING for it in ends)

    def traffic(self) -> Traffic | None:
        """None where the log cannot be checked against its propensities."""
        if not self.has_propensities or "weight" in self.columns or "candidates" in self.dropped:
            return None
        groups, arms = self.groups, self.groups.arm_indexes(self.arms)
        offers, like = groups.distinct(["candidates"])
        return Traffic(
            tuple(self.arms),
            sum_by(like, groups["rows"], len(offers)) @ offers.eligible(self.arms),
            sum_by(arms, groups["inverse"], len(self.arms)),
            sum_by(arms, groups["inverse_squared"], len(self.arms)),
            self.propensity_range[0],
        )

    def sample(self, log: Log, options: Options) -> Batch:
        """A bounded, even sample, for the models that need rows."""
        rng, share = np.random.default_rng([options.seed, 1]), SAMPLE_ROWS / self.rows
        return Batch.joined(it.take(rng.random(len(it)) < share) for it in folded(log, options))


def survey(log: Log, options: Options) -> Survey:
    parts: list[Batch] = []
    dropped: list[str] = []
    logged, explored, waiting = Moments(), 0, 0
    ranges = [(np.inf, -np.inf)] * 3
    for batch in folded(log, options):
        columns = batch.table.column_names
        keys = [it for it in ("arm", "fold", "candidates", *batch.context_columns) if it in batch]
        counts, rewards = batch.weights, batch["reward"]
        logged += Moments.of(Terms(rewards), rewards, counts)
        explored += int(batch["explored"].sum()) if "explored" in batch else 0
        propensities = batch["propensity"] if "propensity" in batch else np.ones(len(batch))
        sizes = batch.candidate_counts(0)
        seen = (propensities, (propensities * sizes)[sizes > 0], propensities[sizes == 0])
        ranges = [
            (it.min(initial=low), it.max(initial=high))
            for it, (low, high) in zip(seen, ranges, strict=True)
        ]
        inverse = 1 / propensities
        amounts = (np.ones(len(batch)), counts, counts * rewards, inverse, counts * inverse)
        kept = [it for it in keys if it not in dropped]
        parts.append(_summed(batch, kept, [*amounts, inverse**2]))
        waiting += len(parts[-1])
        if waiting > MAX_GROUPS:
            parts, waiting = [_merged(parts, keys, dropped)], 0
    if not parts:
        raise Unanswerable("the log has no decisions to evaluate")
    groups = _merged(parts, keys, dropped)
    return Survey(groups, tuple(dropped), tuple(columns), logged, explored, *ranges)


def _summed(batch: Batch, keys: Sequence[str], amounts: Sequence[Floats]) -> Batch:
    examples, like = Batch(batch.table.select(keys)).distinct(keys)
    for name, amount in zip(_SUMS, amounts, strict=True):
        examples = examples.with_column(name, sum_by(like, amount, len(examples)))
    return examples


def _merged(parts: Sequence[Batch], keys: Sequence[str], dropped: list[str]) -> Batch:
    """Adds to `dropped` the columns with the most values, until the groups fit."""
    groups = Batch.joined(parts)
    if (arms := len(groups.table["arm"].unique())) > MAX_ARMS:
        raise Unanswerable(
            f"the log has over {MAX_ARMS:,} arms ({arms:,}); is `arm` the right column?"
        )
    while True:
        kept = [it for it in keys if it not in dropped]
        groups = _summed(groups, kept, [groups[name] for name in _SUMS])
        if len(groups) <= MAX_GROUPS:
            return groups
        table: pa.Table = groups.table
        dropped.append(max(kept[2:], key=lambda it: len(table[it].unique())))
