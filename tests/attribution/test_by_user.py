"""Conversions that name a user and no impression."""

import pytest

from engine.matching import users
from tests.support.reference import DAY, HOUR, MINUTE
from tests.support.rig import Rig
from tests.support.traffic import START

ARMS = ["a", "b", "c"]
CAMPAIGNS = {
    "spring": {"arms": ARMS, "advertiser": "acme"},
    "summer": {"arms": ARMS, "advertiser": "acme"},
    "rival": {"arms": ARMS, "advertiser": "zenith"},
    "plain": {"arms": ARMS},
}


def shown(id_, minute, campaign="spring", user="reader-41"):
    """The arm is the id's first letter, so that the counts tell the decisions apart."""
    event = {"id": id_, "ts": START + minute * MINUTE, "campaign": campaign, "arm": id_[0]}
    return "impressions", event | {"user": user, "slice": "explore"}


def clicked(id_, minute):
    return "clicks", {"id": id_, "ts": START + minute * MINUTE}


def bought(minute, **more):
    event = {"ts": START + minute * MINUTE, "user": "reader-41", "advertiser": "acme"}
    return "conversions", event | {"conversion_id": "order-1", "value": 10} | more


def pulse(ts):
    event = {"id": f"pulse-{ts}", "ts": ts, "campaign": "other", "arm": "x"}
    return [(kind, event) for kind in ("impressions", "clicks", "conversions")]


def credit(rig):
    return {
        f"{name}/{arm}": it["value"]
        for name in CAMPAIGNS
        for arm, it in rig.status()["campaigns"][name]["arms"].items()
        if it["conversions"]
    }


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, CAMPAIGNS, wall_ms=START + HOUR) as rig:
        yield rig


def test_each_late_touch_moves_the_credit_to_the_last_click_else_the_last_impression(rig):
    rig.feed([bought(30), shown("c1", 29, "rival"), shown("c2", 29, "plain"), shown("c3", 31)])
    assert (credit(rig), rig.status()["events"]["conversions"]["waiting"]) == ({}, 1)
    for event, holder in [
        (shown("a", 0), "spring/a"),
        (shown("b", 10, "summer"), "summer/b"),
        (clicked("a", 1), "spring/a"),
        (clicked("c3", 29), "spring/c"),
    ]:
        rig.restart()
        rig.feed([event])
        assert credit(rig) == {holder: 10}
    fates = rig.status()["events"]["conversions"]
    assert (fates["received"], fates["counted"], fates["waiting"]) == (1, 1, 0)


def test_an_order_that_comes_both_ways_goes_once_to_the_id(rig):
    rig.feed([shown("a", 0, user="another-device"), shown("b", 5), bought(30)])
    assert credit(rig) == {"spring/b": 10}
    rig.feed([bought(31, id="a", user=None)])
    assert credit(rig) == {"spring/a": 10}
    assert rig.status()["events"]["conversions"]["duplicate"] == 1
    rig.feed([bought(40, user=None, revision=1, value=4)])
    assert credit(rig) == {"spring/a": 4}


def test_a_restatement_weeks_later_stays_with_the_touch_before_the_sale(rig):
    rig.feed([shown("a", 0), bought(30), bought(30, user="unseen", conversion_id="order-2")])
    rig.feed(pulse(START + 20 * DAY), after_ms=20 * DAY)
    assert rig.status()["events"]["conversions"]["orphan"] == 1
    later = 20 * DAY // MINUTE
    restated = [
        bought(later + 1, revision=1, value=3),
        bought(later + 1, revision=1, user="unseen", conversion_id="order-2"),
    ]
    rig.feed([shown("b", later), shown("c", later, user="unseen"), *restated], after_ms=HOUR)
    assert credit(rig) == {"spring/a": 3}


def test_all_that_is_held_for_users_expires(rig):
    rig.feed([shown("a", 0), clicked("a", 1), bought(30), bought(30, user="x", conversion_id=2)])
    stores = [it.store for it in rig.stage(rig.topics.touches)._shelvings]
    assert list(map(len, stores)) == [2, 2, 2]
    for days in (40, 41):
        rig.feed(pulse(START + days * DAY), after_ms=40 * DAY)
    assert list(map(len, stores)) == [0, 0, 0]
    assert credit(rig) == {"spring/a": 10}


def test_a_placeholder_user_meets_the_limit_and_credits_nobody(rig):
    zeros = "00000000-0000-0000-0000-000000000000"
    rig.feed(
        [
            shown("a", 0, user=zeros),
            bought(30, user=zeros),
            shown("c", 0),
            bought(9, conversion_id=2),
        ]
    )
    for batch in range(3):
        rig.feed([shown(f"b{batch}-{n}", 1, user=zeros) for n in range(users.MAX_TOUCHES // 2)])
    assert credit(rig) == {"spring/c": 10}
    assert any("placeholder" in it for it in rig.status()["warnings"])
    assert len(rig.stage(rig.topics.touches)._shelvings[0].store) <= users.MAX_TOUCHES


def test_campaigns_with_no_advertiser_send_nothing_to_be_matched(tmp_path):
    with Rig(tmp_path, {"plain": CAMPAIGNS["plain"]}) as rig:
        rig.feed([shown("a", 0, "plain"), clicked("a", 1), bought(2), *pulse(START + DAY)])
        assert rig.log.ends()[rig.topics.touches.name] == 0
        assert "give campaigns an `advertiser`" in rig.status()["warnings"][0]


def test_the_advertiser_may_be_left_out_only_when_there_is_one(rig):
    rig.feed([shown("a", 0), bought(5, advertiser=None)])
    assert "several advertisers" in rig.status()["warnings"][0]
    rig.apply({"rival": CAMPAIGNS["plain"]})
    rig.feed([bought(5, advertiser=None)])
    assert credit(rig) == {"spring/a": 10}


def test_no_user_id_and_no_undeclared_field_is_kept_where_it_should_not_be(rig, tmp_path):
    kind, impression = shown("a", 0)
    rig.feed([(kind, impression | {"context": {"street": "Mill Lane"}}), bought(5)])
    assert len(rig.documents(rig.topics.exploration)["a"]["user"]) == 16
    for topic in (rig.topics.policies, rig.topics.status):
        assert "Mill Lane" not in repr(rig.documents(topic))
    rig.restart()
    rig.log._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    stored = b"".join(it.read_bytes() for it in tmp_path.rglob("*") if it.is_file())
    assert (b"spring" in stored, b"reader-41" in stored) == (True, False)
