"""How often the 95% intervals in `status` hold the truth, at the end of a bandit's own run."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.regret import worlds
from benchmarks.regret.worlds import Trial, campaign_for
from engine.simulation.player import CampaignPlayer
from evaluation.worlds import play
from policies.settings import HOUR_MS, Windows

Draw = Callable[[np.random.Generator], Trial]


def _shortened(draw: Draw, hours: int, **changes: object) -> Draw:
    def shortened(rng: np.random.Generator) -> Trial:
        trial = draw(rng)
        world = replace(trial.world, steps=12, step_ms=hours * HOUR_MS // 12, **changes)
        return replace(trial, world=world)

    return shortened


def _value(rng: np.random.Generator) -> Trial:
    values = 40 * np.exp(0.25 * rng.standard_normal(worlds.ARMS))
    world = replace(worlds.delayed(rng).world, median_delays_ms=60_000.0, mean_values=values)
    return Trial(world, "value")


def _profit(rng: np.random.Generator) -> Trial:
    world = _value(rng).world
    return Trial(replace(world, costs=rng.uniform(0.5, 1.5, worlds.ARMS)), "profit")


CASES = {
    "clicks": _shortened(worlds.still, 48),
    "200 contexts": _shortened(lambda rng: worlds.contexts(0.15, rng), 48),
    "delays by arm, 12 hours old": _shortened(worlds.delayed, 12),
    "delays by arm, 3 days old": _shortened(worlds.delayed, 72),
    "delays by arm, 10 days old": _shortened(worlds.delayed, 240),
    "one delay, 1 day old": _shortened(worlds.delayed, 24, median_delays_ms=12.0 * HOUR_MS),
    "log-normal value": _shortened(_value, 48),
    "profit": _shortened(_profit, 48),
}
IDENTICAL = _shortened(worlds.still, 48, click_rates=worlds.RATE, requests=500)


def final_status(trial: Trial, seed: int) -> list[dict]:
    """Each arm's status, in the world's order."""
    player = CampaignPlayer(campaign_for(trial), trial.world, seed)
    play(trial.world, player, trial.goal, worlds.WINDOWS, seed)
    arms = player.learner.status()["arms"]
    return [arms[name] for name in trial.world.arms]


def coverage(draw: Draw, seeds: range) -> np.ndarray:
    """For each seed, the share of arms covered. A provisional rate is scored at its horizon."""
    shares = []
    for seed in seeds:
        trial = draw(np.random.default_rng([seed, 0]))
        rates = [arm["rate"] for arm in final_status(trial, seed)]
        horizon = Windows(*[rates[0]["horizon"]] * 3)
        truths = trial.world.shares @ trial.world.worth(0, trial.goal, horizon)
        pairs = zip(rates, truths, strict=True)
        shares.append(np.mean([rate["low"] <= truth <= rate["high"] for rate, truth in pairs]))
    return np.array(shares)


def leaders(seeds: range) -> np.ndarray:
    """How often each of ten identical arms ends with the largest share."""
    trial = IDENTICAL(np.random.default_rng(0))
    shares = [[arm["probability"] for arm in final_status(trial, seed)] for seed in seeds]
    return np.bincount(np.argmax(shares, axis=1), minlength=worlds.ARMS)
