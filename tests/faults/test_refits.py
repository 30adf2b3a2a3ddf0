"""The refit budget, and a model that fails."""

import threading
import time

import pytest

from engine.stages import editions, refits
from engine.stages.refits import Refits
from tests.support.rig import Rig
from tests.support.traffic import START


@pytest.fixture
def refit(monkeypatch):
    """Runs a job that seems to take so much CPU time. False if it has to wait its turn."""
    spent, budget = [0.0], Refits(lambda: 0.25)
    monkeypatch.setattr(time, "thread_time", lambda: spent[0])
    monkeypatch.setattr(refits, "SLOW_SECONDS", 0.01)

    def run(name, seconds, urgent=False, patience=20):
        done = threading.Event()

        def job():
            spent[0] += seconds
            done.set()

        budget.request(name, job, urgent)
        ran = done.wait(patience)
        budget.cancel(name)
        return ran

    return run


def test_compiling_in_the_first_refits_holds_up_no_later_one(refit):
    assert all(refit("spring", seconds) for seconds in (600, 600, 0.001, 600, 0.001, 0.001))


def test_nor_does_compiling_in_a_campaign_that_is_slow_anyway(refit):
    assert all(refit("huge", seconds) for seconds in (0.02, 0.02, 0.02, 600, 0.02))


def test_a_slow_campaign_waits_off_its_own_debt_and_nobody_else_does(refit):
    assert all(refit("huge", 600) for _ in range(refits.SLOW_STREAK))
    assert not refit("huge", 600, patience=0.2)
    assert refit("small", 0.001)
    assert refit("huge", 600, urgent=True)


def test_quick_refits_together_keep_to_the_share(refit, monkeypatch):
    monkeypatch.setattr(refits, "SLOW_SECONDS", 1000)
    assert refit("spring", 600)
    assert not refit("summer", 0.001, patience=0.2)


def test_when_a_refit_fails_the_last_good_one_serves_and_counting_goes_on(tmp_path, monkeypatch):
    def events(numbers):
        shown = [
            {"id": n, "ts": START + n, "campaign": name, "arm": ["red", "blue"][n % 2]}
            for n in numbers
            for name in [["spring", "summer"][n // 2 % 2]]
        ]
        return [*(("impressions", it) for it in shown), *(("clicks", it) for it in shown[::10])]

    def failing(campaign, *arguments):
        if campaign.name == "spring":
            raise FloatingPointError("overflow")
        return fit(campaign, *arguments)

    fit, arms = editions.fit, {"arms": ["red", "blue"]}
    with Rig(tmp_path, {"spring": arms, "summer": arms}) as rig:
        rig.feed(events(range(2_000)))
        good = rig.documents(rig.topics.policies)
        monkeypatch.setattr(editions, "fit", failing)
        rig.feed(events(range(2_000, 4_000)))
        spring, summer = rig.status()["campaigns"].values()
        assert rig.documents(rig.topics.policies)["spring"] == good["spring"]
        assert "The model failed (FloatingPointError('overflow'))" in spring["warnings"][-1]
        assert spring["arms"]["red"]["impressions"] == 1_000
        assert not summer["warnings"]

        monkeypatch.undo()
        rig.feed(events(range(4_000, 4_004)))
        assert not rig.status()["campaigns"]["spring"]["warnings"]
