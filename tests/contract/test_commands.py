"""Flags, settings and what commands say when they cannot work."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from engine.cli.main import SUMMARIES, main
from engine.stages import journal
from tests.support.cli import reserved_port
from tests.support.rig import Rig
from tests.support.traffic import START


def invoke(*words, **options):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False, **options)


@pytest.mark.parametrize("name", SUMMARIES)
def test_help_loads_no_heavy_library(name):
    program = (
        "import sys; from engine.cli.main import main;"
        f"main([{name!r}, '--help'], standalone_mode=False);"
        "print({'numpy', 'pyarrow', 'numba', 'faust', 'scipy'} & sys.modules.keys())"
    )
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert shown.startswith("Usage:") and shown.endswith("set()\n")


def test_a_flag_beats_its_variable_which_beats_the_config_file(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(f"data: {tmp_path}/file\nuntil_idle: true\n")
    variable = {"BANDITSTREAM_DATA": f"{tmp_path}/variable"}
    assert "/file holds no engine" in invoke("status", "--config", config).stderr
    assert "/variable holds" in invoke("status", "--config", config, env=variable).stderr
    assert "/flag holds" in invoke("status", "--data", tmp_path / "flag", env=variable).stderr
    assert list(tmp_path.iterdir()) == [config], "reading creates nothing"


def test_a_misspelt_setting_is_refused(tmp_path):
    (tmp_path / "config.yaml").write_text("kafak: localhost:9092\n")
    assert (
        "no command has a flag --kafak"
        in invoke("status", "--config", tmp_path / "config.yaml").stderr
    )


def test_an_absent_broker_is_named():
    result = invoke("status", "--kafka", f"127.0.0.1:{reserved_port()}")
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: Kafka at 127.0.0.1:")


def test_status_shows_users_text_as_text(tmp_path):
    name = "[red]x\x1b[2J"
    with Rig(tmp_path) as rig:
        rig.feed([("impressions", {"id": 1, "ts": START, "campaign": name, "arm": name})])
    shown = invoke("status", "--data", tmp_path).stdout
    assert shown.count("[red]x\\x1b[2J") >= 2
    assert "\x1b" not in shown


def test_a_flood_of_unknown_campaigns_meets_a_limit_and_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MAX_UNAPPLIED", 20)
    names = [*range(100), "spring"]
    with Rig(tmp_path, {"spring": {"arms": ["red"]}}) as rig:
        rig.feed(
            [("impressions", {"id": n, "ts": START, "campaign": n, "arm": "red"}) for n in names]
        )
        rig.restart()
        rig.feed()
        campaigns = rig.status()["campaigns"]
    counts = {name: it["arms"]["red"]["impressions"] for name, it in campaigns.items()}
    assert (len(counts), sum(counts.values()), counts["spring"]) == (22, 101, 1)
    assert "`campaign` holding an id" in campaigns["(other campaigns 0)"]["warnings"][0]
    assert "`status CAMPAIGN`" in invoke("status", "--data", tmp_path).stdout


@pytest.mark.parametrize("field", ["arm", "visitor"])
def test_an_id_where_a_category_belongs_meets_a_limit_and_a_warning(tmp_path, field):
    def shown(n):
        event = {"id": n, "ts": START, "campaign": "spring", "arm": "red"}
        return "impressions", event | ({"arm": n} if field == "arm" else {"context": {field: n}})

    with Rig(tmp_path, {"spring": {"arms": ["red"], "context": {"visitor": "category"}}}) as rig:
        rig.feed([*map(shown, range(30_000))])
        status = rig.status()
    assert status["events"]["impressions"]["counted"] == 30_000
    assert any(field in warning for warning in status["campaigns"]["spring"]["warnings"])
    assert status["campaigns"]["spring"]["contexts"]["count"] <= 2_000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source: {wins: {impressions: }}", "did you mean `sources`?"),
        ("kafka: [a, b]", "part brokers with commas"),
        ("partitions: {a: b}", "partitions holds a list or a map"),
        ("data: [a]", "data holds a list or a map"),
    ],
)
def test_a_setting_of_the_wrong_shape_is_refused(tmp_path, text, message):
    (path := tmp_path / "config.yaml").write_text(text)
    assert message in invoke("status", "--config", path).stderr


def test_the_gateways_worker_does_not_pass_over_sources(tmp_path):
    (path := tmp_path / "config.yaml").write_text("sources: {wins: {impressions: }}")
    result = invoke("serve", "--worker", "--port", 0, "--data", tmp_path, "--config", path)
    assert "--worker reads no `sources`" in result.stderr
