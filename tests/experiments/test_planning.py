"""`simulate --lift`, and groups in a simulation."""

import orjson
import pytest
from click.testing import CliRunner

from banditstream import analysis
from engine.cli.main import main

WORLD = {"duration": "4d", "update": "1d", "requests": 3000}
WORLD |= {"arms": {"red": {"click_rate": 0.05}, "blue": {"click_rate": 0.15}}}


def test_the_days_follow_from_the_campaigns_own_control(tmp_path):
    experiment = {"control": {"share": 0.2, "arm": "red"}}
    plain = {"arms": ["red", "blue"]}
    campaigns = {"plain": plain, "held": plain | {"experiment": experiment}}
    for name, content in {"campaigns": campaigns, "world": WORLD}.items():
        (tmp_path / f"{name}.json").write_bytes(orjson.dumps({name: content}))
    words = ["simulate", f"{tmp_path}/campaigns.json", "--world", f"{tmp_path}/world.json"]
    words += ["--runs", "2", "--lift", "0.1"]
    found = orjson.loads(CliRunner().invoke(main, [*words, "--json"]).stdout)["campaigns"]
    days = analysis.days_to_detect(0.1, rate=0.05, impressions_per_day=3000, shares=(0.8, 0.2))
    assert found["held"]["detect"]["days"] == pytest.approx(days, abs=0.01)
    assert found["plain"]["detect"]["days"] < days / 2
    # The control forgoes 0.1 a request, where the learner forgoes about a seventh of that.
    assert found["held"]["gain"]["mean"] == pytest.approx(-0.2 * 12_000 * 0.085, rel=0.2)
    assert f"shows in {days:,.1f} days" in " ".join(CliRunner().invoke(main, words).stdout.split())
