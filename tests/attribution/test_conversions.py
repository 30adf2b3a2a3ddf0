"""Types, currencies, refunds and cost, on cases small enough to check by eye."""

from itertools import permutations

import pytest

from engine.campaigns import parse_campaign
from engine.errors import InputError
from tests.support.reference import DAY, MINUTE
from tests.support.rig import Rig
from tests.support.traffic import START

PRICED = {
    "types": {"purchase": None, "trial": {"weight": 0.25}, "signup": {"value": 5}},
    "currency": "usd",
    "rates": {"EUR": 1.1},
}


def shown(id_, campaign="shop", **more):
    return "impressions", {"id": id_, "ts": START, "campaign": campaign, "arm": "red", **more}


def bought(id_, order, value=0, after=MINUTE, **more):
    event = {"id": id_, "ts": START + after, "conversion_id": order, "value": value}
    return "conversions", event | more


def earned(rig, campaign="shop"):
    arm = rig.status()["campaigns"][campaign]["arms"]["red"]
    return arm["conversions"], arm["value"]


@pytest.fixture
def rig(tmp_path):
    campaigns = {"shop": {"arms": ["red"], "conversions": PRICED}, "plain": {"arms": ["red"]}}
    with Rig(tmp_path, campaigns, wall_ms=START + DAY) as rig:
        yield rig


def test_only_named_types_count_each_at_its_weight_or_fixed_value(rig):
    rig.feed([shown(id_) for id_ in "abcde"])
    rig.feed(
        [
            bought("a", 1, 10, type="purchase", currency="eur"),
            bought("b", 2, 100, type="trial"),
            bought("c", 3, 999, type="signup", currency="JPY"),
            bought("d", 4, 7, type="visit"),
            bought("e", 5, 7),
        ]
    )
    assert earned(rig) == (3, 11 + 25 + 5)
    assert rig.status()["counted_for_nothing"] == {"retracted": 0, "other_type": 2}


def test_an_unknown_currency_is_refused_until_it_has_a_rate(rig):
    yen = bought("a", 1, 900, type="purchase", currency="JPY")
    euros = bought("b", 2, 10, currency="EUR")  # known, but not to this decision's campaign
    rig.feed([shown("a"), shown("b", "plain"), yen, euros])
    assert (earned(rig), earned(rig, "plain")) == ((0, 0), (0, 0))
    assert rig.status()["events"]["conversions"]["invalid"] == 2
    first, second = rig.documents(rig.topics.dead_letters).values()
    assert ("JPY" in first["reason"], '"JPY"' in first["value"]) == (True, True)
    assert ("EUR" in second["reason"], "'plain'" in second["reason"]) == (True, True)
    assert (second["topic"], second["offset"]) == ("bandit.conversions", 1)

    rig.apply({"plain": {"arms": ["red"], "conversions": {"currency": "EUR"}}})
    rig.feed([euros])
    assert earned(rig, "plain") == (1, 10)


def test_a_new_rate_changes_no_earlier_value(rig):
    euros = bought("a", 1, 10, type="purchase", currency="EUR")
    rig.feed([shown("a"), euros])
    rig.apply({"shop": {"arms": ["red"], "conversions": PRICED | {"rates": {"EUR": 2}}}})
    rig.feed([euros, bought("a", 2, 10, type="purchase", currency="EUR")])
    assert earned(rig) == (1, 11 + 20)


def test_the_highest_revision_wins_in_any_order(rig):
    for number, order in enumerate(permutations(range(3))):
        rig.feed([shown(number, "plain")])
        for revision in order:
            rig.feed([bought(number, "x", [50, 30, 20][revision], revision=revision)])
    assert earned(rig, "plain") == (6, 6 * 20)


@pytest.mark.parametrize("numbered", [{"revision": 1}, {}])
def test_a_refund_weeks_later_takes_the_conversion_back(rig, numbered):
    rig.feed([shown("a", "plain"), bought("a", "x", 50), bought("a", "y", 8)])
    later = {"id": "z", "ts": START + 20 * DAY}
    pulse = [("impressions", shown("z")[1] | later), ("clicks", later), ("conversions", later)]
    rig.feed(pulse, after_ms=20 * DAY)
    rig.feed([bought("a", "x", after=20 * DAY, retracted=True, **numbered)], after_ms=MINUTE)
    assert earned(rig, "plain") == (1, 8)
    rig.feed([bought("a", "y", after=20 * DAY, retracted=True, **numbered)])
    assert earned(rig, "plain") == (0, 0)


def test_cost_counts_once_however_often_it_is_sent(rig):
    rig.feed([shown("a", cost=0.0025), shown("b", cost=0.001), shown("c")])
    rig.feed([shown("a", cost=0.0025), ("clicks", {"id": "a", "ts": START})])
    assert rig.status()["campaigns"]["shop"]["arms"]["red"]["spend"] == 0.0035


@pytest.mark.parametrize(
    ("conversions", "said"),
    [
        ({"rates": {"EUR": 1.1}}, "shop.conversions.currency is missing"),
        ({"currency": "USD", "rates": {"EUR": 0}}, "shop.conversions.rates.EUR is 0"),
        ({"currency": "USD", "rates": {"usd": 2}}, "its rate is 1"),
        ({"currency": "$"}, "currency's code"),
        ({"types": {"sale": {"weight": 1, "value": 2}}}, "not both"),
    ],
)
def test_bad_settings_are_refused_with_their_place(conversions, said):
    with pytest.raises(InputError, match=said.replace("$", r"\$")):
        parse_campaign("shop", {"arms": ["red"], "conversions": conversions})
