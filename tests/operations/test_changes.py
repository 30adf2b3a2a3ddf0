"""Every change is answered, and none silently undoes another."""

import threading

import orjson
import pytest

from engine.operations import edits
from engine.operations.desk import Desk
from streams.log import latest

SPRING = {"arms": ["red", "blue"]}


def paused(status):
    return {name for name, arm in status["arms"].items() if arm.get("paused")}


def test_applying_a_file_again_keeps_a_pause_and_says_so(site):
    site.call("pause", "spring", "red")
    printed = site.apply(spring=SPRING | {"explore": 0.2})
    assert "explore: 0.05 → 0.2" in printed and "kept" in printed and "'red'" in printed
    assert paused(site.work()) == {"red"}
    forced = site.call("apply", site.folder / "campaigns.json", "--force")
    assert "resumed the arm 'red'" in forced
    assert paused(site.work()) == set()


def test_applying_a_file_keeps_the_pause_of_a_bare_record(site):
    site.produce({"arms": {"red": {"paused": True}, "blue": {}}})
    assert site.apply(spring=SPRING).startswith("spring: unchanged")
    assert paused(site.work()) == {"red"}


def test_a_file_lifts_its_own_pause(site):
    site.apply(spring={"arms": {"red": {"paused": True}, "blue": {}}})
    site.apply(spring=SPRING)
    assert paused(site.work()) == set()


def test_a_setting_changed_both_ways_is_a_conflict(site):
    site.call("set-policy", "spring", "ucb1")
    path = site.folder / "new.json"
    path.write_bytes(orjson.dumps({"campaigns": {"spring": SPRING | {"policy": "softmax"}}}))
    refusal = site.attempt("apply", path)
    assert refusal.exit_code == 1 and "spring.policy has changed both" in refusal.output
    assert site.work()["policy"] == "ucb1"


def test_a_dry_run_shows_the_difference_and_writes_nothing(site, tmp_path):
    path = tmp_path / "new.yaml"
    path.write_text("campaigns: {spring: {arms: [red, green]}, autumn: {arms: [a]}}")
    before = site.documents(site.topics.campaigns)
    assert site.call("apply", path, "--dry-run").splitlines() == [
        "spring: would be updated",
        "  removed the arm 'blue'",
        "  added the arm 'green'",
        "autumn: would be created",
    ]
    assert site.documents(site.topics.campaigns) == before


def test_a_dry_run_creates_no_folder(embedded_engine, tmp_path):
    (path := tmp_path / "new.yaml").write_text("campaigns: {autumn: {arms: [a]}}")
    assert embedded_engine.call("apply", path, "--dry-run") == "autumn: would be created\n"
    assert not embedded_engine.backend.data.exists()


def test_a_record_based_on_an_old_revision_is_refused(site):
    revision = site.work()["revision"]
    site.call("pause", "spring", "red", "--by", "ops", "-m", "wrong price")
    site.work()
    site.produce(SPRING | {"change": {"id": "mine", "based_on": revision}})
    status = site.work()
    assert paused(status) == {"red"} and "read it again" in status["refused"]
    assert status["changes"][-1]["id"] == "mine" and not status["changes"][-1]["accepted"]
    history = site.call("history", "spring")
    assert "by ops: paused the arm 'red' (wrong price)" in history and "REFUSED" in history


def test_a_bare_record_that_lifts_a_pause_is_taken_with_a_warning(site):
    site.call("pause", "spring", "red")
    site.work()
    site.produce(SPRING)
    status = site.work()
    assert paused(status) == set()
    assert "lifted the pause of 'red'" in status["warnings"][0]


def test_an_edited_copy_of_the_current_record_is_accepted(site):
    site.work()
    record = site.documents(site.topics.campaigns)["spring"]
    record["arms"]["blue"]["paused"] = True
    site.produce(record)
    assert paused(site.work()) == {"blue"}


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b"{", "not JSON"),
        (b"[1]", "use a map"),
        (SPRING | {"frozen": "maybe"}, "spring.frozen is 'maybe'"),
        (SPRING | {"rollback": 1.5}, "whole number"),
        (SPRING | {"change": {"by": "a\nb"}}, "one line"),
        (SPRING | {"change": {"based_on": 500}}, "does not exist yet"),
    ],
)
def test_a_bad_record_is_refused_and_commands_go_on_from_the_last_good_one(site, record, reason):
    site.work()
    site.produce(record)
    assert reason in site.work()["refused"]
    site.call("pause", "spring", "red")
    status = site.work()
    assert "refused" not in status and paused(status) == {"red"}


def test_mistakes_are_named(site):
    assert "did you mean 'blue'?" in site.attempt("pause", "spring", "blu").output
    assert "no campaign 'autumn'" in site.attempt("freeze", "autumn").output
    assert "no arms left" in site.attempt("remove-arm", "spring", "red", "blue").output


def test_changes_that_race_with_no_worker_alive_all_take_effect(engine):
    arms = ["a", "b", "c", "d"]
    engine.apply(spring={"arms": [*arms, "e"]})
    # On Kafka all read the same state before any writes. The embedded log makes them take turns.
    together = threading.Barrier(len(arms) if engine.backend.kafka else 1)

    def pause(arm):
        waits = [together.wait]

        def edit(name, current):
            while waits:
                waits.pop()(60)
            return edits.set_paused([arm], True)(name, current)

        with engine.backend.open() as log:
            Desk(engine.backend, log).submit({"spring": edit})

    threads = [threading.Thread(target=pause, args=[arm]) for arm in arms]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    status = engine.run()["campaigns"]["spring"]
    assert paused(status) == set(arms) and "refused" not in status
    with engine.backend.open() as log:
        entries = [orjson.loads(raw) for raw in latest(log, engine.topics.history).values()]
    assert any(not entry["accepted"] for entry in entries) == bool(engine.backend.kafka)


def test_a_pause_that_no_worker_has_taken_says_so_and_reaches_the_history(site):
    assert "not in effect" in site.attempt("pause", "spring", "red").stderr
    site.work()
    assert not site.attempt("pause", "spring", "red").stderr
    assert "paused the arm 'red'" in site.call("history")
