"""Fits log rate = arm + a layer for each context field + a layer for the whole context.

Each round is a Newton step on the Poisson likelihood, with the variances learned on the way.
With several fields, the step goes through them in turn.
"""

from dataclasses import dataclass

import numpy as np

from policies.arm_prior import ArmPrior
from policies.arrays import Floats, Ints, sum_rows_by
from policies.layers import Layer, Variances, learn_variances
from policies.periods import newton_weights

_MAX_STEP = 3.0


@dataclass(frozen=True)
class Pooled:
    logs: Floats
    """Contexts × arms: the most probable log rates."""
    arm_logs: Floats
    arm_covariance: Floats
    prior: ArmPrior
    prior_precision: Floats
    cells: Layer
    cell_shared: Floats
    weights: Floats
    fields: tuple[Layer, ...] = ()
    field_logs: tuple[Floats, ...] = ()
    """For each field, contexts × arms."""
    anchor: int = 0
    """The field that leaves the arm effects least certain; `arm_covariance` is given by it."""


def pool(
    seen: Floats,
    trials: Floats,
    codes: Ints,
    prior: ArmPrior,
    error: Floats,
    rounds: int,
    start: Pooled | None = None,
) -> Pooled:
    """Takes contexts × arms counts, contexts × fields codes, and the covariance of an error that
    is in each arm's trials. The log rates that come out include that error."""
    groupings = field_groupings(codes)
    if start is None:
        logs = _first_guess(seen, trials) if trials.any() else np.tile(prior.mean, (len(seen), 1))
        arm_logs, cell_shared = logs[0], np.zeros_like(seen[:, :1])
        field_logs = [np.zeros_like(seen) for _ in groupings]
        field_variances = [Variances() for _ in groupings]
        variances = Variances() if len(seen) > 1 else Variances(1e-12, 0.0)
    else:
        logs, arm_logs, cell_shared, prior = (
            start.logs,
            start.arm_logs,
            start.cell_shared,
            start.prior,
        )
        field_logs, variances = list(start.field_logs), start.cells.variances
        field_variances = [layer.variances for layer in start.fields]

    for turn in range(rounds):
        mean = trials * np.exp(logs)
        weights = newton_weights(seen, mean)
        working = weights * logs + seen - mean
        used_prior, precision = prior, np.linalg.inv(prior.covariance + error)
        learning = turn < rounds - 1
        cells, fields, covariances = Layer(weights, working, variances), [], []
        by_fields = sum(field_logs, np.zeros_like(seen))
        for index, group in enumerate(groupings):
            by_fields -= field_logs[index]
            rest = cells.working - cells.weights * (by_fields + cell_shared)
            summed = [sum_rows_by(group, it, int(group.max()) + 1) for it in (cells.weights, rest)]
            if learning:
                score = summed[1] - summed[0] * arm_logs
                field_variances[index] = learn_variances(summed[0], score, field_variances[index])
            fields.append(Layer(summed[0], summed[1], field_variances[index]))
            arm_logs, covariance = _solve_arms(fields[-1], prior, precision)
            covariances.append(covariance)
            field_logs[index] = np.add(*fields[-1].effects(arm_logs))[group]
            by_fields += field_logs[index]
        if learning and len(seen) > 1:
            score = working - weights * (arm_logs + by_fields)
            variances = learn_variances(weights, score, variances)
            cells = Layer(weights, working, variances)
        if not groupings:
            arm_logs, covariance = _solve_arms(cells, prior, precision)
            covariances.append(covariance)
        cell_shared, own = cells.effects(arm_logs + by_fields)
        step = arm_logs + by_fields + cell_shared + own - logs
        logs = logs + step.clip(-_MAX_STEP, _MAX_STEP)
        anchor = int(np.argmax([it.trace() for it in covariances]))
        prior = prior.refitted(precision, arm_logs, covariances[anchor])
    return Pooled(
        logs,
        arm_logs,
        covariances[anchor],
        used_prior,
        precision,
        cells,
        cell_shared,
        weights,
        tuple(fields),
        tuple(field_logs),
        anchor,
    )


def field_groupings(codes: Ints) -> list[Ints]:
    """The fields that get a layer. A lone field needs none, since its values are the contexts."""
    varying = [column for column in codes.T if column.min() < column.max()]
    return varying if len(varying) > 1 else []


def _first_guess(seen: Floats, trials: Floats) -> Floats:
    overall = (seen.sum() + 0.5) / trials.sum()
    return np.tile(np.log((seen.sum(0) + 2) / (trials.sum(0) + 2 / overall)), (len(seen), 1))


def _solve_arms(layer: Layer, prior: ArmPrior, precision: Floats) -> tuple[Floats, Floats]:
    information, score = layer.information()
    covariance = np.linalg.inv(information + precision)
    return covariance @ (score + precision @ prior.mean), covariance
