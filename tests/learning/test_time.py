import numpy as np
import pytest

from policies.settings import DAY_MS, HOUR_MS
from tests.learning.traffic import T0, Learned, clicked


def hourly(hours, traffic, seed=0):
    """`traffic(hour)` gives each arm's impressions and rate."""
    rng = np.random.default_rng(seed)
    return [
        it
        for hour in range(hours)
        for arm, (size, rate) in traffic(hour).items()
        for it in clicked(arm, size, rng.binomial(size, rate), at=hour * HOUR_MS)
    ]


def learn(hours, traffic, **spec):
    return Learned({"arms": ["a", "b"]} | spec, hourly(hours, traffic), now=hours * HOUR_MS)


def test_a_sale_day_crowns_no_one():
    def traffic(hour):
        if 48 <= hour < 72:
            return {"a": (1000, 0.09), "b": (9000, 0.075)}
        return {"a": (9000, 0.03), "b": (1000, 0.025)}

    learned = learn(120, traffic)
    a, b = (learned.status["arms"][arm] for arm in "ab")
    assert b["clicks"] / b["impressions"] > 1.5 * a["clicks"] / a["impressions"]
    assert learned.shares()["a"] > 0.95
    assert learned.status["last_change_ms"] is None


def test_the_daily_cycle_crowns_no_one():
    def traffic(hour):
        level = 1 + 0.6 * np.sin(hour / 24 * 2 * np.pi)
        share = 0.9 if level > 1 else 0.1
        return {
            "a": (int(9000 * (1 - share)), 0.03 * level),
            "b": (int(9000 * share), 0.026 * level),
        }

    assert learn(48, traffic).shares()["a"] > 0.95


def test_a_swap_is_noticed_and_dated():
    def traffic(hour):
        a, b = (0.04, 0.02) if hour < 216 else (0.02, 0.04)
        return {"a": (1900, a), "b": (100, b)}

    learned = learn(240, traffic)
    assert learned.shares()["b"] > 0.9
    assert learned.status["last_change_ms"] == pytest.approx(T0 + 9 * DAY_MS, abs=3 * HOUR_MS)
    assert learn(240, traffic, half_life="never").shares()["a"] > 0.9


def test_a_slow_fall_of_the_leader_is_not_credited_to_all_arms():
    def traffic(hour):
        return {"a": (3900, 0.04 - 0.014 * hour / 240), "b": (100, 0.03)}

    assert (
        learn(240, traffic).shares()["b"]
        > 0.5
        > learn(240, traffic, half_life="never").shares()["b"]
    )


def test_a_slow_fall_of_all_arms_changes_nothing():
    def traffic(hour):
        level = 1 - 0.35 * hour / 240
        return {"a": (3600, 0.04 * level), "b": (400, 0.032 * level)}

    assert learn(240, traffic).shares()["a"] > 0.9


def test_nothing_is_forgotten_while_nothing_changes():
    def traffic(_):
        return {"a": (1000, 0.03), "b": (1000, 0.028)}

    rate, whole = (learn(240, traffic, half_life=it).rate("b") for it in ("auto", "never"))
    assert rate["high"] - rate["low"] < 1.1 * (whole["high"] - whole["low"])


def test_a_late_arm_starts_from_the_campaigns_rates_and_gets_a_trial():
    rates = {"a": 0.03, "b": 0.025, "c": 0.02}
    rows = hourly(48, lambda _: {arm: (20_000, rate) for arm, rate in rates.items()})
    learned = Learned({"arms": [*rates, "new"]}, rows)
    new = learned.rate("new")
    assert 0.005 < new["low"] < 0.02 < new["mean"] < 0.03 < new["high"] < 0.08
    assert learned.shares()["new"] > 0.1


@pytest.mark.parametrize("context", [{}, {"half": "category"}])
def test_an_early_loser_is_not_judged_by_its_hours_once_they_are_merged(context):
    """Both arms have the same rate, and `b` was served only on the first night."""
    rows = []
    for hour in range(24 * 6):
        night = hour % 24 < 12
        where = {"at": hour * HOUR_MS, "context": {"half": str(night)}}
        for arm in "ab" if hour < 12 else "a":
            rows += clicked(arm, 10_000, 200 if night else 600, **where)
    learned = Learned({"arms": ["a", "b"], "context": context}, rows, now=144 * HOUR_MS)
    a, b = (learned.client.rate("spring", arm, {"half": "True"}).mean for arm in "ab")
    assert b == pytest.approx(a, rel=0.05)
