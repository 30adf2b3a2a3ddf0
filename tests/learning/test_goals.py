import numpy as np
import pytest

from tests.learning.traffic import Learned, clicked, orders, row

VALUE = {"arms": ["a", "b"], "goal": "value"}


def baskets(count, mean, seed):
    return np.random.default_rng(seed).lognormal(np.log(mean) - 0.5, 1, count).round(2).tolist()


def test_one_huge_order_does_not_capture_a_campaign():
    rows = orders("a", 50_000, baskets(500, 40, 0))
    rows += orders("b", 50_000, [*baskets(300, 40, 1), 5_000_000])
    learned = Learned(VALUE, rows)
    assert learned.shares()["a"] > 0.9
    assert learned.rate("a")["mean"] == pytest.approx(0.4, rel=0.25)
    assert learned.status["arms"]["b"]["value"] > 5_000_000
    assert learned.warned("capped")


def test_fewer_but_far_larger_orders_win():
    rows = orders("a", 100_000, baskets(5000, 10, 0)) + orders("b", 100_000, baskets(40, 3000, 1))
    assert Learned(VALUE, rows).shares()["b"] > 0.9


def test_ratings_are_as_sure_as_their_spread_allows():
    rng = np.random.default_rng(0)
    stars = {"a": 1 + rng.binomial(4, 0.7, 2000), "b": 1 + rng.binomial(4, 0.75, 2000)}
    learned = Learned(VALUE, [it for arm in stars for it in orders(arm, 2000, stars[arm])])
    rate, error = learned.rate("b"), stars["b"].std() / np.sqrt(2000)
    assert rate["mean"] == pytest.approx(stars["b"].mean(), abs=error)
    assert rate["high"] - rate["low"] == pytest.approx(3.92 * error, rel=0.1)
    assert learned.shares()["b"] > 0.9


def test_dwell_time_can_favour_another_arm_in_each_context():
    rows = [
        it
        for seed, (arm, page) in enumerate(["aa", "ab", "ba", "bb"])
        for it in orders(
            arm, 900, baskets(900, 60 if arm == page else 40, seed), context={"p": page}
        )
    ]
    learned = Learned(VALUE | {"context": {"p": "category"}}, rows)
    assert all(learned.shares({"p": page})[page] > 0.9 for page in "ab")


@pytest.mark.parametrize("gain", [10, 0])
def test_negative_values_count_against_an_arm(gain):
    rows = orders("a", 10_000, [gain] * 300 + [-10] * 400)
    rows += orders("b", 10_000, [gain] * 250 + [-10] * 100)
    learned = Learned(VALUE, rows)
    assert learned.shares()["b"] > 0.9
    assert learned.rate("a")["low"] < (300 * gain - 4000) / 10_000 < learned.rate("a")["high"] < 0


def funnel(arm, impressions, clicks, conversions):
    converted = row(arm, conversions, click=3000, conversion=60_000)
    return [*clicked(arm, impressions - conversions, clicks - conversions), converted]


def test_clicks_break_the_tie_while_conversions_are_rare():
    rows = funnel("a", 5000, 300, 1) + funnel("b", 5000, 100, 1)
    assert Learned({"arms": ["a", "b"], "goal": "conversions"}, rows).shares()["a"] > 0.7


def test_clickbait_is_found_out():
    rows = funnel("bait", 30_000, 6000, 20) + funnel("a", 30_000, 600, 50)
    rows += funnel("b", 30_000, 400, 30)
    shares = Learned({"arms": ["a", "b", "bait"], "goal": "conversions"}, rows).shares()
    assert shares["a"] > 0.85 and shares["bait"] < 0.03


def test_conversions_without_a_named_goal_are_pointed_out():
    rows = funnel("a", 100, 5, 1)
    assert Learned({"arms": ["a"]}, rows).warned("names no goal")
    assert not Learned({"arms": ["a"], "goal": "clicks"}, rows).status["warnings"]
