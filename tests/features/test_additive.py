"""What the linear, factorial and Gaussian-process policies generalise to."""

from itertools import product

import numpy as np
import orjson
import pytest

from banditstream import Client, NoChoice
from engine.campaigns import parse_campaign
from engine.learning import campaign_status, document, policy_document
from policies.features.parts import Parts
from policies.features.search import Landscapes, climb
from policies.settings import DAY_MS, MINUTE_MS
from policies.tallies import limits, rows
from policies.tallies.ledger import Axis
from tests.learning.traffic import T0, Learned, clicked, row

COLOURS = {
    f"{colour}{n}": {"features": {"colour": colour}} for colour in ("red", "blue") for n in range(4)
}
LINEAR = [
    {"name": name, "link": link}
    for name, link in product(("linear-thompson", "linucb"), ("logistic", "linear"))
]


def by_colour(arms, size=5000, **where):
    """Red wins on ios and blue elsewhere."""
    return [
        it
        for arm, os in product(arms, ("ios", "web"))
        for it in clicked(
            arm,
            size,
            size * (0.06 if ("red" in arm) == (os == "ios") else 0.03),
            context={"os": os},
            **where,
        )
    ]


@pytest.mark.parametrize("policy", LINEAR, ids=str)
def test_a_new_arm_starts_from_what_its_relatives_earned(policy):
    spec = {"arms": COLOURS, "policy": policy, "context": {"os": "category"}}
    learned = Learned(spec, by_colour([it for it in COLOURS if not it.endswith("3")]))
    assert learned.shares({"os": "ios"}, candidates=["red3", "blue0", "blue3"])["red3"] > 0.9
    assert learned.shares({"os": "web"}, candidates=["blue3", "red0", "red3"])["blue3"] > 0.9
    assert learned.client.rate("spring", "red3", {"os": "ios"}).mean == pytest.approx(0.06, rel=0.1)
    assert learned.rate("red3")["low"] < 0.045 < learned.rate("red3")["high"]
    assert learned.status["model"]["terms"][0]["term"] == "os × colour"


