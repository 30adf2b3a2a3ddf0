"""The policy document and the status, at ordinary sizes and at the limits."""

import io

import numpy as np
import orjson
import pytest
from rich.console import Console

from banditstream import Client, NoChoice
from engine.campaigns import parse_campaign
from engine.cli.campaign_view import campaign_tables
from engine.learning import campaign_status, needs_refit, policy_document
from tests.learning.traffic import T0, Learned, clicked, row, tallied

ROWS = clicked("a", 9000, 900) + clicked("b", 9000, 600) + clicked("c", 9000, 100)


def test_pausing_needs_no_refit():
    learned = Learned({"arms": ["a", "b", "c"]}, ROWS)

    def shares(spec):
        campaign = parse_campaign("spring", spec)
        assert not needs_refit(learned.campaign, campaign)
        document = policy_document(campaign, learned.fit, 2)
        return Client.from_documents([document]).probabilities("spring")

    off = {"paused": True}
    assert shares({"arms": {"a": off, "b": {}, "c": {}}}) == pytest.approx({"b": 0.975, "c": 0.025})
    for spec in ({"arms": dict.fromkeys("abc", off)}, {"arms": ["c", "b", "a"], **off}):
        with pytest.raises(NoChoice):
            shares(spec)


@pytest.mark.parametrize(
    "change",
    [{"arms": ["a"]}, {"goal": "value"}, {"context": {"x": "number"}}, {"half_life": "1d"}],
)
def test_a_change_to_the_model_needs_a_refit(change):
    spec = {"arms": ["a", "b"]}
    assert needs_refit(parse_campaign("spring", spec), parse_campaign("spring", spec | change))


def test_schedules_and_conditions_reach_the_client():
    arms = {"a": {"ends": T0 + 1000}, "b": {"requires": {"age": {"min": 18}, "os": "ios"}}, "c": {}}
    learned = Learned({"arms": arms}, ROWS)
    adult = {"age": 30, "os": "ios"}
    assert learned.shares(adult, ts=T0)["a"] > 0.9
    assert learned.shares(adult, ts=T0 + 1000)["b"] > 0.9
    assert learned.shares(adult | {"age": 17}, ts=T0 + 1000) == {"c": 1}
    assert learned.status["arms"]["a"]["probability"] == 0


def test_a_doubtful_second_place_is_shared():
    rows = ROWS + clicked("d", 9000, 600)
    shares = Learned({"arms": list("abcd")}, rows).shares(candidates=list("bcd"))
    assert min(shares["b"], shares["d"]) > 0.15 and shares["c"] < 0.02


@pytest.mark.parametrize(("arms", "sites"), [(50, 1900), (1000, 150)])
def test_large_campaigns_fit_their_records_and_keep_their_winners(arms, sites):
    names = [f"{arm:04}-{'x' * 150}" for arm in range(arms)]
    rows = [
        it
        for site in range(sites)
        for step, clicks in enumerate((3000, 300, 300))
        for it in clicked(names[(site + step) % 50], 10_000, clicks, context={"s": f"{site:0200}"})
    ]
    rows += [it for name in names for it in clicked(name, 10**6, 30_000)]
    # Most arms are untried at each site; a small spread keeps the traffic on the known winner.
    policy = {"name": "thompson", "spread": 0.2}
    learned = Learned({"arms": names, "context": {"s": "category"}, "policy": policy}, rows)
    assert len(orjson.dumps(learned.document)) <= 900_000
    assert len(orjson.dumps(learned.status)) < 500_000
    right = [learned.shares({"s": f"{site:0200}"})[names[site % 50]] > 0.3 for site in range(sites)]
    assert np.mean(right) > 0.7


def test_an_unapplied_campaign_has_exact_counts():
    rows = [
        *ROWS,
        row("a", 2, click=5, conversion=9, value=0.1),
        row("a", 1, conversion=9, value=1),
    ]
    status = campaign_status("spring", None, tallied(rows), None)
    counts = {"impressions": 9003, "clicks": 902, "conversions": 3, "value": 1.2}
    assert status["arms"]["a"].items() >= (counts | {"view_conversions": 1}).items()
    assert "not applied" in status["warnings"][0]


def test_a_flood_of_arms_is_reported_within_the_record():
    learned = Learned({"arms": ["a"]}, ROWS + [row(f"{index:0100}") for index in range(6000)])
    assert len(orjson.dumps(learned.status)) < 500_000
    assert [learned.status["arms"][arm]["clicks"] for arm in "abc"] == [900, 600, 100]
    assert learned.warned("does not hold an id") and learned.warned("left out")


def test_tables_show_users_text_as_text():
    arm, site = "[bold]:smile:\x1b[2J", "[/x]\x9b"
    rows = clicked(arm, 900, 90, context={"s": site}) + clicked("[/gone]", 10, 1)
    learned = Learned({"arms": [arm], "context": {"s": "category"}}, rows)
    console = Console(file=io.StringIO(), width=200)
    for status in (learned.status, campaign_status("x", None, learned.tallies, None)):
        console.print(*campaign_tables("[red]", orjson.loads(orjson.dumps(status))))
    text = console.file.getvalue()
    for shown in ("[red]", r"[bold]:smile:\x1b[2J", r"s=[/x]\x9b", "[/gone]", "10% (", "900"):
        assert shown in text
    assert "\x1b" not in text and "\x9b" not in text
