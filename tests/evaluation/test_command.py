import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import banditstream
from banditstream import analysis
from benchmarks.evaluation.worlds import START_MS, Shop
from engine.cli.main import main

DAY_MS = 86_400_000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("red.csv").write_text("arm,probability\nred,1\n")
    pd.DataFrame(Shop().target).to_csv("shop.csv", index=False)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def evaluated(*arguments):
    result = run("evaluate", *arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def write_lines(path, records):
    Path(path).write_text("".join(json.dumps(it) + "\n" for it in records))


def test_formats_agree():
    log = Shop().log(2000, 0).to_pandas().rename(columns={"arm": "item"})
    log.to_csv("log.csv", index=False)
    log["candidates"] = log.candidates.map(json.loads)
    log.to_parquet("log.parquet")
    log.to_json("log.jsonl", orient="records", lines=True, double_precision=15)
    first, *others = (
        evaluated(f"log.{it}", "--target", "shop.csv", "--columns", "arm=item")
        for it in ("csv", "parquet", "jsonl")
    )
    assert first["rows"] == (~log.open).sum()
    for name in ("ipw", "snipw", "dr"):
        for key in ("value", "low", "high"):
            expected = pytest.approx(first["estimates"][name][key])
            assert [it["estimates"][name][key] for it in others] == [expected] * 2


def test_profit_is_value_less_cost_for_a_split_and_a_replayed_learner():
    offers = [("red", 1.0, 0.875), ("blue", 0.5, 0.125)] * 3000
    log = pd.DataFrame(offers, columns=["arm", "value", "cost"]).assign(propensity=0.5)
    log["ts"] = log["conversion_ts"] = START_MS + 10_000 * log.index
    log.to_csv("log.csv", index=False)
    result = evaluated("log.csv", "--target", "red.csv", "--goal", "profit")
    assert result["estimates"]["snipw"]["value"] == pytest.approx(0.125)
    Path("c.yaml").write_text("campaigns: {spring: {arms: [red, blue], goal: profit}}")
    assert 0.3 < evaluated("log.csv", "--target", "c.yaml")["estimates"]["snipw"]["value"] <= 0.375


def test_several_targets_are_ranked_and_names_stay_text():
    Shop().log(5000, 0).to_pandas().to_csv("log.csv", index=False)
    Path("[red]$x^$.csv").write_text("arm,probability\nd,1\n")
    targets = ["--target", "red.csv", "--target", "[red]$x^$.csv", "--target", "shop.csv"]
    text = run("evaluate", "log.csv", *targets, "--plot", "plot.png").stdout
    assert text.index("shop.csv") < text.index("[red]$x^$.csv") < text.index("red.csv")
    assert "unreliable" in text
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


def exported(rows=400):
    arm = np.array(["red", "blue"])[np.arange(rows) % 2]
    return pd.DataFrame(
        {
            "ts": START_MS + np.arange(rows),
            "campaign": "spring",
            "arm": arm,
            "slice": "explore",
            "context": [{"device": "ios" if row % 4 < 2 else "web"} for row in range(rows)],
            "propensity": np.where(arm == "red", 0.9, 0.1),
            "candidates": None,
            "clicked": np.arange(rows) % 4 == 0,
            "converted": np.arange(rows) % 8 == 0,
            "value": (np.arange(rows) % 8 == 0) * 3.0,
            "open": False,
        }
    )


@pytest.mark.parametrize("as_json", [False, True])
def test_an_export_needs_no_columns_and_a_document_reads_its_context(as_json):
    log = exported()
    log.assign(context=log.context.map(json.dumps) if as_json else log.context).to_parquet(
        "log.parquet"
    )
    leaves = [{"weights": [0, 1]}, {"weights": [1, 0]}]
    tree = {"field": "device", "values": {"ios": 0}, "children": leaves, "default": 1}
    arms = [{"name": "blue"}, {"name": "red"}]
    document = {
        "format": 1,
        "campaign": "spring",
        "version": 1,
        "explore": 0,
        "arms": arms,
        "tree": tree,
    }
    write_lines("policy.json", [document])
    for goal, value in {"clicks": 0.5, "conversions": 0.25, "value": 0.75}.items():
        found = evaluated("log.parquet", "--target", "policy.json", "--goal", goal)
        assert found["estimates"]["ipw"]["value"] == pytest.approx(value)


def test_the_logged_propensity_stands_once_other_slices_are_there():
    log = exported()
    log.loc[1, "slice"], log.loc[3, "slice"] = "policy", "fallback"
    log.to_parquet("log.parquet")
    found = evaluated("log.parquet", "--target", "red.csv")
    assert found["estimates"]["ipw"]["value"] == pytest.approx(100 / 0.9 / 399)


def test_rows_beside_open_ones_are_left_out_too():
    log = exported()
    log["open"] = log.clicked & (log.index >= 200)
    log.to_parquet("log.parquet")
    found = evaluated("log.parquet", "--target", "red.csv", "--goal", "conversions")
    assert (found["rows"], found["estimates"]["snipw"]["value"]) == (200, 0.25)


def test_the_exploration_topic_needs_nothing_else():
    Path("spring.yaml").write_text("campaigns: {spring: {arms: [red, blue]}}")
    ids = range(600)
    shown = {"campaign": "spring", "slice": "explore", "propensity": 0.9}
    times = [START_MS + id * DAY_MS // 200 for id in ids]
    impressions = (
        shown | {"id": id, "ts": times[id], "arm": ["red", "blue"][id % 2]} for id in ids
    )
    write_lines("impressions.jsonl", impressions)
    write_lines("clicks.jsonl", ({"id": id, "ts": times[id] + 1000} for id in ids[::4]))
    steps = ["apply spring.yaml", "send impressions impressions.jsonl", "send clicks clicks.jsonl"]
    for step in [*steps, "run --until-idle"]:
        assert run(*step.split()).exit_code == 0
    found = evaluated("--campaign", "spring", "--target", "red.csv")
    # The last click is that of 596, so the day's window has closed up to 396.
    assert (found["rows"], found["estimates"]["ipw"]["value"]) == (397, pytest.approx(200 / 397))
    assert evaluated("--target", "red.csv", "--horizon", "1m")["rows"] == 596
    assert evaluated("--target", "spring.yaml", "--refits", 4)["estimates"]["replay"]["value"] > 0.3
    assert "still open" in run("evaluate", "--target", "red.csv", "--goal", "conversions").output
    assert "one of ['spring']" in run("export", "all.parquet", "--campaign", "sprung").output


def decision(action, cost, **more):
    context = {"user": {"device": "ios"}, "_multi": [{"_tag": "red"}, {"_tag": "blue"}]}
    label = {"_label_cost": cost, "_label_probability": 0.5, "_label_Action": action}
    return label | {"a": [action, 3 - action], "c": context} | more


def test_dsjson_honours_dropped_samples_and_deferred_actions():
    records = [
        decision(1, -1),
        decision(1, 0, pdrop=0.75),
        decision(2, 0),
        decision(1, -1, DeferredAction=True, o=[{"ActionTaken": True}]),
        decision(1, -9, DeferredAction=True, o=[{"v": 9, "ActionTaken": False}]),
        decision(1, -9, _skipLearn=True),
    ]
    write_lines("log.json", records)
    Path("target.csv").write_text("arm,device,probability\nred,ios,1\n")
    found = evaluated("log.json", "--target", "target.csv")
    assert found["estimates"]["ipw"]["value"] == pytest.approx(4 / 7)
    assert "Left out 2 rows that are deferred actions that were never taken." in found["notes"]


def test_vowpal_wabbits_own_logs(shared_data):
    folder = shared_data / "dsjson"
    assert "multi-slot" in run("evaluate", folder / "ccb_data.json", "--target", "red.csv").output
    Path("target.csv").write_text("arm,probability\n2,1\n")
    for path in set(folder.glob("*.json")) - {folder / "ccb_data.json"}:
        records = list(map(json.loads, path.read_text().splitlines()))
        found = evaluated(path, "--target", "target.csv")
        assert found["logged"]["value"] == pytest.approx(
            -np.mean([it["_label_cost"] for it in records])
        )


@pytest.mark.parametrize(
    ("log", "target", "message"),
    [
        ("arm,reward,propensity\na,1,0.5\na,1,0", "a,1", "line 3: propensity is '0'"),
        ("arm,reward\na,1\na,lots", "a,1", "line 3: reward is 'lots'"),
        ("arm,reward\na,1\na,", "a,1", "line 3: reward is empty"),
        ("arm,click\na,1", "a,1", "--columns reward=COLUMN"),
        ("arm,reward", "a,1", "no decisions"),
        ("arm,reward,candidates\na,1,b|c", "a,1", "not among the row's candidates"),
        ("arm,reward,campaign\na,1,x\na,1,y", "a,1", "name one with --campaign"),
        ("arm,reward,open\na,0,true", "a,1", "still open"),
        ("arm,reward\na,1", "a,0.5\nb,0.3", "add up to 0.8"),
        ("arm,reward\na,1", "a,0.5\na,0.5", "listed twice"),
    ],
)
def test_bad_input_is_refused_with_its_cause(log, target, message):
    Path("log.csv").write_text(log + "\n")
    Path("target.csv").write_text(f"arm,probability\n{target}\n")
    result = run("evaluate", "log.csv", "--target", "target.csv")
    assert result.exit_code == 1
    assert message in result.output


def test_the_client_alone_says_what_analysis_needs():
    code = "import sys; sys.path[:0] = sys.argv[1:]; import banditstream.analysis"
    command = [sys.executable, "-IS", "-c", code, Path(banditstream.__file__).parents[1]]
    assert "banditstream-engine" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.parametrize(("group", "slice_name"), [("control",) * 2, ("challenger", "policy")])
def test_a_group_with_a_fixed_arm_is_left_out(group, slice_name):
    main = {"group": "main", "slice": "policy", "propensity": 0.5, "candidates": "red|blue"}
    fixed = main | {"group": group, "slice": slice_name, "propensity": 1, "arm": "blue"}
    rows = [main | {"arm": "red", "reward": 1}, main | {"arm": "blue", "reward": 0}]
    rows += [fixed | {"reward": 1}, fixed | {"reward": 0, "candidates": "blue"}]
    pd.DataFrame(rows * 1000).to_csv("log.csv", index=False)
    found = evaluated("log.csv", "--target", "red.csv")
    assert (found["rows"], found["mismatch"]) == (3000, False)
    assert found["estimates"]["ipw"]["value"] == pytest.approx(2 / 3)
    report = json.loads(run("report", "log.csv", "--json").stdout)
    assert report["arms"]["arms"]["blue"]["rate"]["mean"] == 0 and not report["warnings"]
    assert report["experiment"]["groups"][group]["impressions"] == 2000


def test_a_log_with_no_row_left_says_why():
    Path("log.csv").write_text("arm,reward,slice\nred,1,fallback\n")
    command = ["evaluate", "log.csv", "--target", "red.csv"]
    assert "1 rows were not drawn at random" in run(*command).output
    assert "no row has the slice 'explor'" in run(*command, "--slice", "explor").output


@pytest.mark.parametrize(
    ("log", "flags", "note"),
    [
        ("arm,reward,Propensity Score\nred,1,0.5", [], "add propensity=Propensity Score"),
        ("arm,reward,campaign_id\nred,1,x", ["--campaign", "y"], "all its rows count as 'y'"),
        ("arm,reward,converted\nred,1,0", ["--goal", "conversions"], "--goal does not change"),
        ("arm,reward,open\nred,1,false", [], "only the open rows are left out"),
    ],
)
def test_what_played_no_part_is_noted(log, flags, note):
    Path("log.csv").write_text(log + "\n")
    assert note in " ".join(evaluated("log.csv", "--target", "red.csv", *flags)["notes"])
    assert note in " ".join(json.loads(run("report", "log.csv", "--json", *flags).stdout)["notes"])


def test_names_that_the_log_lacks_are_set_beside_its_own():
    Path("log.csv").write_text("arm,reward,propensity,os\n1.0,1,0.5,ios\n2.0,0,0.5,web\n")
    Path("target.csv").write_text("os,arm,probability\niOS,1,1\n,2,1\n")
    assert evaluated("log.csv", "--target", "target.csv")["notes"] == [
        "The log's arms are '1.0', '2.0'.",
        "target.csv lists the os 'iOS', which no row has; the log has 'ios', 'web'.",
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--context", "click"], "the column click is the log's `reward`"),
        (["--context", "arm"], "the column arm is the log's `arm`"),
        (["--target", "remarks.csv"], "remarks.csv chooses by 'remarks'"),
        (["--plot", "ranking"], "use a .png, .svg or .pdf"),
    ],
)
def test_flags_that_cannot_be_meant_are_refused(flags, message):
    Path("log.csv").write_text("arm,click\nred,1\n")
    Path("remarks.csv").write_text("arm,probability,remarks\nred,1,bold\n")
    result = run("evaluate", "log.csv", "--target", "red.csv", "--columns", "reward=click", *flags)
    assert result.exit_code == 1 and message in result.output


def test_a_key_of_the_context_may_be_named_like_the_reward():
    rows = [{"context": {"reward": "coins"}, "reward": 1}, {"context": {}, "reward": 0}]
    write_lines("log.jsonl", (it | {"arm": "red", "propensity": 1} for it in rows))
    Path("target.csv").write_text("reward,arm,probability\n0,blue,1\n,red,1\n")
    assert evaluated("log.jsonl", "--target", "target.csv")["estimates"]["ipw"]["value"] == 0.5


def test_a_learner_says_what_its_settings_hid_from_it():
    log = pd.DataFrame({"ts": START_MS + DAY_MS * np.arange(10), "arm": "red", "os": "ios"})
    log.assign(reward=1, reward_ts=log.ts + DAY_MS * 3 // 2).to_csv("log.csv", index=False)
    Path("new.yaml").write_text("campaigns: {new: {arms: [red], context: {os: number}}}")
    notes = " ".join(evaluated("log.csv", "--target", "new.yaml", "--refits", 10)["notes"])
    assert "did not count 8 outcomes" in notes and "values such as 'ios' were missing" in notes
    Path("new.yaml").write_text("campaigns: {new: {arms: [red], goal: conversions}}")
    assert "did not count" not in str(evaluated("log.csv", "--target", "new.yaml", "--refits", 10))


@pytest.mark.parametrize(("control", "tested"), [(False, True), (0.0, 1.0)])
def test_arms_are_named_as_the_dataframe_holds_them(control, tested):
    log = pd.DataFrame({"arm": [control, tested] * 200, "reward": [0, 1, 1, 1] * 100})
    (found,) = analysis.differences(log, log.arm[0]).values()
    assert found.value == 0.5 and len(analysis.lift(log, control)) == 1
    shares = log.arm.value_counts(normalize=True)
    assert analysis.evaluate(log, shares).targets[0].lead.value == pytest.approx(0.75)
