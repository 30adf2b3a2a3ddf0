"""The default model: from a campaign's tallies to a posterior. docs/model.md explains it."""

from dataclasses import dataclass

import numpy as np

from policies.ages import measure_ages
from policies.arm_prior import ArmPrior
from policies.arrays import Floats, ratio
from policies.change import Memory, memories
from policies.contexts import Contexts
from policies.delay import Delays, learn_delays
from policies.evidence import Evidence
from policies.periods import fit_periods
from policies.pooling import Pooled, pool
from policies.posterior import Posterior
from policies.rewards import Rewards, binary_rewards, value_rewards
from policies.settings import DAY_MS, ModelSettings, Progress
from policies.tallies import Tallies

_Z95 = 1.959964
_LEVEL_HALF_LIFE_MS = 7 * DAY_MS
"""Rates are given for an average of the periods remembered, which leans to the last week."""


@dataclass(frozen=True)
class Story:
    """The posterior under one account of when the arms last changed."""

    chance: float
    weights: Floats
    """For each period."""
    posterior: Posterior


@dataclass(frozen=True)
class Rates:
    """The goal per impression. Each arm's is taken over the whole campaign's mix of contexts."""

    by_context: Floats
    mean: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Model:
    """Arrays are contexts × arms."""

    settings: ModelSettings
    contexts: Contexts
    traffic: Floats
    """Each context's share of recent impressions."""
    delays: Delays
    rewards: Rewards
    stories: tuple[Story, ...]
    rates: Rates
    impressions: Floats
    trials: Floats
    """Impressions, each counted as far as it has matured."""
    successes: Floats
    """Rewards on a scale of 0 to 1 an impression. These and `trials` fade only by `half_life`."""
    pending: Floats
    """For each arm, the clicks or conversions still expected by the horizon."""
    informed: bool
    """Whether any outcome, or a prior, sets the arms apart."""
    changed_ms: int | None
    """About when the arms last changed, if they probably did."""

    @property
    def has_rates(self) -> bool:
        """False while `rates` would be no more than the model's own starting guess."""
        prior = self.settings.prior
        seen = self.successes if self.settings.goal == "value" else self.trials
        return bool(seen.any() or prior.rate or prior.arm_rates)


def fit_model(tallies: Tallies, settings: ModelSettings, progress: Progress) -> Model:
    evidence = Evidence(tallies.summary, settings)
    delays = learn_delays(measure_ages(evidence, settings, progress), settings.prior)
    served = np.maximum(evidence.impressions.by_period(), 0)
    matured = (served * delays.maturity).sum(0)
    if settings.goal == "value":
        rewards = value_rewards(evidence, matured)
    else:
        rewards = binary_rewards(evidence.outcomes, matured)
    fitter = _Fitter(evidence, delays, rewards)

    # Ages run from the newest impression, so a pause in traffic forgets nothing.
    middles = _period_middles(evidence)
    ages_ms = np.maximum(middles[served.any(1)].max(initial=0) - middles, 0)
    fading = np.exp2(-ages_ms / (settings.half_life_ms or np.inf))
    first = fitter.first_pass(fading, settings)
    if settings.half_life_ms is None:
        seen, due = fitter.by_period(first, fading)
        period_logs = fit_periods(seen, due).logs
        due = due * np.exp(period_logs)[:, None]
        due *= (seen.sum(0) + 1e-9) / (due.sum(0) + 1e-9)
        accounts = memories(seen, due, period_logs)
    else:
        accounts = [Memory(1.0, fading)]
    recency = np.exp2(-ages_ms / _LEVEL_HALF_LIFE_MS)
    stories = tuple(fitter.story(first, account, recency) for account in accounts)

    traffic = np.maximum(evidence.impressions.by_context(recency[:, None]).sum(1), 0) + 1e-9
    traffic /= traffic.sum()
    trials = np.maximum(evidence.impressions.by_context(fading[:, None] * delays.maturity), 0)
    totals = rewards.totals.by_context(fading[:, None]) + rewards.shift * trials
    outcome_rates = ratio(evidence.outcomes.by_period().sum(0), matured)
    remembered = stories[0].weights >= 0.5
    changed = settings.half_life_ms is None and served[~remembered].any()
    return Model(
        settings,
        evidence.contexts,
        traffic,
        delays,
        rewards,
        stories,
        _rates(stories, traffic, rewards, settings),
        impressions=np.maximum(evidence.impressions.by_context(fading[:, None]), 0),
        trials=trials,
        successes=np.clip(totals / (rewards.largest + rewards.shift), 0, trials),
        pending=outcome_rates * np.maximum(served.sum(0) - matured, 0),
        informed=bool(fitter.informed or settings.prior.arm_rates),
        changed_ms=int(evidence.period_starts[remembered.argmax()]) if changed else None,
    )


class _Fitter:
    """Gives the model its data as Poisson counts: each arm's totals over its dispersion."""

    def __init__(self, evidence: Evidence, delays: Delays, rewards: Rewards) -> None:
        self.evidence, self.delays, self.rewards = evidence, delays, rewards
        # Outcomes from beyond the feed's progress have no trials to stand against yet.
        self.scale = (delays.maturity > 1e-6) / rewards.dispersion
        self.exposure = delays.maturity * self.scale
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
        posterior = Posterior.of(pooled, codes, error, periods.arm_error)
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
        logs = np.log([stated.arm_rates.get(arm, np.nan) for arm in settings.arms])
        known = ~np.isnan(logs)
        if typical := stated.rate or (known.any() and float(np.exp(logs[known].mean()))):
            logs = np.where(known, logs, np.log(typical))
            prior = ArmPrior.around(float(np.exp(logs.mean())) + self.rewards.shift, 0.5, arms)
            prior = prior.with_hint(logs, slope=1.0, slope_error=0.4)
        else:
            prior = ArmPrior.around((seen.sum() + 0.5) / (trials.sum() + 50), 1.5, arms)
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


def _period_middles(evidence: Evidence) -> Floats:
    starts = evidence.period_starts.astype(np.float64)
    middles = (starts + np.append(starts[1:], starts[-1])) / 2
    if len(starts) > 2:
        # The first period reaches back to 1970, but most of its traffic does not.
        middles[0] = max(middles[0], 2 * starts[1] - starts[2])
    return middles


def _rates(
    stories: tuple[Story, ...], traffic: Floats, rewards: Rewards, settings: ModelSettings
) -> Rates:
    chances = np.array([story.chance for story in stories])
    by_context = np.stack([np.exp(story.posterior.logs) for story in stories])
    means = traffic @ by_context
    variances = np.stack(
        [
            story.posterior.mix_variance(traffic[:, None] * rates / mean)
            for story, rates, mean in zip(stories, by_context, means, strict=True)
        ]
    )
    centre = chances @ np.log(means)
    variance = chances @ (variances + (np.log(means) - centre) ** 2)
    # The log of a Gamma variable leans left of its mode: its cube root is nearly Gaussian.
    third = np.minimum(np.sqrt(variance), 1.2) / 3
    low, high = (np.exp(centre) * (1 - third**2 + z * third).clip(0) ** 3 for z in (-_Z95, _Z95))
    found = (np.tensordot(chances, by_context, 1), np.exp(centre), low, high)
    if settings.goal == "value":
        return Rates(*((it - rewards.shift) * rewards.uplift for it in found))
    return Rates(*(np.minimum(it, 1) for it in found))
