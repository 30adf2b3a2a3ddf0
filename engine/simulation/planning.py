"""How long a campaign's experiment must run in a world, to show a stated lift."""

from typing import Any

import numpy as np

from engine.campaigns.experiment import CHALLENGER, CONTROL, MAIN
from engine.errors import InputError
from engine.simulation.comparison import Result
from evaluation.errors import Unanswerable
from evaluation.experiments.planning import days_to_detect
from evaluation.worlds import World
from policies.settings import DAY_MS, VALUED_GOALS

POWER = 0.8


def plan(result: Result, world: World, lift: float, design_effect: float) -> dict[str, Any]:
    """For the pair that matters most. A campaign with no experiment is taken as two halves."""
    campaign = result.campaign
    shares = campaign.experiment.shares if campaign.experiment.groups else {CONTROL: 0.5, MAIN: 0.5}
    base, tested = [name for name in (CONTROL, MAIN, CHALLENGER) if name in shares][-2:]
    requests = world.steps * world.requests
    rate = float(result.total("earned").mean()) / requests
    if (group := campaign.experiment.group(base)) and not group.policy:
        worth = [world.worth(step, campaign.goal, campaign.windows) for step in range(world.steps)]
        by_arm = dict(zip(world.arms, world.shares @ np.mean(worth, 0), strict=True))
        served = [group.arm] if group.arm else [it.name for it in campaign.arms if not it.paused]
        rate = float(np.mean([by_arm[name] for name in served or campaign.arm_names]))
    if rate <= 0:
        raise InputError(f"{campaign.name!r} earns nothing in this world, so no lift can be shown")
    deviation = None
    if campaign.goal in VALUED_GOALS:
        value = world.shares @ world.worth(0, "value", campaign.windows)
        square = np.mean(value * world.mean_values) * np.exp(world.value_spread**2)
        deviation = float(np.sqrt(square - value.mean() ** 2))
    delay_ms = min(float(np.mean(world.median_delays_ms)), campaign.windows.conversion_ms)
    try:
        days = days_to_detect(
            lift,
            rate=rate,
            impressions_per_day=world.requests * DAY_MS / world.step_ms,
            shares=(shares[tested], shares[base]),
            deviation=deviation,
            comparisons=len(shares) * (len(shares) - 1) // 2,
            design_effect=design_effect,
            delay_days=0 if campaign.goal == "clicks" else delay_ms / DAY_MS,
            power=POWER,
        )
    except Unanswerable as error:
        raise InputError(f"--lift {lift:g} for {campaign.name!r}: {error}") from None
    pair = {"group": tested, "over": base, "shares": [shares[tested], shares[base]]}
    return {"lift": lift, "days": round(days, 2), "power": POWER, "rate": rate, **pair}
