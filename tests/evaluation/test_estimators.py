"""Checks that every estimator in the catalog must pass, in worlds with known answers."""

from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import binom, norm

from banditstream import analysis
from benchmarks.evaluation.coverage import measure
from benchmarks.evaluation.worlds import Shop
from evaluation.offline import survey
from evaluation.offline.estimators import catalog

RUNS = 120
UNBIASED = [name for name, it in catalog().items() if it.unbiased]


@cache
def records(uniform):
    return measure(Shop(uniform=uniform), RUNS, 4000)


@pytest.mark.parametrize("name", UNBIASED)
def test_no_bias_and_honest_intervals_with_candidate_sets_and_delay(name):
    it = records(catalog()[name].propensities == "uniform")[name]
    assert abs(it.bias) < norm.ppf(0.9995) * it.deviation / RUNS**0.5
    for misses in (it.misses, it.difference_misses):
        assert 0 < misses <= binom.ppf(0.999, RUNS, 0.05)


def test_estimated_propensities_lower_the_variance():
    assert records(False)["ipw_estimated"].deviation < records(False)["ipw"].deviation


@pytest.mark.parametrize("name", catalog())
def test_batching_changes_nothing(name):
    whole, pieces = in_two_batchings()
    assert pieces[name].value == pytest.approx(whole[name].value, rel=1e-9)
    assert pieces[name].difference.low == pytest.approx(whole[name].difference.low, rel=1e-9)


@cache
def in_two_batchings():
    log = Shop().log(3000, 1)
    logs = (log, pa.Table.from_batches(log.to_batches(371)))
    return [analysis.evaluate(it, Shop().target).estimates for it in logs]


@pytest.mark.parametrize("model", ["counts", "logistic", "trees"])
def test_each_propensity_model_serves_a_log_that_recorded_none(model):
    world = Shop(candidates=False)
    log = world.log(12_000, 2).drop_columns("propensity")
    found = analysis.evaluate(log, world.target, propensity_model=model, level=0.999)
    assert found.propensity_model == model
    assert world.truth in found.targets[0].lead
    assert world.logged_truth not in found.targets[0].lead


@pytest.mark.parametrize("model", ["counts", "trees"])
def test_a_reward_model_that_sees_context_finds_the_direct_answer(model):
    world = Shop(candidates=False)
    log = world.log(20_000, 3)
    right, blind = (
        analysis.evaluate(log, world.target, reward_model=it, level=0.999).estimates["dm"]
        for it in (model, "arms")
    )
    assert world.truth in right
    assert "bias" in blind.reason


def test_cross_fitting_keeps_a_model_from_memorising_rows():
    rng = np.random.default_rng(4)
    rows = 4000
    log = {
        "arm": rng.integers(2, size=rows),
        "reward": rng.random(rows),
        "propensity": [0.5] * rows,
    }
    log["visitor"] = rng.permutation(rows) // 2
    log["reward"] += rng.random(rows)[log["visitor"]] * 3
    crossed, memorised = (
        analysis.evaluate(log, {0: 1}, context=["visitor"], folds=it).estimates["dr"]
        for it in (3, 1)
    )
    assert crossed.high - crossed.low > 1.1 * (memorised.high - memorised.low)


def test_a_field_with_too_many_values_is_given_up_and_the_rest_kept(monkeypatch):
    monkeypatch.setattr(survey, "MAX_GROUPS", 500)
    log = Shop().log(3000, 1)
    pieces = pa.Table.from_batches(log.to_batches(371))
    found = analysis.evaluate(pieces, Shop().target, context=["ts"])
    assert found.estimates["dr"].value == pytest.approx(in_two_batchings()[0]["dr"].value)
    assert any("context.ts" in note for note in found.notes)


def auctions(rows=400_000):
    rng = np.random.default_rng(5)
    arms = rng.integers(2, size=rows)
    arms = arms[rng.random(rows) < np.array([0.3, 0.1])[arms]]
    clicks = rng.random(len(arms)) < np.array([0.01, 0.02])[arms]
    return {"arm": arms, "reward": clicks, "propensity": np.full(len(arms), 0.5)}


def test_lost_auctions_are_detected_and_arms_ranked_per_impression():
    found = analysis.evaluate(auctions(), targets={"wins": {0: 1}, "clicks": {1: 1}}, level=0.999)
    clicks, wins = found.targets
    assert found.mismatch
    assert (clicks.name, clicks.leading, clicks.lead.unreliable) == (
        "clicks",
        "snipw_estimated",
        False,
    )
    assert 0.02 in clicks.lead
    assert 0.01 in wins.lead
    assert wins.estimates["ipw"].value > clicks.estimates["ipw"].value
    assert wins.estimates["ipw"].unreliable


def test_sound_traffic_leads_with_logged_propensities():
    found = analysis.evaluate(Shop().log(20_000, 6), Shop().target)
    assert (found.mismatch, found.targets[0].leading) == (False, "dr")
    assert not found.estimates["dr"].unreliable
    assert "uniformly" in found.estimates["replay"].reason


SITES = np.arange(4000) % 2
REWARDS = np.random.default_rng(7).random(4000) < 0.3


@pytest.mark.parametrize(
    ("log", "target", "reason"),
    [
        ({"arm": SITES, "propensity": [0.5] * 4000}, {"new": 1}, "never logged"),
        ({"arm": SITES, "propensity": [1.0] * 4000}, {0: 1}, "no overlap"),
        (
            {"arm": SITES, "site": SITES},
            {"arm": [0, 0], "site": [0, 1], "probability": [1, 1]},
            "lacks",
        ),
        (
            {"arm": [1] * 4 + [0] * 3996, "propensity": [0.001] * 4 + [0.999] * 3996},
            {1: 1},
            "sample size",
        ),
        ({"arm": SITES, "propensity": [0.5] * 4000, "reward": [0] * 4000}, {1: 1}, "rewarded rows"),
    ],
)
def test_a_log_that_cannot_answer_says_so(log, target, reason):
    found = analysis.evaluate({"reward": REWARDS} | log, target)
    assert reason in found.targets[0].lead.reason
    assert all(it.unreliable for it in found.estimates.values())


def test_arms_that_are_misspelled_or_never_offered_are_pointed_out():
    notes = analysis.evaluate(Shop().log(1000, 8), {"a": 0.5, "B": 0.5}).notes
    assert "'B' and 'b' count as different arms; is one misspelled?" in notes
    assert "target is judged without 'B', which no row has among its candidates." in notes


def test_a_target_earns_nothing_where_it_has_no_eligible_arm():
    offers = [["a"]] * 500 + [["b"]] * 1500
    log = {"arm": [it[0] for it in offers], "candidates": offers, "reward": [1] * 2000}
    estimates = analysis.evaluate(log | {"propensity": [1] * 2000}, {"a": 1}).estimates
    assert [it.value for it in estimates.values()] == pytest.approx([0.25] * len(estimates))
