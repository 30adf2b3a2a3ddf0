"""The suite. Each seed draws a world of each kind afresh; the horizons are fixed here."""

import csv
import gzip
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from engine.campaigns import Campaign, parse_campaign
from evaluation.worlds import Effect, World
from policies.settings import DAY_MS, HOUR_MS, Goal, Windows

EXPLORE = 0.05
WINDOWS = Windows(conversion_ms=7 * DAY_MS, view_ms=7 * DAY_MS)

ARMS = 10
STEPS = 112
STEP_MS = 3 * HOUR_MS
RATE = 0.03
ARM_SPREAD = 0.25


@dataclass(frozen=True)
class Trial:
    world: World
    goal: Goal = "clicks"
    change_step: int | None = None


def campaign_for(trial: Trial, **settings: object) -> Campaign:
    """The defaults, with only what the world dictates filled in."""
    spec = {
        "arms": list(trial.world.arms),
        "goal": trial.goal,
        "context": dict.fromkeys(trial.world.contexts[0], "category"),
        "explore": EXPLORE,
        "windows": {"conversion": f"{WINDOWS.conversion_ms}ms", "view": f"{WINDOWS.view_ms}ms"},
    }
    return parse_campaign("bench", spec | settings)


def _rates(rng: np.random.Generator) -> np.ndarray:
    return RATE * np.exp(ARM_SPREAD * rng.standard_normal(ARMS))


def _world(requests: int = 2000, **settings: object) -> World:
    return World(tuple(f"arm{arm}" for arm in range(ARMS)), STEPS, requests, STEP_MS, **settings)


def still(rng: np.random.Generator) -> Trial:
    return Trial(_world(click_rates=_rates(rng)))


def delayed(rng: np.random.Generator) -> Trial:
    """There are no clicks, which only our model could have used as evidence."""
    rates = _rates(rng)
    medians = np.exp(rng.uniform(np.log(2 * HOUR_MS), np.log(2 * DAY_MS), ARMS))
    return Trial(_world(conversion_rates=rates, median_delays_ms=medians), "conversions")


def contexts(interaction: float, rng: np.random.Generator) -> Trial:
    """One field, so there is no structure beyond the arm and the context for anyone to use."""
    rates = _rates(rng) * np.exp(0.5 * rng.standard_normal((200, 1)))
    rates *= np.exp(interaction * rng.standard_normal(rates.shape))
    sites = tuple({"site": f"site{index}"} for index in range(200))
    return Trial(_world(click_rates=rates, contexts=sites, traffic=1 / np.arange(1, 201)))


def eligibility(rng: np.random.Generator) -> Trial:
    return Trial(_world(1000, click_rates=_rates(rng), eligible=0.4))


def swap(rng: np.random.Generator) -> Trial:
    """Half way through, the best arm trades rates with one from the worse half."""
    rates = _rates(rng)
    best, other = rates.argmax(), rng.choice(np.argsort(rates)[: ARMS // 2])
    logs = np.zeros(ARMS)
    logs[[other, best]] = np.log(rates[best] / rates[other]) * np.array([1, -1])
    change = Effect(logs, 1.0 * (np.arange(STEPS) >= STEPS // 2))
    return Trial(_world(click_rates=rates, effects=(change,)), change_step=STEPS // 2)


def drift(rng: np.random.Generator) -> Trial:
    """The rates move steadily to a fresh draw, in which another arm is best."""
    rates = final = _rates(rng)
    while final.argmax() == rates.argmax():
        final = _rates(rng)
    change = Effect(np.log(final / rates), np.linspace(0, 1, STEPS))
    return Trial(_world(click_rates=rates, effects=(change,)))


def cycle(rng: np.random.Generator) -> Trial:
    """`still`, with a peak 2.7 times the trough and a day at double, around the same mean."""
    world = still(rng).world
    days = (np.arange(STEPS) + 0.5) * STEP_MS / DAY_MS
    level = 0.5 * np.sin(2 * np.pi * (days + rng.random()))
    level += np.log(2) * (days.astype(int) == rng.integers(1, 13))
    level -= np.log(np.exp(level).mean())
    return Trial(replace(world, effects=(Effect(np.ones(1), level),)))


def upworthy(path: Path, seed: int) -> Trial:
    """One headline test, with its observed click rates as the truth. No two seeds share one."""
    tests = _headline_tests(path)
    rates = tests[np.random.default_rng(0).permutation(len(tests))[seed % len(tests)]]
    arms = tuple(f"arm{arm:02}" for arm in range(len(rates)))
    return Trial(World(arms, 40, 1000, HOUR_MS, click_rates=np.array(rates)))


@cache
def _headline_tests(path: Path) -> list[list[float]]:
    tests: dict[str, list[float]] = {}
    with gzip.open(path, "rt") as file:
        for row in csv.DictReader(file):
            tests.setdefault(row["test_id"], []).append(
                int(row["clicks"]) / int(row["impressions"])
            )
    return list(tests.values())


def suite(upworthy_path: Path) -> dict[str, Callable[[int], Trial]]:
    drawn = {
        "delay": delayed,
        "contexts-none": partial(contexts, 0.0),
        "contexts-mild": partial(contexts, 0.15),
        "contexts-strong": partial(contexts, 0.5),
        "eligibility": eligibility,
        "still": still,
        "swap": swap,
        "drift": drift,
        "cycle": cycle,
    }
    worlds = {name: partial(_seeded, draw) for name, draw in drawn.items()}
    return worlds | (
        {"upworthy": partial(upworthy, upworthy_path)} if upworthy_path.exists() else {}
    )


def _seeded(draw: Callable[[np.random.Generator], Trial], seed: int) -> Trial:
    return draw(np.random.default_rng([seed, 0]))
