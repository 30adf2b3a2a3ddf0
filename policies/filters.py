"""Kalman filters that follow the arms' log rates from step to step.

Each takes `logs` and their `noise` (steps × arms), the `variances` of the kinds of move that all
arms may make together (steps × kinds), and each step's share of the history, `lengths`.
"""

import numpy as np
from numba import njit

from policies.arrays import Floats

SHARED_VARIANCES = np.array([0.0, 0.1, 0.3, 0.8]) ** 2
_SHARED_PRIOR = np.array([3.0, 0.15, 0.15, 0.1])
_STORIES = 6
_JUMP_VARIANCE = 0.35**2


@njit(cache=True, nogil=True)
def follow_drift(
    logs: Floats, noise: Floats, variances: Floats, lengths: Floats, drift: float
) -> tuple[float, Floats, Floats]:
    """Each arm takes a random walk, with this variance over the whole history.

    Gives the log likelihood, and the mean and covariance at the end.
    """
    steps, arms = logs.shape
    mean, covariance, shared = np.zeros(arms), np.zeros((arms, arms)), np.zeros(len(_SHARED_PRIOR))
    _start(covariance, shared)
    evidence = 0.0
    for step in range(steps):
        for arm in range(arms if step else 0):
            covariance[arm, arm] += drift * (lengths[step - 1] + lengths[step]) / 2
        evidence += _observe(logs[step], noise[step], variances[step], mean, covariance, shared)
    return evidence, mean, covariance


@njit(cache=True, nogil=True)
def _start(covariance: Floats, shared: Floats) -> None:
    # Loops, here and below: assigning whole arrays takes numba seconds to compile.
    for a in range(len(covariance)):
        for b in range(len(covariance)):
            covariance[a, b] = 1 + _JUMP_VARIANCE * (a == b)
    for kind in range(len(shared)):
        shared[kind] = _SHARED_PRIOR[kind]


@njit(cache=True, nogil=True)
def follow_jumps(
    logs: Floats, noise: Floats, variances: Floats, lengths: Floats, expected: float
) -> tuple[float, Floats]:
    """One filter for each step at which the last jump may have come; the likeliest are kept.

    Starts from the jumps `expected` in the whole history. Gives the log likelihood, and the
    chance of each step, of which the first stands for no jump.
    """
    steps, arms = logs.shape
    chances, changes = np.zeros(steps), np.zeros(steps)
    means, covariances = np.zeros((steps, arms)), np.zeros((steps, arms, arms))
    shared = np.zeros((steps, len(_SHARED_PRIOR)))
    chances[0], changes[0] = 1.0, expected
    _start(covariances[0], shared[0])
    fits, elapsed, evidence = np.zeros(steps), 0.0, 0.0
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
        total = chances.sum()
        evidence += best + np.log(total)
        for story in range(step + 1):
            chances[story] /= total
    return evidence, chances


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
        moved = chances[story] * (1 - np.exp(-changes[story] * exposure)) + 1e-300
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
