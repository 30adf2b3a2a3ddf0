import numpy as np
import pytest

from banditstream import NoChoice
from engine.learning import Progress
from policies.settings import DAY_MS, HOUR_MS, MINUTE_MS
from tests.learning.traffic import T0, Learned, clicked, row, tallied

SPEC = {"arms": ["fast", "slow"], "goal": "conversions", "windows": {"view": "7d"}}
RATES, MEAN_DELAYS = {"fast": 0.02, "slow": 0.03}, {"fast": 2 * HOUR_MS, "slow": DAY_MS}


def stream(hours, size=lambda hour: 5000, read_to=None):
    """Exponential delays, as far as they have shown by the end."""
    rng, rows = np.random.default_rng(0), []
    for hour in range(hours):
        for arm, rate in RATES.items():
            at = hour * HOUR_MS
            delays = rng.exponential(MEAN_DELAYS[arm], rng.binomial(size(hour), rate))
            delays = delays[delays <= min((read_to or hours) * HOUR_MS - at, 7 * DAY_MS)]
            rows.append(row(arm, size(hour) - len(delays), at))
            rows += [row(arm, 1, at, conversion=delay) for delay in delays]
    return rows


def near(rate, truth):
    """Within four standard errors, by its own interval; which must be narrow enough to matter."""
    error = (rate["high"] - rate["low"]) / 3.92
    return abs(rate["mean"] - truth) < 4 * error < 0.2 * truth


def test_young_cohorts_are_corrected_by_each_arms_own_curve():
    rows = stream(192, lambda hour: 2000 if hour < 168 else 40_000)
    learned = Learned(SPEC, rows, now=192 * HOUR_MS)
    fast, slow = (learned.status["arms"][arm] for arm in RATES)
    assert slow["conversions"] < fast["conversions"]
    assert near(fast["rate"], 0.02) and near(slow["rate"], 0.03)
    assert learned.shares()["slow"] > 0.9
    assert not slow["rate"]["provisional"]
    assert fast["median_delay_ms"] <= 2 * HOUR_MS < 12 * HOUR_MS < slow["median_delay_ms"]
    due = 0.03 * slow["impressions"] - slow["conversions"]
    assert slow["still_expected"] == pytest.approx(due, rel=0.15)


def test_a_young_campaign_says_how_far_its_rates_reach():
    learned = Learned(SPEC, stream(12, lambda hour: 50_000), now=12 * HOUR_MS)
    rate = learned.client.rate("spring", "slow")
    assert rate.provisional and learned.rate("slow")["horizon"] == 12 * HOUR_MS
    assert rate.mean == pytest.approx(learned.rate("slow")["mean"], rel=1e-3)
    assert near(learned.rate("slow"), 0.03 * (1 - np.exp(-0.5)))


def test_a_stalled_feed_ages_nothing():
    progress = Progress(T0 + 240 * HOUR_MS, 0, T0 + 180 * HOUR_MS)
    learned = Learned(SPEC, stream(240, lambda hour: 2000, read_to=180), progress=progress)
    assert near(learned.rate("fast"), 0.02) and near(learned.rate("slow"), 0.03)
    assert learned.warned("60 hours behind")


def test_a_feed_that_never_spoke_gives_no_rates():
    learned = Learned(SPEC, [row("fast", 9000), row("slow", 10)], progress=Progress(T0, 0, 0))
    assert learned.shares() == {"fast": 0.5, "slow": 0.5}
    assert learned.warned("No conversions have arrived")
    with pytest.raises(NoChoice, match="no rate"):
        learned.client.rate("spring", "fast")


@pytest.mark.parametrize(("minutes", "last_click_ms"), [(1, 3000), (1, 70_000), (20, 63_000)])
def test_a_small_static_data_set_gives_its_plain_rates(minutes, last_click_ms):
    rows = [row("a", 900 / minutes, at * MINUTE_MS) for at in range(minutes)]
    rows.append(row("a", 100, click=3000))
    progress = Progress(T0 + minutes * MINUTE_MS - 1, T0 + last_click_ms, 0)
    rate = Learned({"arms": ["a"]}, rows, progress=progress).rate("a")
    assert rate["mean"] == pytest.approx(0.1, rel=0.02)


def test_a_fixed_delay_is_not_smeared_over_its_bin():
    delay = HOUR_MS + 5000
    rows = [row("fast", 90, at * MINUTE_MS) for at in range(20)]
    rows += [row("fast", 10, at * MINUTE_MS, conversion=delay) for at in range(20)]
    progress = Progress(T0 + 20 * MINUTE_MS, 0, T0 + 20 * MINUTE_MS + delay)
    rate = Learned(SPEC, rows, progress=progress).rate("fast")
    assert rate["mean"] == pytest.approx(0.1, rel=0.03)


def test_a_prior_from_another_campaign_brings_its_rates_and_its_tail():
    spec, past = SPEC | {"prior": {"campaign": "winter"}}, tallied(stream(240, lambda hour: 2000))
    progress = Progress(*[T0 + 240 * HOUR_MS] * 3)
    learned = Learned(spec, [], progress=progress, prior_tallies=past)
    assert learned.shares()["slow"] > 0.6
    assert learned.client.rate("spring", "slow").mean == pytest.approx(0.03, rel=0.1)
    assert not learned.rate("slow")["provisional"]
    assert Learned(spec, [], prior_tallies=tallied([])).warned("prior is not in use")


def test_a_stated_curve_completes_a_young_rate():
    curve = {f"{hours}h": 1 - np.exp(-hours / 24).item() for hours in (2, 4, 8, 12, 24, 48, 168)}
    spec = SPEC | {"arms": ["slow"], "prior": {"delay": curve}}
    rate = Learned(spec, stream(12, lambda hour: 50_000), now=12 * HOUR_MS).rate("slow")
    assert not rate["provisional"]
    assert rate["low"] < 0.03 < rate["high"] < 0.045


def test_a_wrong_prior_is_overruled():
    spec = {"arms": ["a", "b"], "prior": {"arms": {"a": 0.09, "b": 0.01}}}
    assert Learned(spec, []).shares()["a"] > 0.9
    assert Learned(spec, clicked("a", 5000, 100) + clicked("b", 5000, 200)).shares()["b"] > 0.9