@pytest.fixture(scope="module")
def wide():
    """Ten fields, of which a category and a number decide; the tallies have to fold most cells."""
    rng, found = np.random.default_rng(1), []
    for number, codes in enumerate(rng.integers(4, size=(12_000, 10)).tolist()):
        context = {f"f{at}": str(code) for at, code in enumerate(codes[1:])} | {
            "age": 10 * codes[0]
        }
        arm, lean = "ab"[number % 2], 0.3 * (codes[0] - 1.5) + 0.6 * (codes[1] // 2 - 0.5)
        click = rng.random() < 0.15 * np.exp(lean if arm == "a" else -lean)
        found.append(row(arm, at=number * 1000, context=context, click=5 if click else -1))
    fields = {f"f{at}": "category" for at in range(9)} | {"age": "number"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "MAX_CELLS", 10)
        return Learned({"arms": ["a", "b"], "policy": "linear-thompson", "context": fields}, found)


def test_it_learns_fields_that_the_tallies_have_folded_away(wide):
    assert "f0" in wide.tallies.summary.crowded_fields
    assert wide.shares({"age": 20, "f0": "3"})["a"] > 0.9
    assert wide.shares({"age": 20, "f0": "0", "f5": "unheard of"})["b"] > 0.7
    assert wide.shares({"age": 0, "f0": "2"})["b"] > 0.7
    assert wide.status["model"]["gain_kept"] > 0.95 and not wide.status["warnings"]


def test_a_small_budget_is_met_and_its_cost_reported(wide, monkeypatch):
    kept = {}
    for budget in (1500, 620):
        monkeypatch.setattr(document, "MAX_DOCUMENT_BYTES", budget)
        assert len(orjson.dumps(policy_document(wide.campaign, wide.fit, 1))) <= budget
        status = campaign_status("spring", wide.campaign, wide.tallies, wide.fit)
        kept[budget] = status["model"]["gain_kept"]
    assert kept[1500] > 0.95 > kept[620]
    assert any("keeps only" in it for it in status["warnings"])


def test_a_client_that_reads_no_scores_is_still_served_well(wide):
    tree = {key: it for key, it in wide.document["tree"].items() if key != "scores"}
    client = Client.from_documents([wide.document | {"tree": tree}])
    assert wide.document["format"] == 1
    assert client.probabilities("spring", {"age": 30, "f0": "3"})["a"] > 0.9


def test_excluded_traffic_is_left_out_of_the_sample(monkeypatch):
    monkeypatch.setitem(rows._ROOM, Axis.CELL, 1)
    monkeypatch.setattr(limits, "MAX_FIELD_VALUES", 1)
    found = by_colour(["red0", "blue0"]) + clicked(
        "blue0", 10**5, 10**5 // 2, at=MINUTE_MS, context={"os": "ios"}
    )
    found += clicked("red0", 10**5, 6000, at=MINUTE_MS, context={"os": "ios"})
    spec = {
        "arms": ["red0", "blue0"],
        "policy": "linucb",
        "context": {"os": "category"},
        "half_life": "never",
    }
    assert Learned(spec, found).shares({"os": "ios"})["blue0"] > 0.9
    learned = Learned(spec | {"exclude": {"bots": {"from": T0 + MINUTE_MS}}}, found)
    assert learned.tallies.summary.crowded_fields and learned.shares({"os": "ios"})["red0"] > 0.9


def test_it_forgets_when_the_arms_change():
    found = []
    for day in range(12):
        best, worst = ("a", "b") if day < 9 else ("b", "a")
        found += clicked(best, 20_000, 1200, at=day * DAY_MS) + clicked(
            worst, 20_000, 600, at=day * DAY_MS
        )
    learned = Learned({"arms": ["a", "b"], "policy": "linear-thompson"}, found)
    assert learned.shares()["b"] > 0.9
    assert learned.status["last_change_ms"] == T0 + 9 * DAY_MS


def test_a_sale_day_crowns_no_arm():
    found = clicked("a", 90_000, 2700) + clicked("b", 10_000, 250)
    found += clicked("a", 10_000, 900, at=DAY_MS) + clicked("b", 90_000, 6750, at=DAY_MS)
    assert Learned({"arms": ["a", "b"], "policy": "linucb"}, found).shares()["a"] > 0.9


@pytest.mark.parametrize("policy", ["linear-thompson", "linucb"])
def test_profit_takes_off_what_each_context_costs(policy):
    found = []
    for arm, os in product("ab", ("ios", "web")):
        cost = 0.8 if (arm, os) == ("a", "ios") else 0.1
        orders = 3000 if arm == "a" else 2000
        found += [
            row(arm, 20_000 - orders, context={"os": os}, cost=cost),
            row(arm, orders, context={"os": os}, cost=cost, conversion=5, value=10),
        ]
    spec = {"arms": ["a", "b"], "policy": policy, "goal": "profit", "context": {"os": "category"}}
    learned = Learned(spec, found)
    assert learned.shares({"os": "ios"})["b"] > 0.9 and learned.shares({"os": "web"})["a"] > 0.9
    assert learned.client.rate("spring", "a", {"os": "ios"}).mean == pytest.approx(0.7, abs=0.05)


PARTS = {part: list("abcde") for part in ("image", "headline", "button")}


def test_a_factorial_starts_from_its_design_and_finds_an_untried_best():
    fresh = Learned({"parts": PARTS, "explore": 0}, [])
    design = [arm for arm, share in fresh.shares().items() if share]
    assert len(design) == 25 and fresh.status["model"]["stage"] == "design"
    best, found = "button=e|headline=e|image=a", []
    for arm in design:
        found += clicked(arm, 20_000, 400 * 1.4 ** len(set(arm.split("|")) & set(best.split("|"))))
    learned = Learned({"parts": PARTS}, found)
    assert best not in design and learned.shares()[best] > 0.6
    choice = learned.client.choose("spring", 1, candidates=[best])
    assert choice.parts == {"button": "e", "headline": "e", "image": "a"}
    lift = learned.status["model"]["parts"]["options"]["image"]["a"]
    assert 0 < lift["low"] < 1.4**0.8 - 1 < lift["high"]


def test_a_factorial_finds_a_pair_and_never_serves_an_excluded_one():
    arms = parse_campaign("spring", {"parts": PARTS}).arm_names
    found = [
        it for arm in arms for it in clicked(arm, 4000, 240 if arm.endswith("=b|image=c") else 120)
    ]
    learned = Learned({"parts": PARTS, "exclude_parts": [{"button": "a", "image": "c"}]}, found)
    shares = learned.shares()
    assert sum(shares[f"button={it}|headline=b|image=c"] for it in "bcde") > 0.9
    assert len(shares) == 120 and "button=a|headline=b|image=c" not in shares
    assert learned.status["model"]["parts"]["pairs"][0]["parts"] == {"headline": "b", "image": "c"}


def test_the_search_finds_the_best_allowed_combination():
    options = {str(part): tuple("abcd") for part in range(5)}
    parts, rng = (
        Parts(options, ({"0": ("a", "b"), "3": ("c",)}, {"1": ("d",)})),
        np.random.default_rng(2),
    )
    land = Landscapes.of(parts, rng.standard_normal((40, 15 + 90)))
    allowed = np.tile(list(filter(parts.allows, parts.everything())), (40, 1, 1))
    found = climb(land, rng)
    assert all(map(parts.allows, found.tolist()))
    assert np.mean(land.heights(found[:, None])[:, 0] == land.heights(allowed).max(1)) > 0.9


@pytest.mark.parametrize("policy", ["gp-thompson", "gp-ucb"])
@pytest.mark.parametrize("form", [str, lambda x: [x, -x], lambda x: f"#{12 * x:02x}0000"])
def test_a_gaussian_process_finds_a_peak_between_the_points_tried(policy, form):
    arms = {f"x{x}": {"features": {"at": form(x)}} for x in range(21)}
    found = [
        it
        for x in range(0, 21, 4)
        for it in clicked(f"x{x}", 50_000, 3000 * np.exp(-(((x - 10) / 8) ** 2)))
    ]
    shares = Learned({"arms": arms, "policy": policy}, found).shares()
    assert sum(shares[f"x{x}"] for x in (9, 10, 11)) > 0.8


def test_wear_is_learned_apart_from_heavy_users_clicking_less():
    found = []
    for arm, own, others in product("ab", range(5), (0, 2, 8, 30)):
        rate = (0.08 if arm == "a" else 0.05) * 0.7**own * (0.5 if own + others > 24 else 1)
        size = 40_000 if (own > 2) == (others == 30) else 4000
        found += clicked(arm, size, size * rate, context={"$seen": own, "$seen_any": own + others})
    learned = Learned({"arms": ["a", "b"], "fatigue": True}, found)
    assert learned.shares(seen={"a": 1})["a"] > 0.9 and learned.shares(seen={"a": 2})["b"] > 0.9
    assert learned.shares(seen={"a": 2, "b": 1})["a"] > 0.9
    left = {it["seen"]: it["left"] for it in learned.status["model"]["wear"]}
    assert left == pytest.approx({seen: 0.7**seen for seen in range(1, 5)}, abs=0.03)


def test_a_frequency_cap_is_exact_under_any_policy():
    arms = {"a": {"min_share": 0.5}, "b": {"frequency_cap": 5}}
    learned = Learned({"arms": arms, "frequency_cap": 2, "explore": 1}, [])
    assert learned.document["format"] == 2
    assert set(learned.shares(seen={"a": 1, "b": 4})) == {"a", "b"}
    assert learned.shares(seen={"a": 2, "b": 4}) == {"b": 1}
    with pytest.raises(NoChoice, match="frequency cap"):
        learned.client.choose("spring", 1, seen={"a": 2, "b": 5})
    with pytest.raises(ValueError, match="use a count"):
        learned.client.choose("spring", 1, seen={"a": "twice"})
