"""The checks that every policy must pass. A new module in policies/rules is picked up here."""

import numpy as np
import pytest
from scipy.stats import chisquare

from engine.campaigns import parse_campaign
from engine.learning import needs_refit, policy_document
from policies.catalog import policy_class, policy_names
from policies.features.policy import FeaturePolicy
from policies.settings import DAY_MS, HOUR_MS
from tests.learning.traffic import Learned, clicked, orders, row

ARMS = ["a", "b", "c", "d"]
ANNEALED = [{"name": name, "anneal": 1000} for name in ("epsilon-greedy", "softmax")]
EVERY = [{"name": name} for name in policy_names()] + ANNEALED
LEARNING = [policy for policy in EVERY if policy["name"] != "fixed"]


def each(policies):
    return pytest.mark.parametrize(
        "policy", policies, ids=lambda it: "+".join(map(str, it.values()))
    )


def graded(**where):
    """`c` is best, then `a`, `d` and `b`, beyond doubt."""
    clicks = {"a": 6000, "b": 1000, "c": 9000, "d": 3000}
    return [it for arm in ARMS for it in clicked(arm, 100_000, clicks[arm], **where)]


@each(EVERY)
def test_starts_even(policy):
    shares = Learned({"arms": ARMS, "policy": policy}, []).shares(candidates=["a", "c", "d"])
    assert list(shares.values()) == pytest.approx([1 / 3] * 3, abs=1e-6)


@each(EVERY)
def test_is_a_function_of_the_data(policy):
    rows = clicked("a", 300, 9) + clicked("b", 200, 7)
    spec = {"arms": ARMS, "policy": policy}
    assert Learned(spec, rows).document == Learned(spec, rows[::-1]).document


@each(EVERY)
def test_survives_its_record_and_needs_a_refit_only_for_a_model_of_its_own(policy):
    learned = Learned({"arms": ARMS}, graded())
    changed = parse_campaign("spring", {"arms": ARMS, "policy": policy})
    assert parse_campaign("spring", changed.spec) == changed
    own_model = issubclass(policy_class(policy["name"]), FeaturePolicy)
    assert needs_refit(learned.campaign, changed) == own_model
    if not own_model:
        assert policy_document(changed, learned.fit, 1) == Learned(changed.spec, graded()).document


@each(LEARNING)
def test_pausing_needs_no_refit(policy):
    learned = Learned({"arms": ARMS, "policy": policy}, graded())
    spec = learned.campaign.spec
    spec["arms"]["c"]["paused"] = True
    paused = parse_campaign("spring", spec)
    assert not needs_refit(learned.campaign, paused)
    learned.client.update(policy_document(paused, learned.fit, 2))
    assert learned.shares()["a"] > 0.85 and "c" not in learned.shares()


@each(EVERY)
@pytest.mark.parametrize("goal", ["clicks", "conversions", "value", "profit"])
def test_copes_with_extremes(policy, goal):
    sure = row("a", 10**9, click=0, conversion=0, value=1e9, cost=0.5)
    rows = [sure, row("b", 10**9), row("c", 1, click=5, conversion=5, value=-3)]
    for arms in (ARMS, ["a"], ["b"], ["c"], ["d"]):
        learned = Learned({"arms": arms, "policy": policy, "goal": goal}, rows)
        assert sum(learned.shares().values()) == 1
        for arm in arms:
            rate = learned.rate(arm)
            assert rate["high"] is None or rate["low"] <= rate["mean"] <= rate["high"]


@each(EVERY)
def test_draws_match_propensities_under_limits(policy):
    arms = {"a": {"min_share": 0.3}, "b": {}, "c": {"max_share": 0.4}, "d": {"paused": True}}
    learned = Learned({"arms": arms, "policy": policy}, graded())
    shares = learned.shares()
    assert shares["a"] >= 0.3 and shares["c"] <= 0.4 and "d" not in shares
    drawn = learned.client.choose_many("spring", range(10_000)).arms
    expected = 10_000 * np.array(list(shares.values()))
    assert chisquare([drawn.count(arm) for arm in shares], expected).pvalue > 1e-4
    reported = {arm: learned.status["arms"][arm]["probability"] for arm in shares}
    assert reported == pytest.approx(shares, abs=1e-6)


@each(LEARNING)
def test_finds_the_best_arm_of_each_context(policy):
    rows = graded(context={"os": "ios"}) + graded(context={"os": "web"})
    rows.append(row("b", 30_000, click=3000, context={"os": "web"}))
    learned = Learned({"arms": ARMS, "policy": policy, "context": {"os": "category"}}, rows)
    assert learned.shares({"os": "ios"})["c"] > 0.85
    assert learned.shares({"os": "web"})["b"] > 0.85


@each(LEARNING)
def test_the_second_best_takes_the_traffic_of_an_ineligible_best(policy):
    learned = Learned({"arms": ARMS, "policy": policy}, graded())
    assert learned.shares(candidates=["a", "b", "d"])["a"] > 0.85
    assert learned.shares(candidates=["b", "d"])["d"] > 0.85


@each(LEARNING)
def test_is_corrected_for_delay(policy):
    """The young arm converts at 6% to the old one's 4%, but has shown only a quarter of that."""
    rows = [row("old", 96_000), row("old", 1000, conversion=HOUR_MS)]
    rows += [row("old", 3000, conversion=2 * DAY_MS)]
    young = {"arm": "young", "at": 9.5 * DAY_MS}
    rows += [row(decisions=98_500, **young), row(decisions=1500, conversion=HOUR_MS, **young)]
    spec = {"arms": ["old", "young"], "policy": policy, "goal": "conversions"}
    shares = Learned(spec | {"windows": {"view": "7d"}}, rows, now=10 * DAY_MS).shares()
    assert shares["young"] > 0.6


@each(LEARNING)
def test_follows_value(policy):
    rows = orders("many", 10**6, [10] * 30_000) + orders("large", 10**6, [100] * 10_000)
    learned = Learned({"arms": ["many", "large"], "policy": policy, "goal": "value"}, rows)
    assert learned.shares()["large"] > 0.85


@each(LEARNING)
def test_follows_profit(policy):
    rows = orders("dear", 10**6, [10] * 30_000, cost=0.29)
    rows += orders("cheap", 10**6, [10] * 20_000, cost=0.01)
    learned = Learned({"arms": ["cheap", "dear"], "policy": policy, "goal": "profit"}, rows)
    assert learned.shares()["cheap"] > 0.85


@each(LEARNING)
def test_forgets_by_half_life(policy):
    rows = clicked("a", 10**6, 90_000) + clicked("b", 10**6, 10_000)
    rows += clicked("a", 10**5, 1000, at=20 * DAY_MS) + clicked("b", 10**5, 9000, at=20 * DAY_MS)
    spec = {"arms": ["a", "b"], "policy": policy}
    assert Learned(spec | {"half_life": "1d"}, rows).shares()["b"] > 0.85
    assert Learned(spec | {"half_life": "never"}, rows).shares()["a"] > 0.85
