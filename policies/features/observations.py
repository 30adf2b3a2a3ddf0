"""What a feature model is fitted to: rows of a context, an arm, a period and what came of them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from policies.arrays import Flags, Floats, Ints, ratio, sum_by
from policies.evidence import outcome_kinds
from policies.model import Model
from policies.settings import VALUED_GOALS, Goal
from policies.tallies.grids import STEPS, bucket_of, octave_tops
from policies.tallies.ledger import Axis
from policies.tallies.sample import CLICKED, CONVERTED, SHOWN, Sample, twins
from policies.tallies.summary import IMPRESSIONS, LOW_BITS, OTHERS, Summary


@dataclass(frozen=True)
class Observations:
    cells: Ints
    arms: Ints
    periods: Ints
    impressions: Floats
    """In a sample, scaled to the share of outcomes that was kept."""
    outcomes: Floats
    totals: Floats
    """The outcomes again, or their value."""
    costs: Floats
    thinning: Floats
    """The variance that sampling adds to `impressions`."""
    luck: Ints
    """A hash, by which to hold rows out."""

    def __len__(self) -> int:
        return len(self.arms)

    def __getitem__(self, rows: Ints | Flags) -> "Observations":
        return Observations(*(getattr(self, it.name)[rows] for it in fields(self)))

    def trials(self, model: Model) -> Floats:
        """Impressions, each counted as far as it has matured."""
        return self.impressions * for_arms(model.delays.maturity, self.arms, self.periods)

    def weights(self, model: Model) -> Floats:
        """Outcomes from beyond their feed's progress have no trials to stand against yet."""
        due = for_arms(model.delays.maturity, self.arms, self.periods) > 1e-6
        return due * model.stories[0].weights[self.periods]


def for_arms(table: Floats, arms: Ints, *before: Ints) -> Floats:
    """Looks up a table whose last axis is the arms, or has one entry for them all."""
    return table[(*before, np.minimum(arms, table.shape[-1] - 1))]


def tried_arms(summary: Summary) -> dict[str, float]:
    """About how much is known of each arm that has had traffic."""
    known = {name: float(it.impressions) for name, it in summary.totals().items()}
    if summary.sample and OTHERS in known:
        for entry in pc.value_counts(summary.sample.rows["arm"]).to_pylist():
            known[entry["values"]] = max(known.get(entry["values"], 0), entry["counts"])
    return known


def observe_all(
    summary: Summary, arms: Sequence[str], goal: Goal, cap: float
) -> tuple[list[str], Observations]:
    """The cells, and the rows. The tallies serve until they have had to fold some away."""
    tallied, cells = _tallied(summary, arms, goal, cap), list(summary.names[Axis.CELL])
    sample = summary.sample
    if sample is None or not (summary.crowded_fields or OTHERS in summary.names[Axis.ARM]):
        return cells, tallied
    starts = summary.period_starts
    earlier = tallied[starts[tallied.periods] < sample.since_ms]
    later = sample.where(starts[_periods(sample, starts)] >= sample.since_ms)
    more_cells, sampled = _sampled(later, starts, arms, goal, cap)
    if not len(earlier):
        return more_cells, sampled
    sampled = replace(sampled, cells=sampled.cells + len(cells))
    columns = ([getattr(it, name.name) for it in (earlier, sampled)] for name in fields(earlier))
    return cells + more_cells, Observations(*map(np.concatenate, columns))


def observe_explored(
    summary: Summary, arms: Sequence[str], goal: Goal, cap: float
) -> tuple[list[str], Observations]:
    sample = summary.sample or Sample.starting(0)
    return _sampled(sample.where(sample.explored), summary.period_starts, arms, goal, cap)


def _tallied(summary: Summary, arms: Sequence[str], goal: Goal, cap: float) -> Observations:
    ledger, values = summary.cells, summary.values
    outcomes = totals = ledger.counts[:, outcome_kinds(goal)].sum(1).clip(0).astype(float)
    if goal in VALUED_GOALS:
        octaves, most = values[Axis.DETAIL], cap * values.counts[:, 0].clip(0)
        worth = np.clip(octave_tops(octaves) * values.counts[:, 1] / STEPS, -most, most)
        rows = np.searchsorted(ledger.keys, values.keys - octaves)
        totals = sum_by(rows, worth, len(ledger.keys) + 1)[:-1]
    arm = _indexes(pa.array(summary.names[Axis.ARM], pa.string()), arms)[ledger[Axis.ARM]]
    shown, zeros = ledger.counts[:, IMPRESSIONS].clip(0).astype(float), np.zeros(len(arm))
    paid = summary.costs.counts @ np.array([2.0**LOW_BITS, 1]) / 1e6
    costs = sum_by(np.searchsorted(ledger.keys, summary.costs.keys), paid, len(arm) + 1)[:-1]
    amounts = (shown, outcomes, totals, costs, zeros)
    return Observations(ledger[Axis.CELL], arm, ledger[Axis.TIME], *amounts, 0 * arm)[arm >= 0]


def _sampled(
    sample: Sample, starts: Ints, arms: Sequence[str], goal: Goal, cap: float
) -> tuple[list[str], Observations]:
    """Rare outcomes against a thinner sample of impressions: a case-base design."""
    kind = CLICKED if goal == "clicks" else CONVERTED
    known = _indexes(sample.rows["arm"], arms) >= 0
    sample = sample.where(np.isin(sample.kinds, (SHOWN, kind)) & known)
    rows, shown = sample.rows, sample.kinds == SHOWN
    counts = rows["count"].to_numpy().clip(0)
    scale = ratio(sample.chances(kind), sample.chances(SHOWN))
    money = rows["micros"].to_numpy() / 1e6
    keys, first, index = np.unique(
        twins(rows["key"].to_numpy()), return_index=True, return_inverse=True
    )
    impressions, outcomes, worth, costs, thinning = (
        sum_by(index, it, len(keys))
        for it in (
            counts * scale * shown,
            counts * ~shown,
            np.clip(money, -cap * counts, cap * counts) * ~shown,
            money * scale * shown,
            (counts * scale * shown) ** 2 * (1 - sample.chances(SHOWN)),
        )
    )
    cells = rows["cell"].take(first).combine_chunks().dictionary_encode()
    return cells.dictionary.to_pylist(), Observations(
        cells.indices.to_numpy().astype(np.int64),
        _indexes(rows["arm"].take(first), arms),
        _periods(sample, starts)[first],
        impressions,
        outcomes,
        worth if goal in VALUED_GOALS else outcomes,
        costs,
        thinning,
        (keys >> np.uint64(1)).astype(np.int64) % 1024,
    )


def _periods(sample: Sample, starts: Ints) -> Ints:
    return bucket_of(sample.rows["cohort_ms"].to_numpy(), starts)


def _indexes(names: pa.Array, arms: Sequence[str]) -> Ints:
    found = pc.index_in(names, pa.array(arms, names.type)).fill_null(-1)
    return found.to_numpy().astype(np.int64)
