"""Runs one player through a world, and tells it of each outcome only once that has arrived."""

from dataclasses import dataclass, fields, replace
from typing import Protocol

import numpy as np

from evaluation.worlds.world import CLICK_DELAY_MS, World
from policies.arrays import Flags, Floats, Ints
from policies.settings import Goal, Windows

NO_ARM = -1


@dataclass(frozen=True)
class Requests:
    step: int
    numbers: Ints
    """Counted from 0 over the whole run."""
    ts: Ints
    contexts: Ints
    candidates: Flags
    """Requests × arms."""
    seen: Ints | None = None
    """Requests × arms, where users return."""


@dataclass(frozen=True)
class Choices:
    arms: Ints
    """`NO_ARM` where nothing is shown."""
    propensities: Floats
    explored: Flags


@dataclass(frozen=True)
class Decisions:
    numbers: Ints
    ts: Ints
    contexts: Ints
    arms: Ints
    propensities: Floats
    explored: Flags

    def __getitem__(self, rows: Ints | Flags) -> "Decisions":
        return Decisions(*(getattr(self, column.name)[rows] for column in fields(self)))

    def __add__(self, other: "Decisions") -> "Decisions":
        columns = ([getattr(it, column.name) for it in (self, other)] for column in fields(self))
        return Decisions(*map(np.concatenate, columns))


@dataclass(frozen=True)
class News:
    """What happened in a step. Outcomes may belong to the decisions of earlier steps."""

    now_ms: int
    served: Decisions
    clicked: Decisions
    converted: Decisions
    conversion_was_clicked: Flags
    conversion_delays_ms: Ints
    values: Floats


class Player(Protocol):
    def choose(self, requests: Requests) -> Choices: ...

    def learn(self, news: News) -> None: ...


@dataclass(frozen=True)
class Score:
    """Expected amounts of the goal in each step, so luck in the outcomes adds no noise to them."""

    earned: Floats
    policy_regret: Floats
    """What the best candidate would have added, outside the explore slice."""
    explore_regret: Floats
    even_regret: Floats
    """The regret of an even split among the same candidates."""


def play(world: World, player: Player, goal: Goal, windows: Windows, seed: int) -> Score:
    """With one seed, every player meets the same requests and the same luck."""
    rng = np.random.default_rng([seed, 1])
    post = _Post(world, windows)
    tally = np.zeros((4, world.steps))
    users = _Users(world, seed)
    for step in range(world.steps):
        requests = replace(_requests(world, step, rng), seen=users.seen)
        choices = player.choose(requests)
        shown = choices.arms != NO_ARM
        worth = world.worth(step, goal, windows)[requests.contexts] * requests.candidates
        if users.seen is not None:
            # Wear multiplies what an arm earns, and not what it costs.
            costs = np.broadcast_to(
                world.costs * (goal == "profit"), (len(world.contexts), len(world.arms))
            )
            fading = (1 - world.wear**users.seen) * requests.candidates
            worth -= (worth + costs[requests.contexts]) * fading
        best = np.where(requests.candidates, worth, -np.inf).max(1)
        earned = worth[np.arange(world.requests), choices.arms] * shown
        missed, even = best - earned, best - worth.sum(1) / requests.candidates.sum(1)
        regrets = (missed[~choices.explored], missed[choices.explored], even)
        tally[:, step] = [it.sum() for it in (earned, *regrets)]
        luck = np.vstack([rng.random(world.requests), rng.standard_normal((2, world.requests))])
        luck[0] /= users.see(choices.arms)
        decisions = Decisions(
            requests.numbers,
            requests.ts,
            requests.contexts,
            choices.arms,
            choices.propensities,
            choices.explored,
        )
        player.learn(post.deliver(step, decisions[shown], luck[:, shown]))
    return Score(*tally)


def _requests(world: World, step: int, rng: np.random.Generator) -> Requests:
    size, arms, places = world.requests, len(world.arms), np.arange(world.requests)
    candidates = np.ones((size, arms), bool)
    if world.live is not None:
        candidates &= world.live[step]
    if world.eligible < 1:
        chances = rng.random((size, arms)) + ~candidates
        candidates = (chances < world.eligible) | (chances == chances.min(1, keepdims=True))
    return Requests(
        step,
        numbers=step * size + places,
        ts=world.start_ms + step * world.step_ms + places * world.step_ms // size,
        contexts=rng.choice(len(world.contexts), size, p=world.shares),
        candidates=candidates,
    )


class _Users:
    """Each place in a step has one user, until that user leaves and a new one comes."""

    def __init__(self, world: World, seed: int) -> None:
        self.world, self.rng = world, np.random.default_rng([seed, 4])
        shape = (world.requests, len(world.arms))
        self.seen: Ints | None = np.zeros(shape, np.int64) if world.visits > 1 else None

    def see(self, arms: Ints) -> Floats | float:
        """Gives the share of its fresh rate that each arm shown had left."""
        if self.seen is None:
            return 1.0
        left = (self.world.wear**self.seen)[np.arange(len(arms)), arms]
        staying = self.rng.random(len(arms)) >= 1 / self.world.visits
        shown = arms[:, None] == np.arange(self.seen.shape[1])
        self.seen = (self.seen + shown) * staying[:, None]
        return np.maximum(left, 1e-300)


class _Post:
    """Holds outcomes until their time comes."""

    def __init__(self, world: World, windows: Windows) -> None:
        self.world, self.windows = world, windows
        none = np.zeros(0, np.int64)
        self.clicks = self.conversions = Decisions(none, none, none, none, np.zeros(0), none > 0)
        self.was_clicked: Flags = none > 0
        self.delays_ms: Ints = none
        self.values: Floats = np.zeros(0)

    def deliver(self, step: int, served: Decisions, luck: Floats) -> News:
        world, windows = self.world, self.windows
        clicked, converts = (luck[0] < it[served.contexts, served.arms] for it in world.rates(step))
        clicked &= windows.impression_ms >= CLICK_DELAY_MS
        medians, means = (
            np.broadcast_to(it, len(world.arms))[served.arms]
            for it in (world.median_delays_ms, world.mean_values)
        )
        delays_ms = np.maximum(medians * np.exp(world.delay_spread * luck[1]), CLICK_DELAY_MS)
        values = means * np.exp(world.value_spread * luck[2] - world.value_spread**2 / 2)
        converts &= delays_ms <= np.where(clicked, windows.conversion_ms, windows.view_ms)

        now_ms = world.start_ms + (step + 1) * world.step_ms
        clicks, conversions = self.clicks + served[clicked], self.conversions + served[converts]
        was_clicked = np.append(self.was_clicked, clicked[converts])
        delays = np.append(self.delays_ms, delays_ms[converts].astype(np.int64))
        values = np.append(self.values, values[converts])
        early, due = clicks.ts + CLICK_DELAY_MS <= now_ms, conversions.ts + delays <= now_ms
        self.clicks, self.conversions = clicks[~early], conversions[~due]
        self.was_clicked, self.delays_ms, self.values = (
            was_clicked[~due],
            delays[~due],
            values[~due],
        )
        return News(
            now_ms,
            served,
            clicks[early],
            conversions[due],
            was_clicked[due],
            delays[due],
            values[due],
        )
