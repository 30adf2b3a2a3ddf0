"""The default model: from a campaign's tallies to a posterior. docs/model.md explains it."""

from dataclasses import dataclass, replace

import numpy as np

from policies.ages import measure_ages
from policies.arrays import Floats, ratio
from policies.change import Memory, memories
from policies.contexts import Contexts
from policies.costs import Costs, learn_costs
from policies.delay import Delays, learn_delays
from policies.evidence import Evidence
from policies.periods import fit_periods, shrunken_levels, timing_within_periods
from policies.rates import Rates, summarise_rates
from policies.rewards import Rewards, binary_rewards, value_rewards
from policies.settings import DAY_MS, VALUED_GOALS, ModelSettings, Progress
from policies.stories import Fitter, Story
from policies.tallies import Tallies

_LEVEL_HALF_LIFE_MS = 7 * DAY_MS
"""Rates are given for an average of the periods remembered, which leans to the last week."""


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
    costs: Floats | None = None
    """Of an impression, where the goal is profit and there is a value to set them against."""

    @property
    def has_rates(self) -> bool:
        """False while `rates` would be no more than the model's own starting guess."""
        prior = self.settings.prior
        seen = self.successes if self.settings.goal in VALUED_GOALS else self.trials
        return bool(seen.any() or prior.rate or prior.arm_rates or self.costs is not None)


def fit_model(tallies: Tallies, settings: ModelSettings, progress: Progress) -> Model:
    evidence = Evidence(tallies.summary, settings)
    ages = measure_ages(evidence, settings, progress)
    delays = learn_delays(ages, settings.prior)
    served = np.maximum(evidence.impressions.by_period(), 0)
    matured = (served * delays.maturity).sum(0)
    if settings.goal in VALUED_GOALS:
        rewards = value_rewards(evidence, matured)
    else:
        rewards = binary_rewards(evidence.outcomes, matured)
    outcomes = np.maximum(evidence.outcomes.by_period().sum(0), 0)
    timing = timing_within_periods(
        ages.cohort_outcomes,
        delays.matured,
        ages.cohort_periods,
        outcomes,
        _context_mix(evidence, delays, served),
    )
    fitter = Fitter(evidence, delays, rewards, timing)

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
        accounts = memories(seen, due, period_logs, ages_ms[served.any(1)].max(initial=0))
    else:
        accounts = [Memory(1.0, fading)]
    recency = np.exp2(-ages_ms / _LEVEL_HALF_LIFE_MS)
    stories = tuple(fitter.story(first, account, recency) for account in accounts)

    traffic = np.maximum(evidence.impressions.by_context(recency[:, None]).sum(1), 0) + 1e-9
    traffic /= traffic.sum()
    trials = np.maximum(evidence.impressions.by_context(fading[:, None] * delays.maturity), 0)
    totals = rewards.totals.by_context(fading[:, None]) + rewards.shift * trials
    remembered = stories[0].weights >= 0.5
    changed = settings.half_life_ms is None and served[~remembered].any()
    model = Model(
        settings,
        evidence.contexts,
        traffic,
        delays,
        rewards,
        stories,
        summarise_rates(stories, traffic, rewards, settings),
        impressions=np.maximum(evidence.impressions.by_context(fading[:, None]), 0),
        trials=trials,
        successes=np.clip(totals / (rewards.largest + rewards.shift), 0, trials),
        pending=ratio(outcomes, matured) * np.maximum(served.sum(0) - matured, 0),
        informed=bool(fitter.informed or settings.prior.arm_rates),
        changed_ms=int(evidence.period_starts[remembered.argmax()]) if changed else None,
    )
    # Cost shows at once and value late, so until value has had its chance the cheapest would win.
    if settings.goal == "profit" and (model.has_rates or not delays.provisional):
        return _less_costs(model, learn_costs(evidence, served, ages_ms, fading))
    return model


def _less_costs(model: Model, costs: Costs) -> Model:
    rewards, prices = model.rewards, costs.by_context
    if not prices.any():
        return model
    # What an arm saves on its context's dearest is a reward, which keeps them all from 0 to 1.
    scale, dearest = rewards.largest + rewards.shift, prices.max(1, keepdims=True)
    saved = (dearest - prices) * model.trials
    stories = tuple(
        replace(it, posterior=replace(it.posterior, costs=prices / rewards.uplift))
        for it in model.stories
    )
    return replace(
        model,
        stories=stories,
        rates=model.rates.less(costs, model.traffic),
        successes=(model.successes * scale + saved) / (scale + dearest),
        informed=True,
        costs=prices,
    )


def _context_mix(evidence: Evidence, delays: Delays, served: Floats) -> Floats:
    """Periods × arms: the mean level of the contexts in which the arm was served."""
    seen = evidence.outcomes.by_context(np.ones_like(served)).sum(1)
    trials = evidence.impressions.by_context(delays.maturity).sum(1)
    levels = shrunken_levels(np.maximum(seen, 0), np.maximum(trials, 0))
    return ratio(evidence.impressions.by_period(levels[:, None]), served)


def _period_middles(evidence: Evidence) -> Floats:
    starts = evidence.period_starts.astype(np.float64)
    middles = (starts + np.append(starts[1:], starts[-1])) / 2
    if len(starts) > 2:
        # The first period reaches back to 1970, but most of its traffic does not.
        middles[0] = max(middles[0], 2 * starts[1] - starts[2])
    return middles
