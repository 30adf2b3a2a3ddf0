import numpy as np
import pytest
from rich.console import Console

from engine.cli.campaign_view import campaign_tables
from policies.settings import DAY_MS, HOUR_MS
from tests.learning.traffic import T0, Learned, orders, row, table, tallied

PROFIT = {"arms": ["a", "b"], "goal": "profit"}


def test_status_shows_spend_whatever_the_goal():
    rows = orders("a", 10_000, [30] * 20, cost=0.004) + orders("b", 5000, [], cost=0.002)
    status = Learned({"arms": ["a", "b", "c"], "goal": "clicks"}, rows).status
    keys = ("spend", "cost_per_conversion", "return_on_spend")
    shown = [[entry[key] for key in keys] for entry in (*status["arms"].values(), status)]
    assert shown == [[40, 2, 15], [10, None, 0], [0, None, None], [50, 2.5, 12]]
    console = Console(width=200, record=True)
    console.print(*campaign_tables("spring", status))
    lines = [" ".join(line.split()) for line in console.export_text().splitlines()]
    assert any(line.startswith("a 10,000 0 20 600.00 40.00 2.00 15.00") for line in lines)
    assert "Spend: 50.00; cost per conversion: 2.50; return on spend: 12.00." in lines[-1]


def test_cost_is_exact_and_can_be_restated_or_withdrawn():
    def costing(decisions, micros):
        return (*row("a", decisions)[:-1], micros)

    tallies = tallied([costing(1, 2**62 + 1)] * 4 + [costing(0, -3)])
    assert tallies.totals()["a"].cost_micros == 2**64 + 1
    assert tallies.add(table([costing(0, -(2**62))] * 4), T0) == tallied([costing(4, 1)])
    assert tallied([costing(1, 3), costing(1, 4), costing(-2, -7)]) == tallied([], 0)


def test_the_rate_is_value_less_cost_and_may_be_negative():
    rows = orders("a", 10**5, [20] * 1500, cost=0.4) + orders("b", 10**5, [20] * 1000, cost=0.05)
    learned = Learned(PROFIT, rows)
    assert (
        learned.shares()["b"]
        > 0.95
        > 0.05
        > Learned(PROFIT | {"goal": "value"}, rows).shares()["b"]
    )
    for arm, profit in (("a", -0.1), ("b", 0.15)):
        rate = learned.rate(arm)
        assert profit - 0.03 < rate["low"] < profit < rate["high"] < profit + 0.03
        assert learned.client.rate("spring", arm).mean == pytest.approx(profit, abs=0.003)


def test_price_alone_can_set_contexts_apart():
    prices = {("a", "x"): 0.05, ("b", "x"): 0.1, ("a", "y"): 0.19, ("b", "y"): 0.12}
    prices |= {("a", "z"): 0.01, ("b", "z"): 0.1}
    rows = [
        it
        for (arm, site), cost in prices.items()
        for it in orders(arm, 10**5, [20] * 1000, cost=cost, context={"site": site})
    ]
    learned = Learned(PROFIT | {"context": {"site": "category"}}, rows)
    assert [learned.shares({"site": it})["a"] > 0.5 for it in "xyz"] == [True, False, True]
    for (arm, site), cost in prices.items():
        rate = learned.client.rate("spring", arm, {"site": site})
        assert rate.mean == pytest.approx(0.2 - cost, abs=0.003)


def test_dear_hours_are_not_held_against_the_arm_that_was_served_in_them():
    rows = []
    for hour in range(8):
        price, busy = (0.15, "a") if hour % 2 else (0.03, "b")
        for arm, markup in (("a", 0.8), ("b", 1)):
            size = 200_000 if arm == busy else 10_000
            rows += orders(arm, size, [20] * (size // 100), cost=price * markup, at=hour * HOUR_MS)
    learned = Learned(PROFIT, rows)
    assert learned.rate("a")["mean"] - learned.rate("b")["mean"] == pytest.approx(0.018, abs=0.004)


def test_a_new_price_is_followed():
    rows = []
    for day in range(14):
        for arm, cost in (("a", 0.05 if day < 11 else 0.15), ("b", 0.1)):
            rows += orders(arm, 10**5, [20] * 1000, cost=cost, at=day * DAY_MS)
    assert Learned(PROFIT, rows).shares()["b"] > 0.9


def test_the_cheapest_does_not_win_before_value_has_had_its_chance():
    rows = orders("a", 10**5, [], cost=0.01) + orders("b", 10**5, [], cost=0.002)
    assert Learned(PROFIT, rows, now=HOUR_MS).shares()["b"] == pytest.approx(0.5)
    settled = Learned(PROFIT, rows)
    assert settled.shares()["b"] > 0.9
    assert settled.rate("a")["mean"] == pytest.approx(-0.01, rel=0.05)


@pytest.mark.parametrize(("value", "conversion"), [(0, -1), (0, 60_000), (-5, 60_000)])
def test_refunds_take_the_lead_away(value, conversion):
    rows = orders("a", 10**5, [20] * 1500, cost=0.1) + orders("b", 10**5, [20] * 1000, cost=0.1)
    assert Learned(PROFIT, rows).shares()["a"] > 0.9
    rows.append(row("a", -1200, conversion=60_000, value=20, cost=0.1))
    rows.append(row("a", 1200, conversion=conversion, value=value, cost=0.1))
    learned = Learned(PROFIT, rows)
    assert learned.shares()["b"] > 0.9
    assert (
        learned.rate("a")["low"] < (6000 + 1200 * value) / 10**5 - 0.1 < learned.rate("a")["high"]
    )
    assert learned.status["arms"]["a"]["spend"] == 10_000


def test_a_prior_for_profit_brings_value_and_leaves_prices():
    past = tallied(orders("a", 10**5, [20] * 1000, cost=5))
    spec = {"arms": ["a"], "goal": "profit", "prior": {"campaign": "winter"}}
    assert Learned(spec, [], prior_tallies=past).rate("a")["mean"] == pytest.approx(0.2, rel=0.05)


def test_missing_costs_are_pointed_out():
    free, paid = orders("a", 500, [1]), orders("b", 500, [1], cost=0.001)
    assert Learned(PROFIT, free + paid).warned("no impression of 'a' has had a `cost`")
    assert Learned(PROFIT, free).warned("no impression of any arm")
    assert not Learned(PROFIT, paid).warned("cost")


def test_a_rare_context_starts_from_its_arms_price():
    rng = np.random.default_rng(0)
    rows = [
        it
        for site in range(30)
        for arm, cost in (("a", 0.02), ("b", 0.1))
        for it in orders(arm, 5000, [20] * rng.poisson(50), cost=cost, context={"s": f"s{site}"})
    ]
    rows.append(row("a", 3, cost=0.02, context={"s": "rare"}))
    learned = Learned(PROFIT | {"context": {"s": "category"}}, rows)
    assert learned.shares({"s": "rare"})["a"] > 0.9
