"""What the feature policies have in common, and what they need to know of a campaign."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from policies.allocation import Allocation, Beliefs
from policies.catalog import choice, parameter
from policies.features.parts import Parts
from policies.rules.thompson import Thompson

Features = Mapping[str, str | tuple[float, ...]]
Structure = Literal["linear", "factorial", "smooth"]


@dataclass(frozen=True)
class FeatureSettings:
    features: tuple[Features, ...]
    """Of each arm."""
    parts: Parts | None
    fatigue: bool


@dataclass(frozen=True)
class FeaturePolicy:
    """A policy with a model of its own."""

    def allocate(self, beliefs: Beliefs, rng: np.random.Generator) -> Allocation:
        """The default policy serves for as long as that model does not."""
        return Thompson().allocate(beliefs, rng)


@dataclass(frozen=True)
class AdditivePolicy(FeaturePolicy):
    """An arm's score is a sum over the context's fields."""

    structure: ClassVar[Structure]
    link: str = choice("logistic", "linear")
    """Whether effects multiply the odds (for value, the mean) or add to the rate."""


@dataclass(frozen=True)
class Sampling(AdditivePolicy):
    spread: float = parameter(0.6, 0.0, 10.0)
    """Scales the posterior's errors."""


@dataclass(frozen=True)
class Optimistic(AdditivePolicy):
    bonus: float = parameter(1.0, 0.0, 100.0)
    """Posterior standard deviations that are added to the mean."""
