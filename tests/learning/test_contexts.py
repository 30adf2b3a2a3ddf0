import numpy as np
import pytest

from tests.learning.traffic import Learned, clicked, row

ARMS = ["a", "b", "c"]


def sampled(contexts, rate_of, size, seed=0):
    rng = np.random.default_rng(seed)
    return [
        it
        for context in contexts
        for arm in ARMS
        for it in clicked(arm, size, rng.binomial(size, rate_of(arm, context)), context=context)
    ]


def test_contexts_that_do_not_differ_share_one_leaf():
    sites = [{"site": f"s{index}"} for index in range(200)]
    rows = sampled(sites, lambda arm, _: 0.05 if arm == "b" else 0.04, 300)
    learned = Learned({"arms": ARMS, "context": {"site": "category"}}, rows)
    assert min(learned.shares(site)["b"] for site in [*sites, {"site": "new"}, {}]) > 0.85
    assert len(learned.document["tree"].get("children", ())) < 100


def test_one_odd_context_among_many_is_found():
    sites = [{"site": f"s{index}"} for index in range(50)]

    def rate(arm, context):
        return 0.09 if (arm, context["site"]) == ("c", "s7") else 0.05 if arm == "b" else 0.03

    learned = Learned({"arms": ARMS, "context": {"site": "category"}}, sampled(sites, rate, 3000))
    assert learned.shares({"site": "s7"})["c"] > 0.9
    assert learned.shares({"site": "s8"})["b"] > 0.9


def test_arms_are_compared_within_contexts():
    """`b` is better in both, but has most of its traffic in the poor one."""
    rich, poor = {"os": "rich"}, {"os": "poor"}
    rows = clicked("a", 90_000, 9000, context=rich) + clicked("b", 5000, 600, context=rich)
    rows += clicked("a", 5000, 50, context=poor) + clicked("b", 90_000, 1080, context=poor)
    learned = Learned({"arms": ["a", "b"], "context": {"os": "category"}}, rows)
    assert learned.shares(rich)["b"] > 0.9 and learned.shares(poor)["b"] > 0.6
    assert learned.rate("b")["mean"] > learned.rate("a")["mean"]
    assert learned.client.rate("spring", "a", rich).mean == pytest.approx(0.1, rel=0.02)
    assert learned.client.rate("spring", "b", poor).mean == pytest.approx(0.012, rel=0.02)


def test_strength_is_shared_along_each_field():
    """A cell has about one click an arm; only the operating system tells the winner."""
    winners = {"ios": "a", "android": "b", "web": "c"}
    contexts = [{"os": os, "site": f"s{site}"} for os in winners for site in range(150)]
    rows = sampled(contexts, lambda arm, it: 0.06 if winners[it["os"]] == arm else 0.03, 25)
    learned = Learned({"arms": ARMS, "context": {"os": "category", "site": "category"}}, rows)
    for context in [*contexts, *({"os": os, "site": "new"} for os in winners)]:
        assert learned.shares(context)[winners[context["os"]]] > 0.8


def test_a_winner_that_depends_on_two_fields_together_is_found():
    contexts = [{"x": x, "y": y} for x in "01" for y in "01"]
    rows = sampled(
        contexts, lambda arm, it: 0.06 if ARMS[it["x"] == it["y"]] == arm else 0.03, 5000
    )
    learned = Learned({"arms": ARMS, "context": {"x": "category", "y": "category"}}, rows)
    assert all(learned.shares(it)[ARMS[it["x"] == it["y"]]] > 0.9 for it in contexts)


@pytest.mark.parametrize("field", ["number", {"bins": [33]}])
def test_a_numeric_field_is_cut_where_the_winner_changes(field):
    ages = [{"age": age} for age in range(18, 90)]
    rows = sampled(ages, lambda arm, it: 0.08 if ARMS[it["age"] >= 33] == arm else 0.03, 2000)
    learned = Learned({"arms": ARMS, "context": {"age": field}}, rows)
    for age, winner in [(-5, "a"), (32, "a"), (33, "b"), (200, "b")]:
        assert learned.shares({"age": age})[winner] > 0.9


def test_redeclaring_a_field_keeps_its_data():
    rows = sampled(
        [{"n": 1}, {"n": "2"}], lambda a, it: 0.1 / (1 + (ARMS[int(it["n"])] != a)), 5000
    )
    for field in ("category", "number"):
        learned = Learned({"arms": ARMS, "context": {"n": field}}, rows)
        assert learned.shares({"n": 1})["b"] > 0.9 and learned.shares({"n": 2})["c"] > 0.9


def test_an_id_like_field_is_named_and_spoils_no_other():
    rows = sampled([{"os": "a"}, {"os": "b"}], lambda arm, it: 0.1 / (1 + (it["os"] != arm)), 5000)
    rows += [row("c", context={"os": "a", "user": f"u{index}"}) for index in range(3000)]
    learned = Learned({"arms": ARMS, "context": {"os": "category", "user": "category"}}, rows)
    assert learned.warned("'user' has too many values")
    assert all(learned.shares({"os": os, "user": "u5"})[os] > 0.9 for os in "ab")


def test_a_field_that_never_comes_is_named():
    learned = Learned({"arms": ARMS, "context": {"devise": "category"}}, clicked("a", 500, 9))
    assert learned.warned("'devise'")
