"""Derives `MEASURE_SCHEMA` rows from a change of decisions. This runs for every impression."""

import numba
import numpy as np
import orjson
import pyarrow as pa

from banditstream.values import as_category
from engine.attribution.decisions import NO_IMPRESSION
from engine.attribution.judge import NONE, Verdicts
from engine.events.kinds import SLICES
from engine.experiments.measures import MEASURE_SCHEMA, NO_PROPENSITY, USERS, WEIGHED, Sum
from evaluation.experiments.buckets import BUCKETS
from policies.arrays import Flags, Floats, Ints
from policies.settings import HOUR_MS
from state import columns
from state.hashing import group_by_key

_FALLBACK = SLICES.index("fallback")
_WIDTH = len(Sum)
_OFFER = 0xFF  # a kind of this module's own, whose label is a list of candidates
_UNLISTED, _LISTED, _UNREAD = range(3)
# Reading candidates is slow, so where they vary widely the mismatch test has only a sample.
_OFFER_BYTES = 16_000
_OFFER_BYTES_A_ROW = 0.5
# A smaller one is a fault in the log, and its weight would swamp every sum.
_LEAST_PROPENSITY = 1e-10


def signed_measures(before: Verdicts, after: Verdicts, known: Flags) -> pa.RecordBatch:
    """`known` marks the rows of `after` whose impression had been counted already."""
    parts = [*_measure(before, -1.0, np.zeros(len(before.ts), bool)), *_measure(after, 1.0, ~known)]
    return columns.concat(parts, MEASURE_SCHEMA)


def _measure(verdicts: Verdicts, sign: float, new: Flags) -> list[pa.RecordBatch]:
    rows = verdicts.rows
    if not len(rows):
        return []
    groups, offers = rows["group"].dictionary, rows["offer"].dictionary
    keys, sums = _sum_rows(
        (verdicts.terms.codes, *(columns.codes_of(rows[it]) for it in ("group", "arm", "offer"))),
        verdicts.ts,
        rows["slice"].to_numpy(),
        rows["propensity"].to_numpy(),
        rows["user"].to_numpy(),
        (verdicts.click_ts, verdicts.conversion_ts, verdicts.value_micros),
        rows["cost_micros"].to_numpy(),
        np.diff(columns.parts(groups)[0]) > 0,
        _which_to_read(offers, columns.codes_of(rows["offer"])[new]),
        new,
        sign,
    )
    campaigns = pa.array([it.campaign for it in verdicts.terms.distinct]).dictionary_encode()
    campaign, label = columns.codes_of(campaigns)[keys[:, 0] >> 32], keys[:, 0] & 0xFFFFFFFF
    group, hour, kind = keys[:, 1] >> 40, keys[:, 1] >> 8 & 0xFFFFFFFF, keys[:, 1] & 0xFF

    def batch(places: Ints, arms: pa.DictionaryArray, kinds: Ints, sums: Floats) -> pa.RecordBatch:
        found = [
            columns.labels(campaign[places], campaigns.dictionary),
            columns.labels(group[places], groups),
            arms,
            kinds,
            hour[places],
            pa.FixedSizeListArray.from_arrays(sums.ravel(), _WIDTH),
        ]
        return pa.record_batch(found, schema=MEASURE_SCHEMA)

    by_arm, by_user, by_offer = (
        np.flatnonzero(it)
        for it in (kind < USERS, (kind >= USERS) & (kind < _OFFER), kind == _OFFER)
    )
    arms = columns.labels(label[by_arm], rows["arm"].dictionary)
    parts = [batch(by_arm, arms, kind[by_arm], sums[by_arm])]
    if len(by_user):
        parts.append(
            batch(by_user, columns.labels(0 * by_user, [""]), kind[by_user], sums[by_user])
        )
    if len(by_offer):
        owners, names = _candidates(offers, label[by_offer])
        places = by_offer[owners]
        each = np.stack([campaign[places], group[places], hour[places], columns.codes_of(names)])
        firsts, like = group_by_key(each)
        eligible = np.zeros((len(firsts), _WIDTH))
        eligible[:, Sum.ELIGIBLE] = np.bincount(like, sums[places, Sum.ROWS], len(firsts))
        parts.append(batch(places[firsts], names.take(firsts), 0 * firsts + WEIGHED, eligible))
    return parts


def _which_to_read(offers: pa.Array, used: Ints) -> Ints:
    """Chosen without regard to the arm that was drawn, so that the sample is fair."""
    offsets, data = columns.parts(offers)
    lengths = np.diff(offsets)
    listed = lengths > len("[]")
    listed[listed] = data[offsets[:-1][listed]] == ord("[")
    room = _OFFER_BYTES + _OFFER_BYTES_A_ROW * len(used)
    if lengths.sum() > room:
        lengths *= np.bincount(used, minlength=len(offers)) > 0
    fits = np.cumsum(lengths) - lengths <= room
    return np.where(listed, np.where(fits, _LISTED, _UNREAD), _UNLISTED)


