"""Times a refit, with its document and status: `python -m benchmarks.regret.refit`."""

import time
from statistics import median

import numpy as np
import orjson
from threadpoolctl import threadpool_limits

from benchmarks.regret.worlds import WINDOWS, Trial, campaign_for
from engine.learning import campaign_status, policy_document
from engine.simulation.player import CampaignPlayer
from evaluation.worlds import World, play
from policies.settings import HOUR_MS


def time_refit(arms: int, contexts: int) -> str:
    """After two days of its own traffic, in a world where the winner varies by context."""
    rng = np.random.default_rng(0)
    world = World(
        tuple(f"arm{arm}" for arm in range(arms)),
        steps=24,
        requests=100 * contexts,
        step_ms=2 * HOUR_MS,
        click_rates=0.03 * np.exp(0.5 * rng.standard_normal((contexts, arms))),
        contexts=tuple({"device": f"d{at % 5}", "site": f"s{at // 5}"} for at in range(contexts)),
    )
    campaign = campaign_for(Trial(world))
    player = CampaignPlayer(campaign, world, seed=0)
    play(world, player, "clicks", WINDOWS, seed=0)
    seconds = []
    for _ in range(11):
        start = time.perf_counter()
        fit = player.learner.fit()
        document = policy_document(campaign, fit, 1)
        campaign_status(campaign.name, campaign, player.learner.tallies, fit)
        seconds.append(time.perf_counter() - start)
    size = len(orjson.dumps(document)) / 1000
    return f"{arms} arms × {contexts:,} contexts: {1000 * median(seconds):.0f} ms, {size:.0f} KB"


if __name__ == "__main__":
    with threadpool_limits(1):
        print(time_refit(10, 200))
        print(time_refit(50, 1000))
