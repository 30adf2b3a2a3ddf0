"""A world: who comes, and what each arm would earn from them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from policies.arrays import Flags, Floats
from policies.settings import HOUR_MS, Goal, Windows

START_MS = 1_767_225_600_000
"""The start of 2026, UTC."""
CLICK_DELAY_MS = 5_000


@dataclass(frozen=True)
class Effect:
    """Multiplies rates by exp(`strength`[step] × `logs`), which broadcasts to contexts × arms."""

    logs: Floats
    strength: Floats


@dataclass(frozen=True)
class World:
    """Rates are per impression, and broadcast to contexts × arms.

    An impression that converts is a clicked one, as far as the click rate allows. Delays and
    values are log-normal, with one median, or mean, for each arm.
    """

    arms: tuple[str, ...]
    steps: int
    requests: int
    """In each step. Players learn between steps."""
    step_ms: int = HOUR_MS
    click_rates: Floats | float = 0.0
    conversion_rates: Floats | float = 0.0
    contexts: tuple[Mapping[str, str | float], ...] = ({},)
    traffic: Floats | float = 1.0
    """The contexts' relative shares."""
    effects: tuple[Effect, ...] = ()
    median_delays_ms: Floats | float = HOUR_MS
    delay_spread: float = 1.0
    mean_values: Floats | float = 1.0
    value_spread: float = 1.0
    costs: Floats | float = 0.0
    """Of an impression. They broadcast as rates do, and no effect changes them."""
    eligible: float = 1.0
    """The chance that an arm is among a request's candidates. There is always at least one."""
    start_ms: int = START_MS
    live: Flags | None = None
    """Steps × arms: those that can be candidates. Each step has at least one."""
    visits: float = 1.0
    """A user's mean number of requests, which come one in each step."""
    wear: Floats | float = 1.0
    """For each arm, what its rates are multiplied by each time that the user has seen it."""

    @property
    def shares(self) -> Floats:
        traffic = np.broadcast_to(self.traffic, len(self.contexts))
        return traffic / traffic.sum()

    def rates(self, step: int) -> tuple[Floats, Floats]:
        """The click and conversion rates, as contexts × arms."""
        logs = np.zeros((len(self.contexts), len(self.arms)))
        for effect in self.effects:
            logs += effect.strength[step] * effect.logs
        factor = np.exp(logs)
        return np.minimum(self.click_rates * factor, 1), np.minimum(
            self.conversion_rates * factor, 1
        )

    def worth(self, step: int, goal: Goal, windows: Windows) -> Floats:
        """Contexts × arms: the goal per impression that is counted within the windows."""
        clicks, conversions = self.rates(step)
        clicks = clicks * (windows.impression_ms >= CLICK_DELAY_MS)
        if goal == "clicks":
            return clicks
        clicked = np.minimum(clicks, conversions)
        counted = clicked * self._arrived(windows.conversion_ms)
        counted = counted + (conversions - clicked) * self._arrived(windows.view_ms)
        if goal == "conversions":
            return counted
        return counted * self.mean_values - self.costs * (goal == "profit")

    def _arrived(self, age_ms: int) -> Floats | float:
        if age_ms < CLICK_DELAY_MS:
            return 0.0
        return ndtr(np.log(age_ms / self.median_delays_ms) / max(self.delay_spread, 1e-9))
