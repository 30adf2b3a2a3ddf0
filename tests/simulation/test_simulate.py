import json

import pytest
from click.testing import CliRunner

from engine.cli.main import main

CAMPAIGNS = """
campaigns:
  even: {arms: [red, blue], policy: fixed}
  $learner_$: {arms: [red, blue], context: {os: category}}
"""
WORLD = """
world:
  duration: 12h
  requests: 12000
  context: {os: {ios: 3, web: 1}}
  arms:
    red: {click_rate: 0.1}
    blue: {click_rate: 0.2}
  effects:
    - {arm: red, when: {os: web}, times: 3}
    - {from: 6h, until: 9h, times: 2}
"""


@pytest.fixture
def simulate(tmp_path):
    def run(*flags, world=WORLD, campaigns=CAMPAIGNS):
        (tmp_path / "c.yaml").write_text(campaigns)
        (tmp_path / "w.yaml").write_text(world)
        files = [str(tmp_path / "c.yaml"), "--world", str(tmp_path / "w.yaml")]
        return CliRunner().invoke(main, ["simulate", *files, "--runs", "3", *flags])

    return run


def test_regret_and_the_paired_gain(simulate):
    result = simulate("--json")
    even, learner = json.loads(result.stdout)["campaigns"].values()
    # 6,000 requests miss 0.1 half of the time, and a quarter of them are worth double.
    assert even["even_split_regret"]["mean"] == pytest.approx(375)
    assert even["regret"]["mean"] == pytest.approx(375, rel=0.04)
    assert learner["regret"]["high"] < 0.5 * 375
    assert learner["gain"]["over"] == "even" and learner["gain"]["low"] > 0
    assert simulate("--json").stdout == result.stdout != simulate("--json", "--seed", "9").stdout


def test_the_table_and_the_plot(simulate, tmp_path):
    result = simulate("--plot", str(tmp_path / "regret.svg"))
    assert "$learner_$" in result.stdout and "375 ± 0" in result.stdout
    assert "$learner_$" in (tmp_path / "regret.svg").read_text()


def test_profit_is_value_less_cost(simulate):
    arms = """{red: {conversion_rate: 0.05, delay: 1m, value: 10, cost: 0.45},
        blue: {conversion_rate: 0.03, delay: 1m, value: 10, cost: 0.05}}"""
    campaigns = """campaigns:
      even: {arms: [red, blue], goal: profit, policy: fixed}
      learner: {arms: [red, blue], goal: profit}"""
    result = simulate(
        "--json", world=f"world: {{duration: 12h, arms: {arms}}}", campaigns=campaigns
    )
    even, learner = json.loads(result.stdout)["campaigns"].values()
    assert even["earned"]["mean"] == pytest.approx(12_000 * (0.05 + 0.25) / 2, rel=0.02)
    assert learner["regret"]["mean"] < 0.3 * even["regret"]["mean"]


def test_a_paused_campaign_earns_nothing(simulate):
    result = simulate("--json", campaigns="campaigns: {off: {arms: [red], paused: true}}")
    assert json.loads(result.stdout)["campaigns"]["off"]["earned"]["mean"] == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("blue: {", "bleu: {", "world.arms lacks 'blue'"),
        ("0.2}", "20}", "world.arms.blue.click_rate is '20'; use a share"),
        ("click_rate", "conversion_rate", "give the arms a click_rate"),
        ("{os: web}", "{os: tv}", "use values that world.context lists"),
        ("12000", "1e12", "between updates"),
        ("until: 9h", "until: 1h", "use a time after `from`"),
    ],
)
def test_a_bad_world_names_its_fault(simulate, old, new, message):
    result = simulate(world=WORLD.replace(old, new))
    assert result.exit_code == 1 and message in result.stderr


def test_a_world_that_differs_from_the_campaigns_is_warned_of(simulate):
    assert not simulate().stderr
    world = WORLD.replace("os", "system").replace("  arms:", "  arms:\n    gold: {click_rate: 0.9}")
    warnings = " ".join(simulate(world=world).stderr.split())
    assert "no campaign has the arms ['gold']" in warnings
    assert "world.context lacks ['os'], so '$learner_$'" in warnings


@pytest.mark.parametrize("change", ["daily_cycle: 0.5", "effects: [{until: 2h, times: 2}]"])
def test_a_change_that_falls_between_updates_is_warned_of(simulate, change):
    day = "duration: 1d, update: 1d, requests: 99, other_arms: {click_rate: 0.1}"
    world = f"world: {{{day}, {change}}}"
    assert "changes nothing" in simulate(world=world).stderr
