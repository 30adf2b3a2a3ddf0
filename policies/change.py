"""Finds how likely it is that the arms' rates last changed at the start of each period.

A switching Kalman filter follows the arms' log rates. Between periods nothing may happen, or all
arms may move together, or each may jump by itself. Only the last is a change; how often either
happens is learned. When the leading arm falls and the others have too little traffic to show
whether they fell with it, both stories stay alive, and the doubt buys the traffic that settles it.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from policies.arrays import Floats, Ints, sum_rows_by

_MAX_ARMS = 10
"""The busiest arms are followed one by one, and the rest as one."""
_MAX_STEPS = 32
_MIN_STEP_OUTCOMES = 10.0
_STORIES = 6
_JUMP_VARIANCE = 0.35**2
_PRIOR_CHANGES = 0.25
"""Changes expected in a history as long as this one, before it is seen."""
_WOBBLE_VARIANCE = 0.02**2
"""Real rates are never quite still, and with billions of impressions that would show."""
_SHARED_VARIANCES = np.array([0.0, 0.1, 0.3, 0.8]) ** 2
_SHARED_PRIOR = np.array([3.0, 0.15, 0.15, 0.1])
_NEARBY_STEPS = 10
_MIN_CHANCE = 0.04


@dataclass(frozen=True)
class Memory:
    """One story of the past: its probability, and the weight that it gives to each period."""

    chance: float
    weights: Floats


def memories(seen: Floats, due: Floats, period_logs: Floats) -> list[Memory]:
    """One or two stories, the likelier first. `due` is what a fit with no change expects."""
    total = seen.sum()
    if total < 4 * _MIN_STEP_OUTCOMES:
        return [Memory(1.0, np.ones(len(seen)))]
    step_of = _steps(due.sum(1), max(_MIN_STEP_OUTCOMES, total / (20 * _MAX_STEPS)))
    steps = int(step_of[-1]) + 1
    rank = np.argsort(np.argsort(-due.sum(0), kind="stable"), kind="stable")
    column = np.minimum(rank, _MAX_ARMS - 1)
    seen, flat, due = (
        sum_rows_by(column, sum_rows_by(step_of, it, steps).T, int(column.max()) + 1).T
        for it in (seen, due * np.exp(-period_logs)[:, None], due)
    )
    # A log ratio where counts are large; where they are small, the unbiased linear residual.
    due, flat, soft = due + 1e-9, flat + 1e-9, 5.0
    excess = (seen + soft + 0.5 * due / (due + soft)) / (due + soft)
    level = np.log(due.sum(1) / flat.sum(1))[:, None]
    logs = np.ascontiguousarray(np.log(excess) * (due + soft) / due + level)
    noise = np.ascontiguousarray(1 / (due * np.sqrt(excess)) + _WOBBLE_VARIANCE)
    variances = _SHARED_VARIANCES + _routine_moves(seen.sum(1), flat.sum(1))[:, None] ** 2
    chances = _last_change(logs, noise, variances, due.sum(1) / due.sum())
    return [Memory(it.chance, it.weights[step_of]) for it in _two_stories(chances, due.sum(1))]


def _steps(due: Floats, least: float) -> Ints:
    """Joins periods, from the newest back, into steps that grow with the data behind them."""
    step_of, step, held, behind = np.zeros(len(due), np.int64), 0, 0.0, 0.0
    left = float(due.sum())
    for period in reversed(range(len(due))):
        step_of[period] = step
        held += due[period]
        left -= due[period]
        if held >= max(least, behind / 6) and left >= least and step < _MAX_STEPS - 1:
            step, held, behind = step + 1, 0.0, behind + held
    return step - step_of


def _routine_moves(seen: Floats, due: Floats) -> Floats:
    """For each step, the size of a shared move that would be no cause for suspicion.

    A rise costs nothing if it is mistaken for a shared one. A fall is routine if the level has
    risen as much nearby, as it does every morning and before the end of a sale.
    """
    moves = np.diff(np.log((seen + 1) / (due + 1)), prepend=np.nan)
    errors = np.sqrt(1 / (seen + 1) + 1 / (np.roll(seen, 1) + 1))
    rises = np.nan_to_num(moves * (moves > 2.5 * errors))
    steps = np.arange(len(seen))
    return (rises * (np.abs(steps[:, None] - steps) <= _NEARBY_STEPS)).max(1)


def _two_stories(chances: Floats, due: Floats) -> list[Memory]:
    """Cuts the times of the last change in two, where the amounts of data left differ most."""
    left = np.log(np.cumsum(due[::-1])[::-1])
    early = np.cumsum(chances)[:-1]
    if len(early):
        gap = np.cumsum(chances * (left - chances @ left))[:-1]
        cut = int((gap**2 / (early * (1 - early) + 1e-9)).argmax()) + 1
        before = np.arange(len(chances)) < cut
        parts = sorted([chances * before, chances * ~before], key=lambda part: -part.sum())
    else:
        parts = [chances]
    parts = [part for part in parts if part.sum() >= _MIN_CHANCE]
    total = sum(part.sum() for part in parts)
    return [Memory(float(part.sum() / total), np.cumsum(part) / part.sum()) for part in parts]


@njit(cache=True, nogil=True)
def _last_change(logs: Floats, noise: Floats, variances: Floats, lengths: Floats) -> Floats:
    """One filter for each step at which the last change may have come; the likeliest are kept."""
    steps, arms = logs.shape
    chances, changes = np.zeros(steps), np.zeros(steps)
    means, covariances = np.zeros((steps, arms)), np.zeros((steps, arms, arms))
    shared = np.zeros((steps, len(_SHARED_PRIOR)))
    chances[0] = 1.0
    covariances[0] = 1.0
    shared[0] = _SHARED_PRIOR
    for arm in range(arms):
        covariances[0, arm, arm] += _JUMP_VARIANCE
    fits, elapsed = np.zeros(steps), 0.0
    for step in range(steps):
        if step:
            elapsed += lengths[step - 1]
            _branch(
                step,
                lengths[step - 1] / (1 + elapsed),
                chances,
                changes,
                means,
                covariances,
                shared,
            )
        best = -np.inf
        for story in range(step + 1):
            if chances[story] > 0:
                fit = _observe(
                    logs[step],
                    noise[step],
                    variances[step],
                    means[story],
                    covariances[story],
                    shared[story],
                )
                fits[story] = np.log(chances[story]) + fit
                best = max(best, fits[story])
        alive = 0
        for story in range(step + 1):
            if chances[story] > 0:
                chances[story] = np.exp(fits[story] - best)
                alive += chances[story] > 0
        if alive > _STORIES:
            weakest = -1
            for story in range(1, step):
                if chances[story] > 0 and (weakest < 0 or chances[story] < chances[weakest]):
                    weakest = story
            # Its chance passes to the next story, which tells much the same tale.
            heir = weakest + 1
            while heir < step and chances[heir] == 0:
                heir += 1
            chances[heir] += chances[weakest]
            chances[weakest] = 0.0
        chances /= chances.sum()
    return chances


@njit(cache=True, nogil=True)
def _branch(
    step: int,
    exposure: float,
    chances: Floats,
    changes: Floats,
    means: Floats,
    covariances: Floats,
    shared: Floats,
) -> None:
    """Starts the story of a change at `step`, from the moments of all the others."""
    arms = means.shape[1]
    for story in range(step):
        if chances[story] == 0:
            continue
        moved = (
            chances[story] * (1 - np.exp(-(_PRIOR_CHANGES + changes[story]) * exposure)) + 1e-300
        )
        chances[story] = max(chances[story] - moved, 0.0)
        chances[step] += moved
        changes[step] += moved * (changes[story] + 1)
        for kind in range(shared.shape[1]):
            shared[step, kind] += moved * shared[story, kind]
        for a in range(arms):
            means[step, a] += moved * means[story, a]
            for b in range(arms):
                second = covariances[story, a, b] + means[story, a] * means[story, b]
                covariances[step, a, b] += moved * second
    changes[step] /= chances[step]
    for kind in range(shared.shape[1]):
        shared[step, kind] /= chances[step]
    for a in range(arms):
        means[step, a] /= chances[step]
    for a in range(arms):
        for b in range(arms):
            second = covariances[step, a, b] / chances[step]
            covariances[step, a, b] = second - means[step, a] * means[step, b]
        covariances[step, a, a] += _JUMP_VARIANCE


@njit(cache=True, nogil=True)
def _observe(
    logs: Floats, noise: Floats, variances: Floats, mean: Floats, covariance: Floats, shared: Floats
) -> float:
    """Updates one filter in place, and gives the log likelihood of the step.

    The arms are taken in as if they had not moved together, while `response` follows how the
    answer would differ for each unit that they had. That move is then integrated out.
    """
    arms = len(logs)
    response, gain = np.ones(arms), np.empty(arms)
    fit = score = information = 0.0
    for arm in range(arms):
        variance = covariance[arm, arm] + noise[arm]
        surprise, slope = logs[arm] - mean[arm], response[arm]
        fit -= (surprise**2 / variance + np.log(variance / noise[arm])) / 2
        score += surprise * slope / variance
        information += slope**2 / variance
        for a in range(arms):
            gain[a] = covariance[arm, a] / variance
        for a in range(arms):
            mean[a] += gain[a] * surprise
            response[a] -= gain[a] * slope
            for b in range(arms):
                covariance[a, b] -= gain[a] * gain[b] * variance
    kinds = len(shared)
    spreads, odds = np.empty(kinds), np.empty(kinds)
    for kind in range(kinds):
        spreads[kind] = variances[kind] / (1 + information * variances[kind])
    best = score**2 * spreads[-1] / 2
    for kind in range(kinds):
        occam = np.sqrt(1 + information * variances[kind])
        odds[kind] = shared[kind] * np.exp(score**2 * spreads[kind] / 2 - best) / occam
    total = odds.sum()
    fit += best + np.log(total / shared.sum())
    move = second = 0.0
    for kind in range(kinds):
        chance = odds[kind] / total
        shared[kind] += chance
        move += chance * score * spreads[kind]
        second += chance * (spreads[kind] + (score * spreads[kind]) ** 2)
    for a in range(arms):
        mean[a] += response[a] * move
        for b in range(arms):
            covariance[a, b] += (second - move**2) * response[a] * response[b]
    return fit
