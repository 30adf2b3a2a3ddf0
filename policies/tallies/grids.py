"""The buckets in which time, delays and values are counted."""

from functools import lru_cache

import numpy as np

from policies.arrays import Floats, Ints
from policies.settings import DAY_MS, HOUR_MS, MINUTE_MS

_M, _H, _D = MINUTE_MS, HOUR_MS, DAY_MS

# Each row: a bucket's width, then the age at which it gives way to the next width, for periods
# and for cohorts. Each width divides the next, so a bucket only ever merges into a wider one and
# coarsening early or late ends the same. No period is narrower than the cohorts in it.
_TIERS = (
    (_M, 2 * _M, 20 * _M),
    (5 * _M, 10 * _M, _H),
    (15 * _M, 30 * _M, 4 * _H),
    (_H, 8 * _H, 36 * _H),
    (3 * _H, 30 * _H, 16 * _D),
    (6 * _H, 2 * _D, 32 * _D),
    (_D, 10 * _D, 48 * _D),
    (4 * _D, 24 * _D, 64 * _D),
    (16 * _D, 48 * _D, 80 * _D),
)


def period_starts(now_ms: int, fences: tuple[int, ...] = ()) -> Ints:
    """The coarse buckets, for counts by context. The first holds all that is older."""
    return _starts(now_ms // _M * _M, 1, fences)


def cohort_starts(now_ms: int, fences: tuple[int, ...] = ()) -> Ints:
    """The fine buckets, from which ages are measured."""
    return _starts(now_ms // _M * _M, 2, fences)


@lru_cache(maxsize=64)
def _starts(now_ms: int, column: int, fences: tuple[int, ...]) -> Ints:
    parts, end = [np.array([0, *(it for it in fences if it <= now_ms)], np.int64)], now_ms + _M
    for tier, wider in zip(_TIERS, (*_TIERS[1:], _TIERS[-1]), strict=True):
        start = max(0, (now_ms - tier[column]) // wider[0] * wider[0])
        parts.append(np.arange(start, end, tier[0]))
        end = start
    return np.unique(np.concatenate(parts))


def bucket_of(times_ms: Ints, starts: Ints) -> Ints:
    return np.maximum(np.searchsorted(starts, times_ms, side="right") - 1, 0)


DELAY_EDGES_MS = np.array(
    [0]
    + [1000 * seconds for seconds in (1, 2, 5, 10, 20, 30)]
    + [_M * minutes for minutes in (1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90)]
    + [_H * hours for hours in (2, 3, 4, 6, 8, 12, 18, 24, 36)]
    + [_D * days for days in (2, 3, 4, 5, 7, 10, 14, 21, 30, 45, 60, 90, 180, 366)]
)
"""A delay on an edge is in the bin below it, as an outcome on a window's bound is within it."""
DELAY_BINS = len(DELAY_EDGES_MS) - 1

STEPS = 1024
"""A place within a bin is a whole number of steps, so that its sums are exact in any order."""


def bin_delays(delays_ms: Ints) -> tuple[Ints, Ints]:
    """Each delay's bin, and its place there."""
    delays_ms = np.clip(delays_ms, 0, DELAY_EDGES_MS[-1])
    bins = np.maximum(np.searchsorted(DELAY_EDGES_MS, delays_ms) - 1, 0)
    return bins, (delays_ms - DELAY_EDGES_MS[bins]) * STEPS // np.diff(DELAY_EDGES_MS)[bins]


def bin_values(values_micros: Ints) -> tuple[Ints, Ints]:
    """Each value's octave, counted from 64 and signed, and its size in steps of that octave."""
    fractions, exponents = np.frexp(values_micros.astype(np.float64))
    steps = np.rint(np.abs(fractions) * STEPS).astype(np.int64)
    return 64 + np.sign(values_micros) * exponents, steps


def octave_tops(octaves: Ints) -> Floats:
    """The signed value, in whole units, at which each octave ends."""
    return np.sign(octaves - 64) * np.exp2(np.abs(octaves - 64)) / 1e6
