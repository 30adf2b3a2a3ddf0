"""What `status` warns of, and that sound traffic draws no warning."""

import random

import pytest

from tests.experiments.shoppers import Shoppers
from tests.support.reference import DAY, HOUR
from tests.support.rig import Rig

RATES = {"red": 0.08, "blue": 0.1, "green": 0.06}
SPRING = {"arms": list(RATES), "context": {"device": "category"}, "policy": "fixed"}


def losing(share, **match):
    dice = random.Random(1)
    return lambda event: not match.items() <= event.items() or dice.random() > share


def only_warning(status):
    (warning,) = status["warnings"]
    return warning


@pytest.mark.parametrize("listed", [True, False])
def test_lost_impressions_are_a_mismatch_unless_auctions_explain_them(tmp_path, listed):
    lose = losing(0.2, arm="red")

    def keep(event):
        event |= {} if listed else {"candidates": None}
        return lose(event)

    with Rig(tmp_path, {"spring": SPRING}) as rig:
        status = Shoppers(RATES).play(rig, 1, 8000, keep)
        assert "mismatch: the arm 'red' has 8" in only_warning(status)
        rig.restart()
        rig.apply({"spring": SPRING | {"half_life": "never"}})
        rig.feed()
        assert rig.status()["campaigns"]["spring"]["warnings"] == status["warnings"]
        rig.apply({"spring": SPRING | {"auctions": True}})
        rig.feed()
        assert rig.status()["campaigns"]["spring"]["warnings"] == []


def test_a_group_that_loses_impressions_is_a_mismatch(tmp_path):
    spring = SPRING | {"experiment": {"control": {"share": 0.3}}}
    with Rig(tmp_path, {"spring": spring}) as rig:
        status = Shoppers(RATES).play(rig, 1, 8000, losing(0.3, group="control"), users=10**6)
    assert "the group 'control' has 2" in only_warning(status)


def test_candidates_a_fixed_control_a_pause_and_repeat_users_are_no_mismatch(tmp_path):
    experiment = {"control": {"share": 0.3, "arm": "red"}}
    spring = SPRING | {"policy": "thompson", "experiment": experiment}
    options = {"users": 40, "offers": [["red", "blue"], ["red", "green"], None]}
    with Rig(tmp_path, {"spring": spring}) as rig:
        shoppers = Shoppers(RATES)
        assert shoppers.play(rig, 2, 3000, **options)["warnings"] == []
        rig.apply({"spring": spring | {"arms": {"red": {}, "blue": {"paused": True}, "green": {}}}})
        assert shoppers.play(rig, 1, 3000, **options)["warnings"] == []


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"times": 0.4}, "The rate has shifted: clicks per impression are"),
        ({"ios": 0.95}, "The context mix has shifted: 'device' is"),
        ({"times": 1.1, "ios": 0.55}, None),
    ],
)
def test_a_shift_of_rate_is_told_from_one_of_context(tmp_path, change, warning):
    with Rig(tmp_path, {"spring": SPRING}) as rig:
        shoppers = Shoppers(dict.fromkeys(RATES, (0.3, 0.03)))
        assert shoppers.play(rig, 1, 4000, span=4 * DAY)["warnings"] == []
        status = shoppers.play(rig, 1, 2000, span=DAY + 2 * HOUR, **change)
    found = [it[: len(warning or "")] for it in status["warnings"]]
    assert found == ([warning] if warning else [])


def test_feeds_that_stop_are_noticed(tmp_path):
    with Rig(tmp_path, {"spring": SPRING, "other": SPRING}) as rig:
        spring, other = Shoppers(RATES), Shoppers(RATES, campaign="other")
        assert spring.play(rig, 1, 2000)["warnings"] == []
        status = spring.play(rig, 1, 2000, span=2 * HOUR, times=0)
        assert "The clicks seem to have stopped" in only_warning(status)
        other.now_ms = spring.now_ms
        other.play(rig, 1, 500, span=10 * HOUR + HOUR // 2)
        warnings = rig.status()["campaigns"]["spring"]["warnings"]
        for hours, expected in ((20, 0), (40, 1)):
            rig.log.wall_ms = other.now_ms + hours * HOUR
            assert (
                sum("feed seems to have stopped" in it for it in rig.status()["warnings"])
                == expected
            )
    assert "impressions stopped 10 hours" in warnings[0]
    assert "The clicks seem to have stopped" in warnings[1]
