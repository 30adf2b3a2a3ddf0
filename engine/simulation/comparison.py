"""Plays several campaigns through the same traffic, and sums up their regret."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from engine.campaigns import Campaign
from engine.simulation.player import CampaignPlayer
from evaluation.worlds import Score, World, play
from policies.arrays import Floats


@dataclass(frozen=True)
class Result:
    campaign: Campaign
    scores: list[Score]
    """One for each seed."""

    @property
    def regret(self) -> Floats:
        """Seeds × steps, cumulative."""
        return np.cumsum([it.policy_regret + it.explore_regret for it in self.scores], axis=1)

    def total(self, part: str) -> Floats:
        return np.array([getattr(score, part).sum() for score in self.scores])


def compare(
    campaigns: Sequence[Campaign], world: World, seeds: range, on_run: Callable[[], None]
) -> list[Result]:
    results = [Result(campaign, []) for campaign in campaigns]
    for result in results:
        campaign = result.campaign
        for seed in seeds:
            player = CampaignPlayer(campaign, world, seed)
            result.scores.append(play(world, player, campaign.goal, campaign.windows, seed))
            on_run()
    return results


def interval(samples: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean over the first axis, and the bounds of its 95% Student interval."""
    mean, runs = samples.mean(0), len(samples)
    half = stdtrit(runs - 1, 0.975) * samples.std(0, ddof=1) / np.sqrt(runs)
    return mean, mean - half, mean + half


def summarise(results: Sequence[Result]) -> dict[str, Any]:
    """Differences are paired by seed, against the first campaign with the same goal."""
    first_of_goal: dict[str, Result] = {}
    summary = {}
    for result in results:
        baseline = first_of_goal.setdefault(result.campaign.goal, result)
        totals = {
            "earned": result.total("earned"),
            "regret": result.regret[:, -1],
            "explore_regret": result.total("explore_regret"),
            "even_split_regret": result.total("even_regret"),
        }
        entry: dict[str, Any] = {"goal": result.campaign.goal}
        entry |= {key: _estimate(samples) for key, samples in totals.items()}
        if baseline is not result:
            gain = _estimate(totals["earned"] - baseline.total("earned"))
            entry["gain"] = {"over": baseline.campaign.name, **gain}
        summary[result.campaign.name] = entry
    return summary


def _estimate(samples: Floats) -> dict[str, float]:
    return dict(zip(("mean", "low", "high"), map(float, interval(samples)), strict=True))
