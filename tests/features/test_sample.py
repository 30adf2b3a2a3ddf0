import numpy as np
import pytest

from engine.campaigns import parse_campaign
from policies.features.observations import observe_explored
from policies.settings import DAY_MS, MINUTE_MS
from policies.tallies import Tallies, sample
from tests.learning.traffic import row, table


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    monkeypatch.setattr(sample, "ROOM", (800, 400, 400))


def history(size=6000):
    """Each impression, then for a fifth of them the correction that a click makes."""
    rows = []
    for number in range(size):
        where = {"at": number * 2 * MINUTE_MS, "context": {"n": number % 50}, "slice": "explore"}
        rows.append(row("a", **where))
        rows += [row("a", -1, **where), row("a", click=5, **where)] * (number % 5 == 0)
    return rows


def summed(batches, tallies=None, sampled=True):
    tallies = tallies or Tallies()
    for rows in batches:
        tallies = Tallies.from_bytes(tallies.add(table(rows), 0, sampled=sampled).to_bytes())
    return tallies


def test_it_is_bounded_and_the_same_however_the_rows_are_batched():
    rows = history()
    whole = summed([rows])
    assert len(whole.summary.sample.rows) == 800 + 400
    assert summed([rows[at : at + 700] for at in range(0, len(rows), 700)]) == whole
    assert summed([rows[4200:], rows[:4200]]) == whole


def test_it_keeps_the_rate_though_it_thins_impressions_more_than_clicks():
    _, seen = observe_explored(summed([history()]).summary, ["a"], "clicks", 1)
    assert seen.outcomes.sum() == 400
    assert seen.outcomes.sum() / seen.impressions.sum() == pytest.approx(0.2, rel=0.15)


def test_it_leans_to_recent_rows():
    rows = [row("a", at=day * DAY_MS, context={"n": n}) for day in (0, 28) for n in range(900)]
    times = summed([rows]).summary.sample.rows["cohort_ms"].to_numpy()
    assert np.mean(times == times.max()) == pytest.approx(np.e**2 / (1 + np.e**2), abs=0.04)


def test_a_late_start_takes_no_outcome_without_its_impression():
    before = summed([[row("a", 10)]], sampled=False)
    assert before.summary.sample is None
    after = summed([[row("a", -1), row("a", click=5), row("a", 3, at=MINUTE_MS)]], before)
    assert after.summary.sample.rows["count"].to_pylist() == [3]


def test_only_campaigns_that_need_rows_keep_any():
    plain = {"arms": ["a"], "context": {"os": "category"}}
    challenger = {"challenger": {"share": 0.1, "policy": "forest"}}
    specs = (plain, {"arms": ["a"], "policy": "gp-ucb"}, plain | {"experiment": challenger})
    assert [parse_campaign("spring", it).sampled for it in specs] == [False, False, True]
