"""Freezing, rolling back and resetting. The worker restarts between every two steps."""

import orjson
import pytest

from banditstream import Client
from engine.stages.versions import MAX_VERSIONS, Versions
from state.table import Table


def served(site):
    return Client.from_documents([site.policy()]).probabilities("spring")


def test_a_frozen_policy_stays_while_counting_goes_on(site):
    site.traffic(red=100, blue=10)
    before = site.policy()
    site.call("freeze", "spring")
    status = site.traffic(red=0, blue=900)
    assert site.policy() == before
    assert status["frozen"] and status["arms"]["blue"]["clicks"] == 910
    assert status["arms"]["red"]["probability"] == pytest.approx(served(site)["red"])
    site.call("unfreeze", "spring")
    assert not site.work()["frozen"]
    assert served(site)["blue"] > 0.9


def test_a_rollback_serves_old_weights_under_a_new_version(site):
    old_version = site.traffic(red=100, blue=10)["version"]
    old = served(site)
    latest = site.traffic(red=0, blue=900)["version"]
    assert served(site)["blue"] > 0.9
    site.call("rollback", "spring", old_version)
    status = site.traffic(red=0, blue=900)
    assert served(site) == old
    assert status["version"] > latest and status["held_version"] == old_version
    assert latest in [it["version"] for it in status["versions"]], "so that it can be undone"


def test_pausing_adding_and_removing_arms_win_over_a_freeze(site):
    site.traffic(red=100, blue=10)
    site.call("freeze", "spring")
    site.work()
    site.call("add-arm", "spring", "amber")
    site.work()
    assert served(site)["red"] > 0.9
    assert served(site)["amber"] == pytest.approx(0.05 / 3)
    site.call("pause", "spring", "red")
    site.work()
    assert served(site).keys() == {"amber", "blue"}
    site.call("remove-arm", "spring", "blue")
    site.work()
    assert served(site) == {"amber": 1}


def test_a_rollback_to_a_version_that_is_not_kept_is_refused(site):
    site.work()
    refusal = site.attempt("rollback", "spring", 99)
    assert refusal.exit_code == 1 and "these are: 1" in refusal.output
    site.produce({"arms": ["red", "blue"], "rollback": 99})
    assert site.work()["refused"] == "version 99 is not kept"
    assert served(site).keys() == {"red", "blue"}


def test_a_reset_forgets_what_was_learned_and_keeps_the_counts(site):
    site.traffic(red=900, blue=10)
    site.call("reset", "spring")
    site.work()
    assert served(site)["red"] == pytest.approx(0.5, abs=0.1)
    site.produce({"arms": ["red", "blue"]})  # leaving out `reset` does not undo it
    # Late clicks on forgotten impressions are counted, and teach nothing.
    late = [{"id": f"1-red-{n}", "ts": 1_767_226_260_000} for n in range(900, 1000)]
    site.send("clicks", late)
    status = site.traffic(red=10, blue=60)
    assert served(site)["blue"] > 0.9
    assert status["arms"]["red"]["clicks"] == 1010
    assert status["arms"]["red"]["impressions"] == 2000
    assert status["arms"]["red"]["rate"]["high"] < 0.1


def test_deleting_withdraws_the_policy_and_versions_still_rise(site):
    version = site.traffic(red=5, blue=5)["version"]
    site.call("delete", "spring")
    assert site.work()["arms"]["red"]["clicks"] == 5
    assert site.policy() is None
    site.apply(spring={"arms": ["red"]})
    assert site.work()["version"] > version


def test_set_policy_takes_parameters_for_each_arm(site):
    site.call("set-policy", "spring", "fixed", "weights.red=3", "weights.blue=1")
    site.work()
    assert served(site)["red"] == pytest.approx(0.025 + 0.95 * 0.75, abs=1e-4)
    site.call("remove-arm", "spring", "blue")
    assert "refused" not in site.work()


def test_versions_thin_out_with_age_and_large_ones_are_seldom_written(tmp_path):
    table = Table(tmp_path)
    versions = Versions(table)
    large = orjson.dumps([hash(str(n)) for n in range(20_000)])
    for second in range(1, 601):
        versions.note("small", second, b"{}", second * 1000)
        versions.note("large", second, large, second * 1000)
        if second == 7:
            versions.hold("small", 7)
    kept = [it["version"] for it in versions.listing("small")]
    assert len(kept) == MAX_VERSIONS and kept[-3:] == [598, 599, 600] and {1, 7} <= set(kept)
    assert any(200 < it < 400 for it in kept)
    assert sum(key.startswith(b"kd") and key.endswith(b"large") for key in table.staged) < 15
    table.close()


def test_status_says_that_a_policy_is_held(site):
    version = site.traffic(red=100, blue=10)["version"]
    site.call("rollback", "spring", version)
    site.work()
    assert f"Frozen at the weights of version {version}" in site.call("status")
    site.apply(**{name: {"arms": ["red"]} for name in "abcde"})
    site.work()
    assert "spring (frozen)" in site.call("status")


def test_resume_says_what_stays_paused(site):
    site.call("pause", "spring", "red", "blue")
    site.call("pause", "spring")
    assert "campaign is still paused" in site.attempt("resume", "spring", "red").stderr
    said = site.attempt("resume", "spring").stderr
    assert "resumed by name: 'blue'" in said and "campaign is still" not in said
