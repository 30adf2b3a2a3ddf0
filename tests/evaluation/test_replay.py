import numpy as np
import pytest
from scipy.stats import binomtest

from banditstream import analysis
from evaluation.batch import Batch
from evaluation.offline.options import Options
from evaluation.offline.run import evaluate

START_MS = 1_767_225_600_000


class Listener:
    """Splits its traffic evenly, and writes down what it is told."""

    arms, fields, scheduled = ("a", "b", "c", "d"), (), False

    def __init__(self):
        self.heard = []

    def probabilities(self, batch):
        eligible = batch.eligible(self.arms)
        return eligible / eligible.sum(1, keepdims=True)

    def learn(self, before, after, now_ms):
        self.heard.append((before, after, now_ms))


class Stubborn(Listener):
    def probabilities(self, batch):
        return np.tile([1.0, 0, 0, 0], (len(batch), 1))


def heard_by(learner, rows=6000):
    rng = np.random.default_rng(0)
    sizes, ts = rng.choice([2, 4], rows), START_MS + rng.permutation(rows) * 1000
    batch = Batch.of(
        {
            "arm": np.array(learner.arms)[rng.integers(sizes)],
            "candidates": np.where(sizes == 2, '["a","b"]', '["a","b","c","d"]'),
            "propensity": 1 / sizes,
            "reward": np.ones(rows),
            "ts": ts,
            "reward_ts": ts + rng.integers(900_000, size=rows),
        }
    )
    evaluate(lambda: [batch], {"learner": learner}, Options(refits=30))
    return learner.heard, dict(zip(ts, batch["reward_ts"], strict=True))


def test_a_learner_hears_each_outcome_once_and_only_when_it_has_arrived():
    heard, arrivals = heard_by(Listener())
    served, rewards = set(), 0
    for before, after, now_ms in heard:
        served |= set(after["ts"])
        rewards += after["reward"].sum() - before["reward"].sum()
        assert max(served) <= now_ms
        assert rewards == sum(arrivals[ts] <= now_ms for ts in served)
    assert 0 < rewards < len(served)


def test_a_learner_meets_small_and_large_candidate_sets_as_often_as_the_log_has_them():
    heard, _ = heard_by(Stubborn())
    told = Batch.joined(after for _, after, _ in heard).distinct(["ts"])[0]
    assert set(told["arm"]) == {"a"}
    assert binomtest(int((told.candidate_counts(4) == 2).sum()), len(told)).pvalue > 0.001


def shop(delay_ms, rows=12_000):
    rng = np.random.default_rng(1)
    site, arm, ts = (
        rng.integers(2, size=rows),
        rng.integers(2, size=rows),
        START_MS + np.arange(rows) * 1000,
    )
    clicked = rng.random(rows) < np.where(site == arm, 0.3, 0.1)
    columns = {"site": site, "arm": arm, "reward": clicked, "propensity": np.full(rows, 0.5)}
    return columns | {"ts": ts, "reward_ts": ts + delay_ms}


def campaign(**settings):
    return {"campaigns": {"spring": {"arms": ["0", "1"], **settings}}}


@pytest.mark.parametrize("goal", ["clicks", "conversions", "value"])
def test_replay_finds_the_campaign_that_uses_the_right_field(goal):
    targets = {
        "blind": campaign(goal=goal),
        "by site": campaign(goal=goal, context={"site": "category"}),
    }
    first, second = analysis.evaluate(shop(1000), targets=targets, refits=10, level=0.999).targets
    assert first.name == "by site"
    assert first.estimates["replay"].low > second.estimates["replay"].high
    assert 0.2 in second.lead


def test_outcomes_that_arrive_after_the_log_ends_teach_nothing():
    target = campaign(context={"site": "category"})
    assert (
        0.2
        in analysis.evaluate(shop(20_000_000), target, refits=10, level=0.999).estimates["replay"]
    )
