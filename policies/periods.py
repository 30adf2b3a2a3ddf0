"""Effects that a period has on all arms alike: the daily cycle, a sale day, a bot."""

from dataclasses import dataclass

import numpy as np

from policies.arrays import Floats, normalised, ratio

_SPREADS = np.array([0.005, 0.03, 0.07, 0.15, 0.3, 0.6, 1.2])
_LOG_PRIOR = np.log([0.4, 0.1, 0.1, 0.1, 0.15, 0.1, 0.05])
_NEIGHBOUR_CORRELATION = 0.75
_ARM_VARIANCE = 0.5**2
_TIMING_ROUNDS = 8
SETTLED = 1e-3
"""A fit ends early once a round moves nothing by more than this share."""


@dataclass(frozen=True)
class PeriodEffects:
    logs: Floats
    """For each period. Their mean over traffic is 0, so rates are those of an average period."""
    arm_error: Floats
    """Arms × arms: the covariance that not knowing these adds to the arms' log rates."""


def fit_periods(seen: Floats, due: Floats) -> PeriodEffects:
    """Takes periods × arms counts, and what was due if periods made no difference.

    Arms are refitted along with the periods, so only comparisons within a period, and of an arm
    with itself, say anything: traffic that moves to the best arm is not a rising period effect.
    """
    logs, arms = np.zeros(len(seen)), seen.shape[1]
    used = np.flatnonzero(due.sum(1) > 1e-9)
    if len(used) < 2 or seen[used].sum() <= 0:
        return PeriodEffects(logs, np.zeros((arms, arms)))
    seen, due = seen[used], due[used] * seen[used].sum() / due[used].sum()
    steps = np.arange(len(used))
    root = np.linalg.cholesky(_NEIGHBOUR_CORRELATION ** np.abs(steps[:, None] - steps))
    periods = np.log((seen.sum(1) + 10) / (due.sum(1) + 10))
    arm_logs = np.zeros(arms)
    for step in range(3):
        mean = due * np.exp(periods[:, None] + arm_logs)
        weights = newton_weights(seen, mean)
        working = weights * (periods[:, None] + arm_logs) + seen - mean
        arm_precision = weights.sum(0) + 1 / _ARM_VARIANCE
        pull = weights / arm_precision
        information = np.diag(weights.sum(1)) - pull @ weights.T
        score = working.sum(1) - pull @ working.sum(0)
        if step == 0:
            variance = _learn_variance(root.T @ information @ root, root.T @ score)
            prior_precision = np.linalg.inv(variance * root @ root.T)
        covariance = np.linalg.inv(information + prior_precision)
        periods = covariance @ score
        arm_logs = (working.sum(0) - periods @ weights) / arm_precision
    traffic = due.sum(1) / due.sum()
    average = np.log(traffic @ np.exp(periods))
    logs[used] = periods - average
    slopes = pull - np.outer(traffic * np.exp(logs[used]), pull.sum(0))
    return PeriodEffects(logs, slopes.T @ covariance @ slopes)


def timing_within_periods(
    outcomes: Floats,
    trials: Floats,
    cohort_periods: Floats,
    arm_outcomes: Floats,
    context_mix: Floats,
) -> Floats:
    """Periods × arms: how much better than its period were the hours in which an arm was served.

    Old periods are days long, and an arm that lost early had most of its trial in a few hours of
    one. `outcomes` and `trials` (cohorts × arms) are by the finer cohorts. `context_mix` is the
    same measure for the contexts in which the arm was served.
    """
    shared = (cohort_periods.sum(1) @ cohort_periods > 1) & trials.any(1)
    period_outcomes = cohort_periods @ outcomes
    levels, exposed = np.ones(len(trials)), trials.sum(0)
    for _ in range(_TIMING_ROUNDS):
        due = trials @ ratio(arm_outcomes, exposed)
        period_levels = ratio(period_outcomes, cohort_periods @ due) @ cohort_periods
        levels[shared] = shrunken_levels(outcomes[shared], (due * period_levels)[shared])
        before, exposed = exposed, (levels * period_levels) @ trials
        if (np.abs(exposed - before) <= SETTLED * before).all():
            break
    weights = cohort_periods @ trials
    timing, mix = (
        _against_period(it, weights)
        for it in (ratio(cohort_periods @ (levels[:, None] * trials), weights), context_mix)
    )
    # Where the hour is itself a context field, its effect must not be taken out twice.
    overlap = ratio((weights * timing * mix).sum(), (weights * mix**2).sum()).clip(0, 1)
    return np.exp(timing - overlap * mix)


def _against_period(levels: Floats, weights: Floats) -> Floats:
    relative = ratio(levels, ratio((weights * levels).sum(1), weights.sum(1))[:, None])
    return np.log(np.where(relative > 0, relative, 1))


def shrunken_levels(seen: Floats, due: Floats) -> Floats:
    """`seen / due`, relative to the whole, and shrunk as far as it looks like Poisson noise."""
    due = due * (seen.sum() + 1e-9) / (due.sum() + 1e-9)
    # The variance of the levels, by moments, with none weighing much above 50 outcomes.
    weights = 1 / (due + 50) ** 2
    variance = (weights @ ((seen - due) ** 2 - seen)) / (weights @ due**2 + 0.5)
    shape = 1 / np.clip(variance, 1e-3, 1)
    return (seen + shape) / (due + shape)


def newton_weights(seen: Floats, mean: Floats) -> Floats:
    """A Poisson count's information, raised where a step up a log link would overshoot."""
    return np.maximum(mean, (seen - 2) / 2)


def _learn_variance(information: Floats, score: Floats) -> float:
    sizes, directions = np.linalg.eigh(information)
    variances = _SPREADS[:, None] ** 2
    inflation = 1 + np.maximum(sizes, 0) * variances
    evidence = ((score @ directions) ** 2 * variances / inflation - np.log(inflation)).sum(1) / 2
    return float(normalised(evidence + _LOG_PRIOR) @ _SPREADS**2)
