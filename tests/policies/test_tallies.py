import numpy as np
import pyarrow as pa
import pytest

from policies.settings import DAY_MS, HOUR_MS, MINUTE_MS
from policies.tallies import ArmTotals, Tallies, limits
from policies.tallies.grids import bucket_of, cohort_starts, period_starts
from policies.tallies.ledger import Axis
from tests.learning.traffic import T0, clicked, row, table, tallied


def history(seed, size=600):
    """Each decision's changes, as (time, rows): its impression, click and conversion."""
    rng = np.random.default_rng(seed)
    changes = []
    for _ in range(size):
        at = int(rng.uniform(0, 1) ** 0.3 * 120 * DAY_MS)
        where = {"arm": f"arm{rng.integers(4)}", "at": at, "context": {"n": int(rng.integers(9))}}
        where["slice"] = rng.choice(["", "explore", "policy"])
        state = {}
        changes.append((at, [row(**where)]))
        for update in (
            {"click": int(rng.integers(HOUR_MS))},
            {"conversion": HOUR_MS + int(rng.integers(5 * DAY_MS)), "value": rng.normal(5, 9)},
        ):
            if rng.random() < 0.5:
                rows = [row(decisions=-1, **where, **state), row(**where, **state | update)]
                changes.append((at + next(iter(update.values())), rows))
                state |= update
    return sorted(changes, key=lambda change: change[0])


def summed(batches):
    tallies = Tallies()
    for now, rows in batches:
        tallies = Tallies.from_bytes(tallies.add(table(rows), T0 + now).to_bytes())
    return tallies


def in_batches(changes, size, now=None):
    parts = (changes[start : start + size] for start in range(0, len(changes), size))
    return [(now or part[-1][0], [it for _, rows in part for it in rows]) for part in parts]


@pytest.mark.parametrize("seed", range(3))
def test_a_backfill_in_any_order_ends_as_the_live_run_did(seed):
    changes = history(seed)
    end = changes[-1][0]
    live = summed(in_batches(changes, 20))
    shuffled = [changes[at] for at in np.random.default_rng(seed).permutation(len(changes))]
    impressions_first = sorted(changes, key=lambda change: len(change[1]))
    assert summed(in_batches(shuffled, 77, end)) == live
    assert summed([*in_batches(impressions_first, 100, now=1), (end, [])]) == live
    assert summed(in_batches(changes[1:], 20)) != live


def test_rows_that_wait_to_be_summed_give_the_same_tallies():
    batches = in_batches(history(0), 10)
    tallies = Tallies()
    for now, rows in batches:
        tallies = tallies.add(table(rows), T0 + now)
    assert tallies == summed(batches)


def test_adding_leaves_the_original_alone():
    first = tallied([row("red", 5)])
    second = first.add(table([row("red", 2)]), T0)
    assert (second.totals()["red"].impressions, first.totals()["red"].impressions) == (7, 5)


def test_totals_are_exact_beyond_64_bits():
    big = (*row("red", 1000, click=1, conversion=2)[:7], 2**62 + 1, 1000, 0)
    tallies = tallied([big, row("red", 3, conversion=9, value=-0.000001), row("red", 10**10)])
    value = 1000 * (2**62 + 1) - 3
    assert tallies.totals() == {"red": ArmTotals(10**10 + 1003, 1000, 1000, 3, value)}


def test_totals_of_one_slice():
    tallies = tallied([row("red", 5, slice="explore"), row("red", 9), row("blue", 2)])
    assert tallies.totals("explore") == {"red": ArmTotals(5)}


def test_a_withdrawn_impression_leaves_no_trace():
    wrong = {"arm": "blue", "context": {"site": "a"}}
    tallies = Tallies.from_bytes(tallied([row("red"), row(**wrong)]).to_bytes())
    assert tallies.add(table([row(decisions=-1, **wrong)]), T0) == tallied([row("red")])


def test_chunks_and_unused_dictionary_entries_make_no_difference():
    rows = clicked("red", 9, 2) + clicked("blue", 7, 1)
    padded = pa.concat_tables([table([*rows, row("unused")]).slice(0, 2), table(rows[2:])])
    assert Tallies().add(padded, T0) == tallied(rows)


def test_size_is_flat_under_steady_traffic():
    tallies, sizes = Tallies(), {}
    for day in range(0, 800, 4):
        rows = [it for at in range(4) for it in clicked("red", 90, 3, at=(day + at) * DAY_MS)]
        tallies = tallies.add(table(rows), T0 + (day + 4) * DAY_MS)
        sizes[day] = len(tallies.summary.cells.keys) + len(tallies.summary.cohorts.keys)
    assert max(sizes[day] for day in sizes if day > 200) <= max(
        sizes[day] for day in range(100, 200, 4)
    )


def test_buckets_only_ever_merge_and_cohorts_lie_within_periods():
    for now in T0 + np.random.default_rng(0).integers(0, 100 * DAY_MS, 300):
        assert set(period_starts(now)) <= set(cohort_starts(now))
        for starts in (period_starts, cohort_starts):
            earlier, later = starts(now), starts(now + 7 * MINUTE_MS)
            assert set(later[later <= earlier[-1]]) <= set(earlier)
            assert earlier[bucket_of(now, earlier)] == now // MINUTE_MS * MINUTE_MS


def test_an_id_like_field_is_folded_and_the_others_are_kept():
    tallies, size = Tallies(), limits.MAX_FIELD_VALUES
    for batch in range(5):
        users = range(batch * size, (batch + 1) * size)
        rows = [row("red", context={"user": f"u{it}", "os": f"os{it % 2}"}) for it in users]
        tallies = tallies.add(table([*rows, row("red", 50, context={"user": "regular"})]), T0)
        assert len(tallies.summary.names[Axis.CELL]) <= size + 3
    cells = set(tallies.summary.names[Axis.CELL])
    assert {'{"os":"os0"}', '{"os":"os1"}', '{"user":"regular"}'} <= cells
    assert tallies.summary.crowded_fields == ("user",)
    assert tallies.totals()["red"].impressions == 5 * (size + 50)
    assert tallies.summary.cells.counts[:, 0].sum() == 5 * (size + 50)


def test_too_many_combinations_lose_their_widest_field():
    contexts = [{"site": f"s{a}", "city": f"c{b}"} for a in range(300) for b in range(100)]
    summary = tallied([row("red", context=context) for context in contexts]).summary
    assert len(summary.names[Axis.CELL]) <= limits.MAX_CELLS
    assert summary.crowded_fields == ("site",)


def test_a_flood_of_arms_never_pushes_out_an_applied_one():
    flood = [row(f"id{it}", 2) for it in range(limits.MAX_UNAPPLIED_ARMS + 500)]
    totals = Tallies().add(table([row("red"), *flood]), T0, ["red"]).totals()
    assert (totals["red"].impressions, totals[""].impressions) == (1, 1000)
    assert len(totals) == limits.MAX_UNAPPLIED_ARMS + 2


def test_bytes_of_a_newer_format_or_damaged_are_refused():
    data = tallied([row("red")]).to_bytes()
    with pytest.raises(ValueError, match="newer"):
        Tallies.from_bytes(b"\x02" + data[1:])
    with pytest.raises(ValueError, match="damaged"):
        Tallies.from_bytes(data[:-9])
    assert Tallies.from_bytes(Tallies().to_bytes()) == Tallies()
