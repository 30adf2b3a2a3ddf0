"""Finds whether the arms' rates have changed, and if so when and how.

Between periods nothing may happen, or all arms may move together, which is no change; or each may
jump, or drift, by itself. When the leading arm falls and the others have too little traffic to show
whether they fell with it, both stories stay alive, and the doubt buys the traffic that settles it.
"""

from dataclasses import dataclass, replace

import numpy as np

from policies.arrays import Floats, Ints, normalised, sum_rows_by
from policies.filters import SHARED_VARIANCES, follow_drift, follow_jumps
from policies.settings import DAY_MS

_MAX_ARMS = 10
"""The busiest arms are followed one by one, and the rest as one."""
_MAX_STEPS = 32
_MIN_STEP_OUTCOMES = 10.0
_WOBBLE_VARIANCE = 0.02**2
"""Real rates are never quite still, and with billions of impressions that would show."""
_DRIFTS = np.array([0.15, 0.4]) ** 2
"""The variance of an arm's random walk, over a history as long as this one."""
_PRIOR_DRIFT = 0.1
_PRIOR_JUMPS = 0.25
"""The odds of each drift, and the jumps expected, in a history as long as this one."""
_FULL_HISTORY_MS = 7 * DAY_MS
"""In a shorter history they are less, down to a tenth: few rates change within hours."""
_NEARBY_STEPS = 10
_MIN_CHANCE = 0.04


@dataclass(frozen=True)
class Memory:
    """One story of the past: its probability, and the weight that it gives to each period."""

    chance: float
    weights: Floats
    drift: Floats | float = 0.0
    """For each arm, how far its log rate now lies from its average over those periods."""
    drift_error: Floats | float = 0.0
    """Arms × arms: the covariance of that."""


def memories(
    seen: Floats, due: Floats, period_logs: Floats, history_ms: float = np.inf
) -> list[Memory]:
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
    variances = SHARED_VARIANCES + _routine_moves(seen.sum(1), flat.sum(1))[:, None] ** 2
    history = (logs, noise, variances, due.sum(1) / due.sum())
    age = float(np.clip(history_ms / _FULL_HISTORY_MS, 0.1, 1))
    evidence, chances = follow_jumps(*history, _PRIOR_JUMPS * age)
    walks = [follow_drift(*history, variance) for variance in (0.0, *_DRIFTS)]
    odds = normalised(
        np.array([evidence, *(it[0] + np.log(_PRIOR_DRIFT * age) for it in walks[1:])])
    )
    # A drift is told as part of the story in which nothing jumped.
    chances *= odds[0]
    chances[0] += odds[1:].sum()
    stories = []
    for story in _two_stories(chances, due.sum(1)):
        if story.weights[0] > 0:
            walked = odds[1:] * story.weights[0] / chances[0]
            drift, error = _drift(walks, walked, due.sum(0) / due.sum())
            error = error[np.ix_(column, column)]
            story = replace(story, drift=drift[column], drift_error=error)
        stories.append(replace(story, weights=story.weights[step_of]))
    return stories


def _drift(
    walks: list[tuple[float, Floats, Floats]], chances: Floats, traffic: Floats
) -> tuple[Floats, Floats]:
    """The mean and covariance of what the other walks add to the first, which stands still."""
    means, covariances = (
        np.stack([it[part] - walks[0][part] for it in walks[1:]]) for part in (1, 2)
    )
    mean = chances @ means
    covariance = np.tensordot(chances, covariances, 1) + (chances * means.T) @ means
    # What all arms share is left to the period effects.
    apart = np.eye(len(traffic)) - traffic
    sizes, directions = np.linalg.eigh(apart @ (covariance - np.outer(mean, mean)) @ apart.T)
    return apart @ mean, (directions * np.maximum(sizes, 0)) @ directions.T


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
