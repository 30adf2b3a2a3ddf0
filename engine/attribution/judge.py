"""The attribution windows: what each decision has earned, and the fate of its events."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from engine.attribution.decisions import CLICK, NO_IMPRESSION, TermsColumn, outcomes_of
from engine.events.kinds import SKEW_MS
from state.columns import Ints

NONE = np.iinfo(np.int64).max

# Events by kind and fate. Duplicates are not stored, so they are what is left of those received.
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
    fates: Fates


def judge(rows: pa.RecordBatch) -> Verdicts:
    terms, ts = TermsColumn(rows), rows["ts"].to_numpy()
    items, owners = outcomes_of(rows)
    codes, when = terms.codes[owners], items["ts"]
    clicks = items["kind"] == CLICK
    waiting = ts[owners] == NO_IMPRESSION
    delay = when - ts[owners]
    possible = ~waiting & (delay >= -SKEW_MS)

    timely = clicks & possible & (delay <= terms.impression_ms[codes])
    click_ts = np.full(len(rows), NONE)
    np.minimum.at(click_ts, owners[timely], when[timely])

    clicked = click_ts[owners] != NONE
    window = np.where(clicked, terms.conversion_ms[codes], terms.view_ms[codes])
    counted = ~clicks & possible & (delay <= window) & (clicked | (window > 0))
    conversion_ts = np.full(len(rows), NONE)
    np.minimum.at(conversion_ts, owners[counted], when[counted])
    value_micros = np.zeros(len(rows), np.int64)
    np.add.at(value_micros, owners[counted], items["value_micros"][counted])
    last_outcome_ts = np.zeros(len(rows), np.int64)
    np.maximum.at(last_outcome_ts, owners, when)

    masks = {
        ("impressions", "counted"): ts != NO_IMPRESSION,
        ("clicks", "counted"): click_ts != NONE,
        ("clicks", "waiting"): clicks & waiting,
        ("clicks", "late"): clicks & ~waiting & ~timely,
        ("conversions", "counted"): counted,
        ("conversions", "waiting"): ~clicks & waiting,
        ("conversions", "late"): ~clicks & ~waiting & ~counted,
    }
    fates = Counter({fate: int(np.count_nonzero(mask)) for fate, mask in masks.items()})
    return Verdicts(rows, terms, ts, click_ts, conversion_ts, value_micros, last_outcome_ts, fates)
