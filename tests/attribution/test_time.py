"""Lag, silence and stray times never turn an outcome into a miss; and what is due does expire."""

import random
from bisect import bisect_right

import pytest

from engine.attribution import pending
from tests.support.reference import DAY, HOUR, KINDS, MINUTE, across_expiry, attribute
from tests.support.rig import Rig
from tests.support.traffic import CAMPAIGNS, RULES, START, traffic

FLASH = {"flash": CAMPAIGNS["flash"]}  # windows of 10 minutes and 2 hours, an hour of lateness


def shown(id_, ts, campaign="flash"):
    return "impressions", {"id": id_, "ts": ts, "campaign": campaign, "arm": "red"}


def outcome(kind, id_, ts):
    return kind, {"id": id_, "ts": ts}


def pulse(ts):
    """One event on every feed, which moves the clock to `ts`."""
    return [shown(f"pulse-{ts}", ts), *(outcome(kind, f"pulse-{ts}", ts) for kind in KINDS[1:])]


def play_live(rig, events, arrival, step_ms):
    """Delivers each event once the wall clock reaches its arrival time."""
    queue = sorted((it for it in events if isinstance(it[1], dict)), key=lambda it: arrival(*it))
    times, sent, most_pending = [arrival(*it) for it in queue], 0, 0
    while sent < len(queue):
        upto = bisect_right(times, rig.log.wall_ms + step_ms)
        rig.feed(queue[sent:upto], after_ms=step_ms)
        sent, most_pending = upto, max(most_pending, rig.status()["pending"])
    return queue, most_pending


def next_midnight(ts):
    return (ts // DAY + 1) * DAY


def after_the_weekend(ts):
    return START + 4 * DAY if START + DAY <= ts < START + 4 * DAY else ts


ARRIVALS = {
    "clicks three hours behind": lambda kind, it: it["ts"] + 3 * HOUR * (kind == "clicks"),
    "conversions in a nightly file": (
        lambda kind, it: next_midnight(it["ts"]) if kind == "conversions" else it["ts"]
    ),
    "clicks out for a long weekend": (
        lambda kind, it: after_the_weekend(it["ts"]) if kind == "clicks" else it["ts"]
    ),
    "impressions out for a long weekend": (
        lambda kind, it: after_the_weekend(it["ts"]) if kind == "impressions" else it["ts"]
    ),
}


@pytest.mark.parametrize("arrival", ARRIVALS.values(), ids=ARRIVALS)
def test_a_slow_feed_loses_nothing(tmp_path, arrival):
    events = [
        it for it in traffic(random.Random(1), 3_000, span=6 * DAY) if isinstance(it[1], dict)
    ]
    events = [it for it in events if it[1]["ts"] < START + 6 * DAY]
    with Rig(tmp_path, CAMPAIGNS, wall_ms=START) as rig:
        sent, _ = play_live(rig, events, arrival, 3 * HOUR)
        assert across_expiry(rig.results()) == across_expiry(attribute(RULES, sent))
        assert rig.status()["pending"] < 1_800, "decisions did expire along the way"


def test_a_month_of_backfill_counts_and_learns_what_the_live_run_did(tmp_path):
    events = traffic(random.Random(2), 6_000, span=30 * DAY)
    with Rig(tmp_path / "live", CAMPAIGNS, wall_ms=START) as live:
        sent, most_pending = play_live(live, events, lambda _, it: it["ts"], 12 * HOUR)
        held_for_refunds = {it.get("id") for kind, it in sent if kind == "conversions"}
        assert most_pending < 1_000 + len(held_for_refunds)
        live_results, live_policies = live.results(), live.documents(live.topics.policies)
    with Rig(tmp_path / "backfill", CAMPAIGNS) as backfill:
        for kind in KINDS:
            backfill.feed([it for it in sent if it[0] == kind], after_ms=5 * HOUR)
        assert across_expiry(backfill.results()) == across_expiry(attribute(RULES, sent))
        assert across_expiry(backfill.results()) == across_expiry(live_results)
        for name, policy in backfill.documents(backfill.topics.policies).items():
            assert policy | {"version": 0} == live_policies[name] | {"version": 0}


def test_one_event_from_the_far_future_expires_nothing(tmp_path):
    with Rig(tmp_path, FLASH, wall_ms=START) as rig:
        rig.feed([shown("a", START), *pulse(START), *pulse(START + 365 * DAY)])
        rig.feed([outcome("clicks", "a", START + 1)], after_ms=HOUR)
        clicks = rig.status()["events"]["clicks"]
        assert (clicks["counted"], clicks["invalid"]) == (2, 1)


def test_one_recent_row_in_each_unsorted_file_expires_nothing(tmp_path):
    with Rig(tmp_path, FLASH) as rig:
        rig.feed([shown("a", START), *pulse(rig.log.wall_ms)])
        rig.feed([shown("b", START), outcome("clicks", "a", START + 1)], after_ms=5 * MINUTE)
        events = rig.status()["events"]
        assert (events["impressions"]["counted"], events["clicks"]["counted"]) == (3, 2)


def test_what_comes_after_expiry_is_never_counted_again(tmp_path):
    with Rig(tmp_path, FLASH, wall_ms=START) as rig:
        stray, clicked = outcome("clicks", "stray", START), outcome("clicks", "b", START)
        rig.feed([shown("a", START), shown("b", START), clicked, stray])
        rig.feed(pulse(START + 2 * HOUR), after_ms=2 * HOUR)
        assert rig.status()["pending"] == 3, "the clicked one, the stray and the pulse"
        rig.restart()
        rig.apply({"flash": {"arms": ["red"], "windows": {"impression": "30d"}}})
        rig.feed([shown("a", START), shown("b", START), outcome("clicks", "a", START + 1)])
        rig.feed(pulse(START + 40 * DAY), after_ms=40 * DAY)
        events = rig.status()["events"]
        assert [events["impressions"][it] for it in ("counted", "late", "duplicate")] == [4, 1, 1]
        assert [events["clicks"][it] for it in ("counted", "orphan", "waiting")] == [3, 2, 0]


def test_a_topic_never_used_holds_the_clock_for_96_hours_and_no_longer(tmp_path):
    with Rig(tmp_path, FLASH, wall_ms=START) as rig:
        rig.feed(after_ms=10 * DAY)  # silence before the first event does not count
        for hours, pending_after in [(0, 1), (95, 2), (2, 1)]:
            now = rig.log.wall_ms + hours * HOUR
            rig.feed([shown(f"at-{now}", now)], after_ms=hours * HOUR)
            assert rig.status()["pending"] == pending_after


def test_a_flood_of_strays_meets_a_limit_but_outcomes_ahead_of_impressions_do_not(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(pending, "MAX_OVERDUE", 2_000)
    with Rig(tmp_path, FLASH) as rig:
        rig.feed([shown("first", START)])
        for batch in range(3):
            rig.feed([outcome("clicks", f"{batch}-{n}", START + HOUR) for n in range(1_500)])
        assert (rig.status()["events"]["clicks"]["waiting"], rig.status()["warnings"]) == (
            4_500,
            [],
        )
        rig.feed([shown("later", START + 2 * HOUR)])
        clicks = rig.status()["events"]["clicks"]
        assert (clicks["waiting"], clicks["orphan"]) == (1_500, 3_000)
        assert "ids of outcomes match" in rig.status()["warnings"][0]
