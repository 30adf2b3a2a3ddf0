"""Worlds with structure. Each comes with the settings that describe it to a campaign."""

from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import numpy as np

from engine.campaigns import Campaign, parse_campaign
from evaluation.worlds import World


@dataclass(frozen=True)
class Described:
    world: World
    settings: dict[str, Any]

    def campaign(self, policy: str, **changes: Any) -> Campaign:
        return parse_campaign("bench", self.settings | {"policy": policy} | changes)


def _contexts(columns: dict[str, np.ndarray]) -> tuple[dict[str, Any], ...]:
    rows = zip(*(it.tolist() for it in columns.values()), strict=True)
    return tuple(dict(zip(columns, row, strict=True)) for row in rows)


def _declared(context: dict[str, Any]) -> dict[str, str]:
    return {name: "category" if isinstance(it, str) else "number" for name, it in context.items()}


def _labels(codes: np.ndarray) -> np.ndarray:
    return np.char.add("v", codes.astype(str))


def linear(seed: int) -> Described:
    """14 categories and 6 numbers; 50 arms with 5 features, each live for half of the run.

    Every field interacts faintly with every feature, and 8 pairs do so strongly.
    """
    rng, people, arms, steps = np.random.default_rng([seed, 71]), 20_000, 50, 24

    def attributes(size: int, categories: int, numbers: int) -> tuple[list, list[np.ndarray]]:
        columns, designs = [], []
        for levels in rng.integers(2, 6, categories):
            codes = rng.choice(levels, size, p=rng.dirichlet(np.full(levels, 6.0)))
            columns.append(_labels(codes))
            designs.append(np.eye(levels)[codes])
        for _ in range(numbers):
            columns.append(rng.normal(5, 1, size).round(1))
            designs.append(columns[-1][:, None] * 0.7)
        return columns, [it - it.mean(0) for it in designs]

    (fields, by_field), (features, by_feature) = attributes(people, 14, 6), attributes(arms, 4, 1)
    logs = np.log(0.04) + rng.normal(0, 0.1, (1, arms))
    logs = logs + sum(it @ rng.normal(0, 0.12, it.shape[1]) for it in by_field)[:, None]
    logs += sum(it @ rng.normal(0, 0.2, it.shape[1]) for it in by_feature)
    strong = rng.permutation(len(fields) * len(features)) < 8
    for matters, (x, z) in zip(strong, product(by_field, by_feature), strict=True):
        logs += x @ rng.normal(0, 0.3 if matters else 0.02, (x.shape[1], z.shape[1])) @ z.T
    starts = rng.permutation(np.linspace(-0.4, 0.9, arms)) * steps
    ages = np.arange(steps)[:, None] - starts
    names = tuple(f"ad{arm:02}" for arm in range(arms))
    contexts = _contexts({f"f{at:02}": it for at, it in enumerate(fields)})
    described = _contexts({f"g{at}": it for at, it in enumerate(features)})
    live = (ages >= 0) & (ages < steps / 2)
    world = World(names, steps, 2_500, click_rates=np.exp(logs), contexts=contexts, live=live)
    listed = {name: {"features": it} for name, it in zip(names, described, strict=True)}
    return Described(world, {"arms": listed, "context": _declared(contexts[0])})


class Creatives:
    """Click rates of combinations: main effects, and some pairs of options that interact."""

    def __init__(self, seed: int, parts: int, options: int, interactions: int) -> None:
        rng = np.random.default_rng([seed, 72])
        self.parts = {f"p{part}": [f"o{it}" for it in range(options)] for part in range(parts)}
        self.mains = rng.normal(0, 0.2, (parts, options))
        pairs = rng.choice(list(combinations(range(parts), 2)), interactions)
        picks = rng.integers(options, size=(interactions, 2))
        self.pairs = list(zip(pairs, picks, rng.normal(0, 0.4, interactions), strict=True))

    def rates(self, chosen: np.ndarray) -> np.ndarray:
        logs = self.mains[np.arange(len(self.mains)), chosen].sum(1)
        for parts, options, size in self.pairs:
            logs += size * (chosen[:, parts] == options).all(1)
        return 0.03 * np.exp(logs)


def factorial(seed: int) -> Described:
    creatives = Creatives(seed, parts=4, options=5, interactions=6)
    settings = {"parts": creatives.parts}
    names = parse_campaign("bench", settings).arm_names
    rates = creatives.rates(np.array(list(product(range(5), repeat=4))))
    return Described(World(names, 25, 4_000, click_rates=rates), settings)


def smooth(seed: int) -> Described:
    """Three hills of random place, height and width, on a grid of 15 × 15."""
    rng, axis = np.random.default_rng([seed, 73]), {"from": 0, "to": 1, "steps": 15}
    settings = {"parts": {"x": axis, "y": axis}}
    arms = parse_campaign("bench", settings).arms
    points = np.array([list(arm.features.values()) for arm in arms], float)
    distances = (points[:, None] - rng.random((3, 2))) / rng.uniform(0.12, 0.35, (3, 2))
    rates = 0.02 + np.exp(-(distances**2).sum(2) / 2) @ rng.uniform(0.01, 0.04, 3)
    return Described(World(tuple(it.name for it in arms), 25, 4_000, click_rates=rates), settings)


def _six_fields(rng: np.random.Generator) -> tuple[np.ndarray, Described]:
    """Every combination of four categories and two numbers, and three arms that are alike."""
    codes = np.array(list(product(*map(range, (3, 3, 3, 3, 6, 6)))))
    columns = [*_labels(codes.T[:4]), *(10.0 * codes.T[4:])]
    contexts = _contexts({f"f{at}": it for at, it in enumerate(columns)})
    world = World(("a", "b", "c"), 16, 30_000, click_rates=0.04, contexts=contexts)
    thirds = codes // np.array([1, 1, 1, 1, 2, 2])
    settings = {"arms": list(world.arms), "context": _declared(contexts[0])}
    return thirds[:, rng.permutation(6)], Described(world, settings)


def crossed(seed: int) -> Described:
    """Two fields pick the arm whose rate is doubled. Neither says anything by itself."""
    thirds, plain = _six_fields(np.random.default_rng([seed, 74]))
    rates = 0.04 * (1 + np.eye(3)[thirds[:, :2].sum(1) % 3])
    return replace(plain, world=replace(plain.world, click_rates=rates))


def noise(seed: int) -> Described:
    plain = _six_fields(np.random.default_rng([seed, 75]))[1]
    return replace(plain, world=replace(plain.world, steps=20, requests=1_500))


def shared(seed: int) -> Described:
    """Three fields move all arms alike, strongly enough for every arm's model to pass."""
    rng, plain = np.random.default_rng([seed, 76]), noise(seed)
    logs = 0.5 * (_six_fields(rng)[0][:, :3] - 1).sum(1, keepdims=True)
    return replace(plain, world=replace(plain.world, click_rates=0.04 * np.exp(logs)))


def tiring(seed: int) -> Described:
    """Six arms that lose 15% to 40% with each exposure, and users who come 8 times on average."""
    rng, names = np.random.default_rng([seed, 77]), tuple("abcdef")
    rates, wear = 0.05 * np.exp(rng.normal(0, 0.2, 6)), rng.uniform(0.6, 0.85, 6)
    world = World(names, 40, 4_000, click_rates=rates, visits=8, wear=wear)
    return Described(world, {"arms": list(names), "fatigue": True})
