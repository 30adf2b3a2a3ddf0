"""Fits the arms, contexts and periods under one account of when the arms last changed."""

from dataclasses import dataclass, replace

import numpy as np

from policies.arm_prior import ArmPrior
from policies.arrays import Floats
from policies.change import Memory
from policies.delay import Delays
from policies.evidence import Evidence
from policies.periods import fit_periods
from policies.pooling import Pooled, pool
from policies.posterior import Posterior
from policies.rewards import Rewards
from policies.settings import ModelSettings


@dataclass(frozen=True)
class Story:
    """The posterior under one account of when the arms last changed."""

    chance: float
    weights: Floats
    """For each period."""
    posterior: Posterior


class Fitter:
    """Gives the model its data as Poisson counts: each arm's totals over its dispersion."""

    def __init__(
        self, evidence: Evidence, delays: Delays, rewards: Rewards, timing: Floats
    ) -> None:
        self.evidence, self.delays, self.rewards = evidence, delays, rewards
        # Outcomes from beyond the feed's progress have no trials to stand against yet.
        self.scale = (delays.maturity > 1e-6) / rewards.dispersion
        self.exposure = delays.maturity * timing * self.scale
        shifted = rewards.shift * evidence.impressions.by_period() if rewards.shift else 0.0
        self.seen = np.maximum(rewards.totals.by_period() * self.scale + shifted * self.exposure, 0)
        self.informed = bool(self.seen.any())

    def first_pass(self, weights: Floats, settings: ModelSettings) -> Pooled:
        """A fit that knows nothing of periods or change."""
        seen, trials = self._by_context(weights, np.ones_like(weights))
        prior = self._prior(seen, trials, weights, settings)
        return pool(seen, trials, self.evidence.contexts.codes, prior, self.delays.error, rounds=3)

    def by_period(self, fitted: Pooled, weights: Floats) -> tuple[Floats, Floats]:
        due = np.maximum(self.evidence.impressions.by_period(np.exp(fitted.logs)), 0)
        return self.seen * weights[:, None], due * self.exposure * weights[:, None]

    def story(self, first: Pooled, memory: Memory, recency: Floats) -> Story:
        seen, due = self.by_period(first, memory.weights)
        periods = fit_periods(seen, due)
        levels, recent = np.exp(periods.logs), due.sum(1) * recency + 1e-300
        seen, trials = self._by_context(memory.weights, levels * recent.sum() / (levels @ recent))
        codes, error = self.evidence.contexts.codes, self.delays.error
        rounds = 2 if memory.weights.min() > 0.5 and np.ptp(periods.logs) < 0.3 else 4
        pooled = pool(seen, trials, codes, first.prior, error, rounds, first)
        posterior = Posterior.of(pooled, codes, error, periods.arm_error + memory.drift_error)
        posterior = replace(posterior, logs=posterior.logs + memory.drift)
        return Story(memory.chance, memory.weights, posterior)

    def _by_context(self, weights: Floats, levels: Floats) -> tuple[Floats, Floats]:
        impressions, exposure = self.evidence.impressions, self.exposure * weights[:, None]
        trials = np.maximum(impressions.by_context(exposure * levels[:, None]), 0)
        seen = self.rewards.totals.by_context(self.scale * weights[:, None])
        if self.rewards.shift:
            seen += self.rewards.shift * impressions.by_context(exposure)
        return np.maximum(seen, 0) * (trials > 0), trials

    def _prior(
        self, seen: Floats, trials: Floats, weights: Floats, settings: ModelSettings
    ) -> ArmPrior:
        stated, arms = settings.prior, len(settings.arms)
        # While outcomes are still arriving at the horizon, arms differ in their speed as well.
        wider_by = float(self.delays.tail.mean())
        logs = np.log([stated.arm_rates.get(arm, np.nan) for arm in settings.arms])
        known = ~np.isnan(logs)
        if typical := stated.rate or (known.any() and float(np.exp(logs[known].mean()))):
            logs = np.where(known, logs, np.log(typical))
            prior = ArmPrior.around(
                float(np.exp(logs.mean())) + self.rewards.shift, 0.5, arms, wider_by
            )
            prior = prior.with_hint(logs, slope=1.0, slope_error=0.4)
        else:
            prior = ArmPrior.around((seen.sum() + 0.5) / (trials.sum() + 50), 1.5, arms, wider_by)
        if settings.goal == "clicks" or (clicks := self._click_logs(weights)) is None:
            return prior
        self.informed = True
        # The slope is learned and each arm keeps its own deviation, so clickbait is found out.
        return prior.with_hint(clicks, slope=0.5, slope_error=0.4)

    def _click_logs(self, weights: Floats) -> Floats | None:
        """Each arm's shrunken log click rate, against the arms that shared its contexts."""
        clicks = np.maximum(self.evidence.clicks().by_context(weights[:, None]), 0)
        if not clicks.any():
            return None
        served = np.maximum(self.evidence.impressions.by_context(weights[:, None]), 0)
        overall, effects = (clicks.sum() + 1) / (served.sum() + 1), np.ones(clicks.shape[1])
        for _ in range(3):
            by_context = (clicks.sum(1) + 4) / (served @ effects + 4 / overall)
            effects = (clicks.sum(0) + 8) / (by_context @ served + 8)
        return np.log(effects)
