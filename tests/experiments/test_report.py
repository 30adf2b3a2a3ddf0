"""`report`, from the engine's sums and from logs; its page; and the dashboard's share of it."""

from urllib.parse import urlencode

import numpy as np
import orjson
import pandas as pd
import pytest
from playwright.sync_api import expect

from banditstream import analysis
from tests.experiments.shoppers import Shoppers, commands
from tests.gateway.conftest import browser  # noqa: F401
from tests.gateway.support import gateway
from tests.gateway.test_dashboard import page  # noqa: F401
from tests.support.reference import DAY, HOUR
from tests.support.rig import Rig
from tests.support.traffic import START

CAMPAIGN = "</title><img src=x onerror=document.title='owned'>"
GOOD, PLAIN = "<b>red</b> $x^$ 赤", '"><script>document.title="owned"</script>'


def report(folder, *words):
    return orjson.loads(commands(folder).call("report", *words, "--json"))


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    spec = {"arms": [GOOD, PLAIN], "context": {"device": "category"}, "archive": True}
    spec |= {"windows": {"impression": "1m"}, "experiment": {"control": {"share": 0.4}}}
    with Rig(folder, {CAMPAIGN: spec}) as rig:
        Shoppers({GOOD: (0.3, 0.1), PLAIN: 0.1}, campaign=CAMPAIGN).play(rig, 5, 3000, users=9000)
        yield rig