def _candidates(offers: pa.Array, codes: Ints) -> tuple[Ints, pa.DictionaryArray]:
    """Every candidate of these offers, and the place in `codes` that it belongs to."""
    distinct, like = np.unique(codes, return_inverse=True)
    lists = [list(dict.fromkeys(orjson.loads(it))) for it in offers.take(distinct).to_pylist()]
    lists = [[it if type(it) is str else as_category(it) or "" for it in some] for some in lists]
    listed = pa.array(lists, pa.list_(pa.string())).take(like)
    owners = np.repeat(np.arange(len(codes)), np.diff(listed.offsets.to_numpy()))
    return owners, listed.flatten().dictionary_encode()


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _sum_rows(
    labels: tuple[Ints, ...],
    ts: Ints,
    slices: Ints,
    propensities: Floats,
    users: Ints,
    outcomes: tuple[Ints, Ints, Ints],
    cost_micros: Ints,
    named_groups: Flags,
    reading: Ints,
    new: Flags,
    sign: float,
) -> tuple[Ints, Floats]:
    """Each row adds to its arm, to its list of candidates, and to its user's bucket.

    A key is two integers: terms and label; and group, hour and kind.
    """
    terms, groups, arms, offers = labels
    click_ts, conversion_ts, value_micros = outcomes
    size = 16
    while size < 4 * len(ts):
        size *= 2
    slots, used = np.zeros(size, np.int32), 0  # places from 1
    keys, sums = np.empty((3 * len(ts), 2), np.int64), np.empty((3 * len(ts), _WIDTH))
    for row in range(len(ts)):
        if ts[row] == NO_IMPRESSION or slices[row] == _FALLBACK:
            continue
        weighed, offer = propensities[row] >= _LEAST_PROPENSITY, reading[offers[row]]
        when = np.int64(groups[row]) << 40 | ts[row] // HOUR_MS << 8
        for part in range(3):
            weight, label = 1.0, 0
            if part == 0:
                kind, label = WEIGHED if weighed else NO_PROPENSITY, arms[row]
                weight = 1.0 / np.float64(propensities[row]) if weighed else 1.0
            elif part == 1 and weighed and new[row] and offer == _LISTED:
                kind, label = _OFFER, offers[row]
            elif part == 2 and named_groups[groups[row]]:
                kind = USERS + (users[row] % BUCKETS if users[row] else BUCKETS)
            else:
                continue
            first, second = np.int64(terms[row]) << 32 | label, when | kind
            mixed = (first * 0x2545F4914F6CDD1D ^ second) * 0x369DEA0F31A53F85
            slot = (mixed ^ mixed >> 29) >> 20 & size - 1
            while slots[slot] and (
                keys[slots[slot] - 1, 0] != first or keys[slots[slot] - 1, 1] != second
            ):
                slot = slot + 1 & size - 1
            if not slots[slot]:
                keys[used, 0], keys[used, 1], sums[used] = first, second, 0.0
                used += 1
                slots[slot] = used
            at, once, twice = slots[slot] - 1, sign * weight, sign * weight * weight
            _add(sums, at, Sum.ROWS.value, sign, once)
            sums[at, Sum.WW.value] += twice
            if click_ts[row] != NONE:
                _add(sums, at, Sum.CLICKS_W.value, once, twice)
            if cost_micros[row]:
                cost = cost_micros[row] * 1e-6
                both = cost * value_micros[row] * 1e-6
                _add(sums, at, Sum.COST_W.value, once * cost, twice * cost)
                _add(sums, at, Sum.COST_SQUARED_W.value, once * cost**2, twice * cost**2)
                _add(sums, at, Sum.COST_VALUE_W.value, once * both, twice * both)
            if conversion_ts[row] != NONE:
                value = value_micros[row] / 1e6
                _add(sums, at, Sum.CONVERSIONS_W.value, once, twice)
                _add(sums, at, Sum.VALUE_W.value, once * value, twice * value)
                _add(sums, at, Sum.VALUE_SQUARED_W.value, once * value**2, twice * value**2)
            if part == 0 and weighed and new[row] and offer != _UNREAD:
                column = Sum.LISTED_ROWS.value if offer == _LISTED else Sum.UNLISTED_ROWS.value
                _add(sums, at, column, sign, once)
                sums[at, column + 2] += twice
    return keys[:used], sums[:used]


@numba.njit(cache=True, inline="always")
def _add(sums: Floats, row: int, column: int, first: float, second: float) -> None:
    sums[row, column] += first
    sums[row, column + 1] += second
