"""The embedded back end, killed, short of disk, doubled and damaged."""

import random
import resource
import shutil
import sqlite3
from contextlib import closing

import pytest
from prometheus_client import REGISTRY

from engine.stages import blocks
from state.errors import StateError
from state.table import DamagedTableError
from streams import task
from streams.errors import StreamError
from tests.chaos.audit import compare
from tests.chaos.fleet import Worker, await_trapped, set_trap
from tests.support.cli import wait_for
from tests.support.reference import KINDS, Reference, attribute
from tests.support.rig import Rig
from tests.support.traffic import CAMPAIGNS, RULES, of_kind, traffic


def send(engine, label, count=1_000):
    events = traffic(random.Random(label), count, label=label)
    for kind in KINDS:
        engine.send(kind, of_kind(events, kind))
    return events


def finish_and_compare(engine, events):
    reference = Reference(RULES)
    for event in events:
        reference.add(*event)
    compare(engine, engine.run(), reference)


def wipe(folder):
    for state in folder.glob("state-*"):
        shutil.rmtree(state)


def test_a_kill_at_each_step_of_the_commit_loses_nothing_and_turns_no_version_back(embedded_engine):
    engine, events, versions = embedded_engine, [], {}
    engine.apply(**CAMPAIGNS)
    worker = Worker(engine, "worker")
    traps = ["before-commit:blocks", "before-rocksdb:blocks", "before-publish", None]
    try:
        for trap in traps:
            events += send(engine, str(trap))
            if trap:
                set_trap(engine, trap)
                worker.start()
                await_trapped([worker]).await_death()
            else:
                finish_and_compare(engine, events)
            for name, policy in engine.documents(engine.topics.policies).items():
                earlier = versions.get(name, policy)
                assert policy == earlier or policy["version"] > earlier["version"]
                versions[name] = policy
    finally:
        worker.kill()
    assert versions.keys() == CAMPAIGNS.keys()


def test_a_full_disk_stops_the_worker_with_the_cause_and_loses_nothing(embedded_engine):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    engine = embedded_engine
    engine.apply(**CAMPAIGNS)
    events = send(engine, "full", 10_000)
    stopped = engine.attempt_run(preexec_fn=fill_the_disk)
    assert stopped.returncode == 1
    assert "free space" in stopped.stderr and "Traceback" not in stopped.stderr
    finish_and_compare(engine, events)


def test_a_second_worker_is_refused_and_sigterm_ends_the_first_cleanly(embedded_engine):
    engine = embedded_engine
    engine.apply(**CAMPAIGNS)
    with engine.running() as first:
        wait_for(lambda: engine.documents(engine.topics.policies))
        second = engine.attempt_run()
        assert second.returncode == 1
        assert f"another worker is running in {engine.backend.data}" in second.stderr
        send(engine, "busy")
        first.terminate()
        assert first.wait(15) == 0
    assert "Traceback" not in first.log.read_text()


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, CAMPAIGNS) as rig:
        rig.events = traffic(random.Random(1), 3_000)
        rig.feed(rig.events)
        yield rig


def test_an_intact_disk_replays_only_the_tail_and_an_empty_one_all(rig, tmp_path):
    def replayed_by_a_restart(meanwhile=lambda: None):
        sample = "banditstream_replayed_records_total", {"topic": rig.topics.blocks.name}
        before = REGISTRY.get_sample_value(*sample) or 0
        rig.restart(meanwhile)
        return REGISTRY.get_sample_value(*sample) - before

    assert replayed_by_a_restart() == 1, "its own checkpoint"
    assert replayed_by_a_restart(lambda: wipe(tmp_path)) > 30
    rig.feed(rig.events)
    assert rig.results()["arms"] == attribute(RULES, rig.events)["arms"]


def test_damaged_files_are_replaced_from_the_changelog(rig, tmp_path, caplog):
    def damage():
        files = list(tmp_path.glob("state-*/*/*.sst"))
        assert files
        for file in files:
            with file.open("r+b") as stream:
                stream.write(b"damage")

    rig.restart(damage)
    assert f"{rig.topics.blocks.name}-0 is damaged" in caplog.text
    rig.feed(rig.events)
    assert rig.results()["arms"] == attribute(RULES, rig.events)["arms"]


def test_damage_that_only_a_later_step_meets_is_mended_too(rig, monkeypatch):
    def unreadable(keys):
        raise DamagedTableError("a block fails its checksum")

    (pending,) = (it.table for it in rig.worker.tasks if it.spec.source == rig.topics.blocks)
    monkeypatch.setattr(pending, "get_many", unreadable)
    rig.feed(rig.events)
    assert rig.results()["events"] == attribute(RULES, rig.events * 2)["events"]


@pytest.mark.parametrize("kept", ["nothing", "the last record"])
def test_a_changelog_that_lost_records_is_refused(rig, tmp_path, kept):
    def cut():
        wipe(tmp_path)
        with closing(sqlite3.connect(tmp_path / "log.sqlite")) as database, database:
            query = "SELECT id, next - ? FROM topics WHERE name LIKE '%.state.attribute'"
            place = database.execute(query, [kept != "nothing"]).fetchone()
            database.execute("DELETE FROM keyed WHERE topic=? AND offset<?", place)

    with pytest.raises(StreamError, match=r"state\.attribute .*'A changelog is missing'"):
        rig.restart(cut)


def test_state_of_a_newer_format_is_refused(rig, monkeypatch):
    monkeypatch.setattr(task, "STATE_FORMAT", task.STATE_FORMAT - 1)
    with pytest.raises(StateError, match=r"the state of .* from a newer Banditstream.*Upgrade"):
        rig.restart()


def test_a_block_of_a_newer_format_is_refused(rig, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(blocks, "BLOCK_FORMAT", blocks.BLOCK_FORMAT + 1)
        [(_, block)] = blocks.pack(None, None)
    rig.log.append(rig.topics.blocks, [block])
    with pytest.raises(StateError, match=r"a block .* from a newer Banditstream"):
        rig.feed()


def test_a_log_of_a_newer_format_is_refused(embedded_engine):
    embedded_engine.apply(**CAMPAIGNS)
    with closing(sqlite3.connect(embedded_engine.backend.data / "log.sqlite")) as database:
        database.execute("PRAGMA user_version=99")
    assert "has format 99, from a newer Banditstream" in embedded_engine.attempt("status").stderr