def test_sums_logged_decisions_and_dataframes_agree(ran):
    folder = ran.backend.data
    commands(folder).call("export", path := folder / "all.parquet")
    summed, logged = report(folder), report(folder, "--source", "archive")
    framed = analysis.report(pd.read_parquet(path)).to_dict()
    assert orjson.loads(orjson.dumps(framed)) == report(folder, path) == logged
    assert summed["experiment"]["learning"] == "own" and summed["arms"]["control"] == PLAIN
    for section, part, name in [("arms", "arms", GOOD), ("experiment", "groups", "main")]:
        ours, theirs = (it[section][part][name] for it in (summed, logged))
        assert ours["verdict"] == "better"
        assert ours["lift"]["value"] == pytest.approx(theirs["lift"]["value"], rel=0.1)
        # A width from 128 buckets of users is itself uncertain, by about 6%.
        widths = [it["lift"]["high"] - it["lift"]["low"] for it in (ours, theirs)]
        assert widths[0] == pytest.approx(widths[1], rel=0.2)
    # The bandit shows this arm mostly on iOS, so its plain rate is far above its true one.
    rate = summed["arms"]["arms"][GOOD]["rate"]
    assert rate["low"] < 0.2 < rate["high"]
    assert report(folder, "--control", GOOD)["arms"]["arms"][PLAIN]["verdict"] == "worse"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nope"], "is no campaign in effect"),
        (["--control", "nope"], "the control 'nope' is not among"),
        (["--uplift", "nope"], "--uplift is 'nope'"),
        (["--html", "page.txt"], "ending in .html"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(ran, words, message):
    result = commands(ran.backend.data).attempt("report", *words)
    assert result.exit_code == 1 and message in result.output


def test_the_page_stands_alone_and_shows_names_as_text(ran, browser):  # noqa: F811
    path = ran.backend.data / "report.html"
    text = commands(ran.backend.data).call("report", "--uplift", GOOD, "--html", path)
    assert f"{GOOD} is better than {PLAIN}" in text and "only from its own traffic" in text
    tab, requests = browser.new_page(), []
    tab.on("request", lambda it: requests.append(it.url))
    tab.goto(path.as_uri())
    assert tab.title().startswith(CAMPAIGN)
    assert tab.locator("#arms tbody td:first-child").all_inner_texts() == [PLAIN, GOOD]
    assert tab.locator("script, b").count() == 0 and tab.locator("#arms svg.above").count() == 1
    assert tab.locator("#uplift tbody tr").first.inner_text().startswith("device: ios")
    assert tab.evaluate("[...document.images].map(it => it.naturalWidth > 0)") == [True, True]
    tab.set_viewport_size({"width": 1100, "height": 800})
    assert tab.locator("#arms").evaluate("it => it.scrollWidth <= it.clientWidth")
    assert [it for it in requests if not it.startswith("data:")] == [path.as_uri()]


def test_the_dashboard_shows_lift_gain_and_traffic(ran, page):  # noqa: F811
    status = ran.status()["campaigns"][CAMPAIGN]
    with gateway(ran.backend) as url:
        page.goto(url)
        expect(page.locator("tbody td").last).to_contain_text(f"+{status['gain']['value']:.1%}")
        page.goto(f"{url}/#{urlencode({'campaign': CAMPAIGN})}")
        lift = status["experiment"]["groups"]["main"]["lift"]["value"]
        expect(page.get_by_role("row", name="main").locator(".better")).to_have_text(f"+{lift:.1%}")
        expect(page.locator("path.band")).to_have_count(2)


def test_an_arm_that_joins_in_good_times_is_no_winner(tmp_path):
    with Rig(tmp_path, {"spring": {"arms": ["a", "b"], "policy": "fixed"}}) as rig:
        shoppers = Shoppers(dict.fromkeys("abc", 0.1))
        shoppers.play(rig, 1, 5000, span=2 * HOUR + HOUR // 2)
        rig.apply({"spring": {"arms": ["a", "b", "c"], "policy": "fixed"}})
        shoppers.play(rig, 1, 300, span=HOUR // 4, times=2.5)
        early = report(tmp_path)
        assert [it["verdict"] for it in early["arms"]["arms"].values()] == [None, "undecided", None]
        assert not any("logged decisions" in it for it in early["notes"])
        shoppers.play(rig, 1, 5000, span=3 * HOUR, times=2.5)
    late = report(tmp_path)["arms"]["arms"]["c"]
    assert late["verdict"] == "undecided" and abs(late["lift"]["value"]) < 0.15


def test_arms_meet_only_where_both_were_candidates(tmp_path):
    spec = {"arms": {"a": {}, "b": {"requires": {"device": "ios"}}}, "policy": "fixed"}
    spec |= {"explore": 0.5, "windows": {"impression": "1m"}}
    with Rig(tmp_path, {"spring": spec}) as rig:
        Shoppers(dict.fromkeys("ab", (0.4, 0.02))).play(rig, 1, 6000)
    narrow = report(tmp_path)["arms"]["arms"]["b"]
    assert narrow["verdict"] == "undecided" and abs(narrow["lift"]["value"]) < 0.15


@pytest.mark.parametrize("goal", ["conversions", "profit"])
def test_a_group_whose_conversions_are_slow_is_not_taken_for_worse(tmp_path, goal):
    count, span, rng, events = 16_000, 4 * DAY, np.random.default_rng(0), []
    for number in range(count):
        slow, ts = bool(rng.integers(2)), START + span * number // count
        arm, group = ("slow", "challenger") if slow else ("quick", "main")
        shown = {"campaign": "spring", "arm": arm, "group": group, "cost": 0.5}
        events.append(("impressions", {"id": number, "ts": ts, **shown}))
        arrival = ts + int(rng.uniform(0, 2 * DAY if slow else HOUR))
        if rng.random() < 0.3 and arrival < START + span:
            events.append(("conversions", {"id": number, "ts": arrival, "value": 5}))
    experiment = {"challenger": {"share": 0.5, "arm": "slow"}, "guardrail": True}
    spec = {"arms": ["quick", "slow"], "goal": goal, "experiment": experiment}
    with Rig(tmp_path, {"spring": spec | {"windows": {"view": "2d", "conversion": "2d"}}}) as rig:
        rig.feed(events)
    found = report(tmp_path)
    challenger = found["experiment"]["groups"]["challenger"]
    # Counting only what has arrived would put it a quarter lower, or more after its cost.
    assert challenger["rate"]["mean"] == pytest.approx(1 if goal == "profit" else 0.3, rel=0.1)
    assert challenger["verdict"] == "undecided" and not found["experiment"]["withdrawn"]
    assert found["arms"]["arms"]["slow"]["verdict"] == "undecided"


def test_repeat_users_widen_the_intervals_of_groups(tmp_path):
    rng, events = np.random.default_rng(0), []
    keenness = rng.beta(0.3, 1.2, 600)
    for number, user in enumerate(rng.integers(600, size=12_000).tolist()):
        shown = {"id": number, "ts": START + 300 * number, "campaign": "spring", "arm": "a"}
        events.append(
            ("impressions", shown | {"user": user, "group": ("main", "control")[user % 2]})
        )
        events += [("clicks", shown)] * bool(rng.random() < keenness[user])
    spec = {"arms": ["a"], "experiment": {"control": {"share": 0.5}}}
    with Rig(tmp_path, {"spring": spec}) as rig:
        rig.feed(events)
    # 1 + 20 other visits × their correlation, which is 1 / (0.3 + 1.2 + 1).
    for group in report(tmp_path)["experiment"]["groups"].values():
        assert group["design_effect"] == pytest.approx(9, rel=0.4)
        assert group["rate"]["high"] - group["rate"]["mean"] > 0.03


def test_dataframes_get_the_same_allowance_for_time():
    rng, count = np.random.default_rng(0), 40_000
    late = np.arange(count) >= count // 2
    frame = pd.DataFrame({"ts": START + np.arange(count) * 2_000})
    frame["arm"] = np.where(rng.random(count) < np.where(late, 0.9, 0.1), "ramped", "old")
    frame["reward"] = rng.random(count) < np.where(late, 0.2, 0.1)
    assert analysis.lift(frame, "old")["ramped"].verdict == "undecided"
    assert analysis.lift(frame.drop(columns="ts"), "old")["ramped"].verdict == "better"


def test_a_log_with_other_names_is_reported_and_its_losses_are_noticed():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"mail": rng.choice(["none", "short"], 20_000), "propensity": 0.5})
    frame["visit"] = rng.random(len(frame)) < np.where(frame.mail == "none", 0.1, 0.15)
    frame["candidates"], columns = "none|short", {"arm": "mail", "reward": "visit"}
    found = analysis.report(frame, "none", columns=columns)
    assert "short is better than none" in str(found) and not found.warnings
    lossy = frame[(frame.mail == "none") | (rng.random(len(frame)) < 0.85)]
    assert "mismatch" in analysis.report(lossy, columns=columns).warnings[0]


def test_an_arm_that_was_never_shown_is_not_the_control(tmp_path):
    arms = {"a": {"paused": True}, "b": {}, "c": {}}
    with Rig(tmp_path, {"spring": {"arms": arms, "policy": "fixed"}}) as rig:
        Shoppers({"b": 0.1, "c": 0.4}).play(rig, 1, 3000)
    found = report(tmp_path)["arms"]
    assert found["control"] == "b" and found["arms"]["c"]["verdict"] == "better"


def test_a_few_lucky_impressions_do_not_make_an_arm_the_best():
    rewards = {"lucky": [1, 1, 1], "good": [0, 1] * 200, "poor": [0, 0, 0, 1] * 100}
    frame = pd.Series(rewards).explode().astype(int).rename_axis("arm").reset_index(name="reward")
    arms = analysis.report(frame).to_dict()["arms"]["arms"]
    assert arms["lucky"]["chance_best"] is None and arms["good"]["chance_best"] > 0.99
