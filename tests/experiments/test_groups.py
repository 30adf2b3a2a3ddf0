"""Groups, from the campaign's settings through the client and back to `status`."""

import pytest

from banditstream import Client
from engine.campaigns import parse_campaign
from engine.errors import InputError
from tests.experiments.shoppers import Shoppers
from tests.support.rig import Rig
from tests.support.traffic import START

RATES = {"red": 0.05, "blue": 0.15, "green": 0.05}
ARMS = list(RATES)


def campaign(**experiment):
    return {"spring": {"arms": ARMS, "experiment": experiment}}


def test_settings_come_back_from_their_record():
    challenger = {"share": "0.2", "policy": "softmax", "explore": 0.1, "context": []}
    experiment = {"control": {"share": 0.1, "arm": "red"}, "challenger": challenger}
    experiment |= {"guardrail": "true", "learning": "shared", "salt": 2}
    spec = {"arms": ARMS, "experiment": experiment, "archive": True, "auctions": "yes"}
    parsed = parse_campaign("spring", spec)
    assert parsed.experiment.shares == {"control": 0.1, "challenger": 0.2, "main": 0.7}
    assert parse_campaign("spring", parsed.spec) == parsed


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        ({"control": {}}, "control.share is missing"),
        ({"control": {"share": 10}}, "control.share is 10"),
        ({"control": {"share": 0.1, "arm": "redd"}}, "did you mean red"),
        ({"control": {"share": 0.6}, "challenger": {"share": 0.6, "arm": "red"}}, "sum to 1.2"),
        ({"challenger": {"share": 0.1}}, "a policy, or an arm"),
        ({"challenger": {"share": 0.1, "arm": "red", "policy": "softmax"}}, "either an arm"),
        ({"challenger": {"share": 0.1, "policy": "softmax", "context": ["age"]}}, "declare"),
        ({"control": {"share": 0.1}, "guardrail": True}, "withdraws a challenger"),
        ({"learning": "own"}, "give a control or a challenger"),
    ],
)
def test_unsound_settings_are_refused(experiment, message):
    with pytest.raises(InputError, match=message):
        parse_campaign("spring", {"arms": ARMS, "experiment": experiment})


def test_the_bandit_beats_an_even_control(tmp_path):
    with Rig(tmp_path, campaign(control={"share": 0.3})) as rig:
        status = Shoppers(RATES).play(rig, 5, 2500, users=5000)
    control, main = status["experiment"]["groups"].values()
    assert control["rate"]["low"] < 0.25 / 3 < control["rate"]["high"]
    assert main["verdict"] == "better" and main["chance_best"] > 0.99
    assert control["impressions"] + main["impressions"] == 12_500
    assert sum(sum(it["impressions"].values()) for it in status["timeline"]) == 12_500
    assert 0.1 < status["gain"]["value"] < 1.2
    assert status["warnings"] == []


@pytest.mark.parametrize("learning", ["own", "shared"])
def test_a_group_learns_from_another_only_if_set_to(tmp_path, learning):
    challenger = {"share": 0.5, "policy": "thompson"}
    with Rig(tmp_path, campaign(challenger=challenger, learning=learning)) as rig:
        shoppers = Shoppers(RATES)
        shoppers.play(rig, 1, 6000, keep=lambda it: it.get("group", "main") == "main")
        client = Client.from_documents([shoppers.document(rig)])
    main, other = (client.probabilities("spring", group=it) for it in ("main", "challenger"))
    assert main["blue"] > 0.9
    assert other["blue"] == pytest.approx(main["blue"] if learning == "shared" else 1 / 3, abs=0.08)


def test_raising_a_share_while_the_rate_drifts_makes_no_winner(tmp_path):
    def even(share):
        return {"spring": campaign(control={"share": share})["spring"] | {"policy": "fixed"}}

    with Rig(tmp_path, even(0.1)) as rig:
        shoppers = Shoppers(RATES)
        shoppers.play(rig, 1, 6000)
        rig.apply(even(0.8))
        status = shoppers.play(rig, 1, 6000, times=2.5)
    main = status["experiment"]["groups"]["main"]
    assert main["verdict"] == "undecided" and abs(main["lift"]["value"]) < 0.2
    assert status["warnings"] == []


def test_the_guardrail_withdraws_a_worse_challenger_for_good(tmp_path):
    def guarded(arm):
        challenger = {"share": 0.3, "arm": arm}
        return campaign(control={"share": 0.1}, challenger=challenger, guardrail=True)

    def listed():
        return [it["name"] for it in shoppers.document(rig)["groups"]]

    with Rig(tmp_path, guarded("red")) as rig:
        shoppers = Shoppers(RATES)
        status = shoppers.play(rig, 4, 2000)
        assert listed() == ["control"]
        (warning,) = status["warnings"]
        assert "guardrail withdrew the challenger: after" in warning
        assert status["experiment"]["groups"]["main"]["share"] == 0.9

        # Late clicks make the challenger look fine, so only what was stored keeps it out.
        rig.restart()
        shown = {"campaign": "spring", "arm": "red", "group": "challenger"}
        lucky = [{"id": f"late-{n}", "ts": START + 20_000 * n, **shown} for n in range(170)]
        rig.feed([(kind, it) for it in lucky for kind in ("impressions", "clicks")])
        status = rig.status()["campaigns"]["spring"]
        assert status["experiment"]["challenger"]["verdict"] != "worse"
        assert listed() == ["control"] and status["warnings"][0] == warning

        rig.apply(guarded("blue"))
        status = shoppers.play(rig, 1, 2000)
        assert listed() == ["control", "challenger"] and not status["experiment"]["withdrawn"]
        assert status["experiment"]["groups"]["challenger"]["impressions"] < 700
