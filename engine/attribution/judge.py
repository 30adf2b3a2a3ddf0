"""The attribution windows: what each decision has earned, and the fate of its events."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from engine.attribution import outcomes as states
from engine.attribution.decisions import NO_IMPRESSION, TermsColumn
from engine.attribution.outcomes import Outcomes, outcomes_of, run_starts
from engine.events.kinds import SKEW_MS
from state.columns import Ints

NONE = np.iinfo(np.int64).max

# Events by kind and fate. Duplicates are not stored, so they are what is left of those received.
# `retracted` and `other_type` are no fates, but the counted conversions that earn nothing.
Fates = Counter[tuple[str, str]]


@dataclass(frozen=True)
class Verdicts:
    rows: pa.RecordBatch
    terms: TermsColumn
    ts: Ints
    click_ts: Ints  # of the click that counts, or NONE
    conversion_ts: Ints  # of the first conversion that counts, or NONE
    value_micros: Ints
    last_outcome_ts: Ints
    conversions: Outcomes  # all of them, whatever their fate
    fates: Fates


def judge(rows: pa.RecordBatch) -> Verdicts:
    terms, ts = TermsColumn(rows), rows["ts"].to_numpy()
    outcomes = outcomes_of(rows)
    last_outcome_ts = np.zeros(len(rows), np.int64)
    np.maximum.at(last_outcome_ts, outcomes.owners, outcomes.items["ts"])
    are_clicks = outcomes.items["kind"] == states.CLICK
    conversions = outcomes.pick(~are_clicks)

    fates = Counter({("impressions", "counted"): _count(ts != NO_IMPRESSION)})
    click_ts = _judge_clicks(outcomes.pick(are_clicks), ts, terms, fates)
    conversion_ts, value = _judge_conversions(conversions, ts, click_ts, terms, fates)
    return Verdicts(
        rows, terms, ts, click_ts, conversion_ts, value, last_outcome_ts, conversions, fates
    )


def _judge_clicks(clicks: Outcomes, ts: Ints, terms: TermsColumn, fates: Fates) -> Ints:
    when, owners = clicks.items["ts"], clicks.owners
    waiting, delay = ts[owners] == NO_IMPRESSION, when - ts[owners]
    timely = ~waiting & (delay >= -SKEW_MS) & (delay <= terms.impression_ms[terms.codes[owners]])
    click_ts = np.full(len(ts), NONE)
    np.minimum.at(click_ts, owners[timely], when[timely])
    fates["clicks", "counted"] = _count(click_ts != NONE)
    fates["clicks", "waiting"] = _count(waiting)
    fates["clicks", "late"] = _count(~waiting & ~timely)
    return click_ts


def _judge_conversions(
    conversions: Outcomes, ts: Ints, click_ts: Ints, terms: TermsColumn, fates: Fates
) -> tuple[Ints, Ints]:
    """An order is the revisions of one conversion. It happened when the earliest says it did."""
    items, owners = conversions
    # One that came both by id and by user is stored twice.
    items, owners = conversions.pick(run_starts(owners, items["key"], items["revision"]))
    orders = np.cumsum(run_starts(owners, items["key"])) - 1
    start, codes, clicked = ts[owners], terms.codes[owners], click_ts[owners] != NONE
    waiting, refused = start == NO_IMPRESSION, items["standing"] == states.REFUSED
    joined = ~waiting & ~refused

    happened = np.full(len(items), NONE)
    np.minimum.at(happened, orders[joined], items["ts"][joined])
    delay = happened[orders] - start
    window = np.where(clicked, terms.conversion_ms[codes], terms.view_ms[codes])
    timely = joined & (delay >= -SKEW_MS) & (delay <= window) & (clicked | (window > 0))
    timely &= items["ts"] - start <= terms.refund_ms[codes]
    latest = np.flatnonzero(timely)[run_starts(orders[timely])]
    standing = items["standing"][latest]

    earning = latest[standing == states.EARNING]
    conversion_ts, value_micros = np.full(len(ts), NONE), np.zeros(len(ts), np.int64)
    np.minimum.at(conversion_ts, owners[earning], happened[orders[earning]])
    np.add.at(value_micros, owners[earning], items["worth_micros"][earning])
    fates["conversions", "counted"] = len(latest)
    fates["conversions", "retracted"] = _count(standing == states.RETRACTED)
    fates["conversions", "other_type"] = _count(standing == states.OTHER_TYPE)
    fates["conversions", "waiting"] = _count(waiting)
    fates["conversions", "invalid"] = _count(refused)
    fates["conversions", "late"] = _count(joined & ~timely)
    return conversion_ts, value_micros


def _count(flags: NDArray[np.bool_]) -> int:
    return int(np.count_nonzero(flags))
