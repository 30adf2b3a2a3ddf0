"""The clock over several partitions."""

from engine.attribution.clock import Clock, Patience, Report
from tests.support.reference import DAY, HOUR, KINDS, MINUTE
from tests.support.traffic import START


class Feeds:
    """Three topics of two partitions. Each tick, every partition reports."""

    def __init__(self):
        self.clock, self.now = Clock(), START

    def tick(self, after_ms, *, silent=(), behind=None, absent=()):
        self.now += after_ms
        reports = []
        for source in [(kind, partition) for kind in KINDS for partition in (0, 1)]:
            if behind and source in behind:
                reports.append(Report(*source, 2, self.now, None, behind[source], self.now))
            elif source not in absent:
                ts = 0 if source in silent or source[0] in silent else self.now
                reports.append(Report(*source, 2, self.now, self.now, ts, ts))
        self.clock.advance(reports, Patience())
        return self.clock.ts


def test_a_lagging_partition_holds_the_clock_however_long_it_lags():
    feeds = Feeds()
    assert feeds.tick(30 * DAY, behind={("clicks", 1): START}) == START
    assert feeds.tick(30 * DAY, behind={("clicks", 1): START + HOUR}) == START + HOUR
    assert feeds.clock.progress.clicks_ms == START + HOUR
    assert feeds.clock.progress.impressions_ms == feeds.now


def test_a_partition_that_has_not_reported_holds_the_clock():
    assert Feeds().tick(DAY, absent=[("conversions", 1)]) == 0


def test_an_added_partition_holds_the_clock_until_it_reports():
    feeds = Feeds()
    feeds.tick(0)
    feeds.clock.advance([Report("clicks", 0, 3, feeds.now, feeds.now)], Patience())
    assert feeds.tick(DAY) == START


def test_a_silent_partition_of_a_busy_topic_goes_idle_after_an_hour():
    feeds = Feeds()
    feeds.tick(0)
    assert feeds.tick(59 * MINUTE, silent=[("clicks", 1)]) == START
    assert feeds.tick(MINUTE, silent=[("clicks", 1)]) == feeds.now


def test_an_idle_partition_whose_worker_has_gone_holds_the_clock_again():
    feeds = Feeds()
    for _ in range(4):
        reached = feeds.tick(30 * MINUTE, silent=[("clicks", 1)])
    assert reached == feeds.now
    assert feeds.tick(30 * MINUTE, absent=[("clicks", 1)]) == reached


def test_a_topic_that_wakes_waits_for_all_of_its_partitions():
    feeds = Feeds()
    feeds.tick(0)
    assert feeds.tick(3 * DAY, silent=["conversions"]) == START
    assert feeds.tick(MINUTE, silent=[("conversions", 1)]) == START
    assert feeds.tick(MINUTE) == feeds.now


def test_a_nightly_file_to_one_partition_still_moves_the_clock():
    feeds = Feeds()
    delivered = feeds.tick(DAY, silent=[("conversions", 1)]) or feeds.now
    assert feeds.tick(2 * HOUR, silent=["conversions"]) == delivered


def test_idleness_ages_nothing_and_the_clock_never_falls():
    feeds = Feeds()
    feeds.tick(0)
    assert feeds.tick(5 * DAY, silent=["conversions"]) == feeds.now
    assert feeds.clock.progress.conversions_ms == START
    assert feeds.tick(0, behind={("conversions", 0): START}) == feeds.now


def test_resent_events_in_the_same_step_do_not_hide_the_progress_before_them():
    clock, now = Clock(), START + DAY
    reports = [
        Report(kind, 0, 1, now, now, ts, ts) for ts in (START + HOUR, START) for kind in KINDS
    ]
    clock.advance(reports, Patience())
    assert clock.ts == clock.progress.clicks_ms == START + HOUR
