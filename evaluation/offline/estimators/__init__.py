"""The estimators. A module here that defines `ESTIMATORS` is picked up, and so are its checks."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Literal

from evaluation.offline.moments import Terms
from policies.arrays import Floats

Source = Literal["logged", "estimated", "uniform"]


@dataclass(frozen=True)
class Rows:
    """What an estimator knows of each row, for one target."""

    rewards: Floats
    weights: Floats
    """The target's probability of the logged arm, over its propensity."""
    predicted: Floats
    """The reward model's prediction for the logged arm."""
    expected: Floats
    """Its prediction for the target's mix of arms."""
    idle: Floats
    """1 where the target has no eligible arm, and so earns nothing."""
    clip: float
    shrinkage: float
    balanced: bool
    """Whether the weights were fitted to balance the very cells that the reward model has."""

    @property
    def residuals(self) -> Floats:
        return self.rewards - self.predicted

    @property
    def mass(self) -> Floats:
        """What self-normalised estimators divide by. Its expectation is 1."""
        return self.weights + self.idle


@dataclass(frozen=True)
class Estimator:
    name: str
    terms: Callable[[Rows], Terms]
    unbiased: bool
    """Whether it claims to find the true value as the log grows, whatever the reward model."""
    propensities: Source | None = None
    """None takes the logged ones where they can be trusted, and else the estimated."""
    noise: Callable[[Rows], Terms] | None = None
    """Terms to take the interval from, where its own do not show the noise of a fitted model."""


@cache
def catalog() -> dict[str, Estimator]:
    modules = (import_module(f"{__name__}.{it.name}") for it in pkgutil.iter_modules(__path__))
    found = (estimator for module in modules for estimator in module.ESTIMATORS)
    return {it.name: it for it in sorted(found, key=lambda it: not it.unbiased)}
