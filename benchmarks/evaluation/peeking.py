"""False alarms in A/A experiments that are watched all the time, and the power to see a loss."""

from dataclasses import dataclass

import numpy as np

from evaluation.experiments.lift import lifts
from evaluation.experiments.mismatch import Traffic, sample_ratio_mismatch
from evaluation.experiments.outcomes import Outcomes

ARMS = ("a", "b", "c", "d")
RATE = 0.05
EXPLORE = 0.1


@dataclass(frozen=True)
class Scenario:
    adaptive: bool = False
    """The leader takes all but the explore share, and everyone's rate drifts."""
    visits: int = 1
    """Each user sees one arm this often, and users differ widely."""
    delayed: bool = False
    """Outcomes take about ten looks to arrive, and three times as long in one arm."""


SCENARIOS = {
    "even split": Scenario(),
    "adaptive traffic, drifting rate": Scenario(adaptive=True),
    "repeat users": Scenario(visits=10),
    "delay that differs by arm": Scenario(delayed=True),
}


def false_alarms(
    scenario: Scenario, seed: int, looks: int = 100, rows: int = 500
) -> tuple[bool, bool]:
    """Whether a winner, and whether a mismatch, was ever reported."""
    rng, size = np.random.default_rng(seed), len(ARMS)
    none = np.zeros(0, int)
    outcomes, traffic = Outcomes.of(ARMS, none, none), Traffic.of(ARMS, none, none * 1.0)
    people = rows // scenario.visits
    users = np.repeat(np.arange(people), scenario.visits)
    history, winner, mismatch = [], False, False
    for look in range(looks):
        chances, rates = np.full(size, 1 / size), np.full(people, RATE)
        if scenario.adaptive:
            chances = EXPLORE / size + (1 - EXPLORE) * (np.arange(size) == outcomes.means.argmax())
            rates *= 1 + 0.5 * np.sin(look / 8)
        if scenario.visits > 1:
            rates = rng.beta(0.2, 0.2 / RATE - 0.2, people)
        arms = rng.choice(size, people, p=chances)
        shown, rewards = arms[users], 1.0 * (rng.random(rows) < rates[users])
        traffic += Traffic.of(ARMS, arms, chances[arms])
        if scenario.delayed:
            means = np.where(shown == 1, 30.0, 10.0)
            history.append((shown, rewards, np.full(rows, look), means, rng.exponential(means)))
            shown, rewards, born, means, delays = map(np.concatenate, zip(*history, strict=True))
            ages = look + 1 - born
            outcomes = Outcomes.of(
                ARMS, shown, rewards * (delays <= ages), maturity=-np.expm1(-ages / means)
            )
        else:
            outcomes += Outcomes.of(ARMS, shown, rewards, chances[shown], users)
        winner |= any(it.verdict != "undecided" for it in lifts(outcomes, "a").values())
        mismatch |= sample_ratio_mismatch(traffic).detected
    return winner, mismatch


def loss_is_caught(seed: int, arms: int, loss: float = 0.02, impressions: int = 1_000_000) -> bool:
    """The first arm has a tenth of the traffic, and loses some of its impressions. 100 looks."""
    chances = np.r_[0.1, np.full(arms - 1, 0.9 / (arms - 1))]
    kept = chances * np.r_[1 - loss, np.ones(arms - 1)]
    counts = np.random.default_rng(seed).multinomial(impressions // 100, kept / kept.sum(), 100)
    names = tuple(map(str, range(arms)))
    looks = (
        Traffic(names, np.full(arms, it.sum()), it / chances, it / chances**2, chances.min())
        for it in counts.cumsum(0)
    )
    return any(sample_ratio_mismatch(it).detected for it in looks)


def report(seeds: range) -> None:
    print(f"{len(seeds):,} A/A runs of four arms, looked at 100 times; the share that ever report")
    for title, scenario in SCENARIOS.items():
        rows = 100 if scenario.delayed else 500  # its whole history is summed at each look
        alarms = np.mean([false_alarms(scenario, seed, rows=rows) for seed in seeds], axis=0)
        print(f"{title:34}a winner {alarms[0]:5.1%}   a mismatch {alarms[1]:5.1%}", flush=True)
    for arms in (2, 10):
        caught = np.mean([loss_is_caught(seed, arms) for seed in seeds])
        print(f"A 2% loss in a tenth of the traffic, {arms} arms: caught in {caught:.1%} of runs")
