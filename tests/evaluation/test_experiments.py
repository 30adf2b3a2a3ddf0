import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, norm

from banditstream import analysis
from benchmarks.evaluation.peeking import SCENARIOS, false_alarms, loss_is_caught
from evaluation.experiments.lift import lifts
from evaluation.experiments.outcomes import Outcomes

RUNS = 40


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_watching_equal_arms_seldom_finds_a_winner_or_a_mismatch(scenario):
    alarms = [false_alarms(SCENARIOS[scenario], seed, looks=20) for seed in range(RUNS)]
    assert (np.sum(alarms, axis=0) <= binom.ppf(0.999, RUNS, [0.05, 0.005])).all()


def test_a_small_loss_of_impressions_is_caught():
    assert sum(loss_is_caught(seed, arms=10) for seed in range(100)) >= binom.ppf(0.001, 100, 0.8)


def trial(rates, rows, seed=0):
    rng = np.random.default_rng(seed)
    arms = rng.integers(len(rates), size=rows)
    return pd.DataFrame({"arm": arms, "reward": rng.random(rows) < np.array(rates)[arms]})


def test_lift_finds_real_differences_and_waits_for_data():
    found = analysis.lift(trial([0.1, 0.13, 0.07], 60_000), 0)
    assert (found["1"].verdict, found["2"].verdict) == ("better", "worse")
    assert 0.03 in found["1"].difference
    assert 0 < found["1"].relative.low < 0.3 < found["1"].relative.high
    assert analysis.lift(trial([0.1, 0.9], 20), 0)["1"].verdict == "undecided"


def test_a_user_who_repeats_adds_no_evidence():
    once = trial([0.1, 0.12], 5000).assign(user=range(5000))
    single, repeated = (
        analysis.lift(it, 0)["1"].difference for it in (once, pd.concat([once] * 9))
    )
    assert repeated.low == pytest.approx(single.low, rel=0.1)


def test_propensities_keep_a_good_day_from_crowning_the_arm_that_had_it():
    rng, day = np.random.default_rng(1), np.arange(40_000) % 2
    arm = np.where(rng.random(len(day)) < 0.9, day, 1 - day)
    frame = {"arm": arm, "reward": rng.random(len(day)) < 0.1 + 0.1 * day}
    assert analysis.lift(frame, 0)["1"].verdict == "better"
    weighted = frame | {"propensity": np.where(arm == day, 0.9, 0.1)}
    assert analysis.lift(weighted, 0)["1"].verdict == "undecided"


def test_maturity_keeps_a_slow_arm_from_losing():
    frame = trial([0.1, 0.05], 40_000)
    assert analysis.lift(frame, 0)["1"].verdict == "worse"
    assert analysis.lift(frame.assign(maturity=1 - frame.arm / 2), 0)["1"].verdict == "undecided"


def test_sums_of_parts_equal_the_sums_of_the_whole():
    rng = np.random.default_rng(2)
    columns = (
        rng.integers(2, size=900),
        rng.random(900),
        rng.uniform(0.1, 1, 900),
        np.arange(900) // 3,
    )
    first, second, whole = (
        Outcomes.of("ab", *(it[rows] for it in columns)) for rows in np.s_[:300, 300:, :]
    )
    assert lifts(first + second, "a")["b"].difference.low == pytest.approx(
        lifts(whole, "a")["b"].difference.low
    )


def test_chance_of_being_best_and_loss_match_the_closed_form_for_two_arms():
    frame = trial([0.1, 0.105], 20_000)
    gap, found = analysis.differences(frame, 0)["1"], analysis.best(frame)
    assert found["1"].chance_best == pytest.approx(norm.cdf(gap.t), abs=0.02)
    loss = gap.error * (norm.pdf(gap.t) + gap.t * norm.cdf(gap.t))
    assert found["0"].expected_loss == pytest.approx(loss, rel=0.05)


def test_group_shares_are_checked_by_user():
    frame = pd.DataFrame({"group": ["control", "main"] * 2000, "user": range(4000)})
    busy = pd.concat([frame, frame.iloc[[0] * 2000]])
    assert not analysis.mismatch(busy, {"control": 0.5, "main": 0.5}, by="group").detected
    found = analysis.mismatch(frame, {"control": 0.4, "main": 0.6}, by="group")
    assert found.detected
    assert found.ratios["control"] == pytest.approx(1.25)


def test_the_planned_days_give_the_planned_power():
    rows = round(1000 * analysis.days_to_detect(0.3, rate=0.1, impressions_per_day=1000))
    frames = (trial([0.1, 0.13], rows, seed) for seed in range(100))
    sums = (Outcomes.of("ab", it.arm.to_numpy(), it.reward.to_numpy() * 1.0) for it in frames)
    found = sum(lifts(it, "a")["b"].verdict == "better" for it in sums)
    assert binom.ppf(0.001, 100, 0.8) <= found <= binom.ppf(0.999, 100, 0.8)


@pytest.mark.parametrize("effect", [0.0, 0.2])
def test_uplift_finds_who_gains_and_nothing_in_noise(effect):
    rng = np.random.default_rng(3)
    frame = trial([0, 0], 20_000).assign(new=rng.integers(2, size=20_000), age=rng.random(20_000))
    frame["reward"] = rng.random(20_000) < 0.1 + 0.2 * frame.age + effect * frame.arm * frame.new
    found = analysis.uplift(frame, 1, 0, ["new", "age"], level=0.999)
    # A perfect ranking of two halves encloses a triangle of height effect / 4.
    assert effect / 8 in found.area
    assert effect / 2 in found.gain
    assert found.curve[-1] == pytest.approx(found.gain.value)
    if effect:
        assert found.area.low > 0
        assert (found.segments[0].field, found.segments[0].values) == ("new", "1")
