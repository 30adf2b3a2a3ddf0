"""What a change of decisions means for the learner: the new state of each, minus the old."""

import numpy as np
import pyarrow as pa

from engine.attribution.decisions import NO_IMPRESSION
from engine.attribution.judge import NONE, Verdicts
from engine.events.kinds import SLICES
from policies.settings import MINUTE_MS
from policies.tallies import TALLY_SCHEMA
from state import columns
from state.hashing import group_by_key

CAMPAIGN_TALLY_SCHEMA = TALLY_SCHEMA.insert(0, pa.field("campaign", columns.LABEL))


def signed_tallies(before: Verdicts, after: Verdicts) -> pa.RecordBatch:
    return columns.concat([_tally(before, -1), _tally(after, +1)], CAMPAIGN_TALLY_SCHEMA)


def _tally(verdicts: Verdicts, sign: int) -> pa.RecordBatch:
    rows, ts = verdicts.rows, verdicts.ts
    labels = {
        "campaign": verdicts.terms.campaigns(),
        "arm": rows["arm"],
        "cell": rows["cell"],
        "slice": columns.labels(rows["slice"].to_numpy(), SLICES),
        "group": rows["group"],
    }
    numbers = {
        "cohort_ms": ts // MINUTE_MS * MINUTE_MS,
        "click_delay_ms": _delays(verdicts.click_ts, ts),
        "conversion_delay_ms": _delays(verdicts.conversion_ts, ts),
        "value_micros": verdicts.value_micros,
    }
    keys = np.stack([*map(columns.codes_of, labels.values()), *numbers.values()])
    firsts, groups = group_by_key(keys)
    sums = {name: np.zeros(len(firsts), np.int64) for name in ("decisions", "cost_micros")}
    np.add.at(sums["decisions"], groups, np.where(ts == NO_IMPRESSION, 0, sign))
    np.add.at(sums["cost_micros"], groups, sign * rows["cost_micros"].to_numpy())
    served = np.flatnonzero(sums["decisions"])
    tallies = pa.record_batch(labels | numbers).take(firsts[served])
    for name, column in sums.items():
        tallies = tallies.append_column(name, pa.array(column[served]))
    return tallies.select(CAMPAIGN_TALLY_SCHEMA.names)


def _delays(outcome_ts: columns.Ints, ts: columns.Ints) -> columns.Ints:
    return np.where(outcome_ts == NONE, -1, np.maximum(outcome_ts - ts, 0))
