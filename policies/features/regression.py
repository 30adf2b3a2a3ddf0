"""A Bayesian generalised linear model, whose score is context columns @ table @ arm columns.

The posterior is a Laplace approximation. The Hessian is built from one small matrix for each arm,
so the rows are never multiplied out into all their interactions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import cholesky, lapack

from policies.arrays import Floats, Ints
from policies.features.bases import Block
from policies.features.links import Link
from policies.features.shrinkage import Terms

_LEARNING_ROUNDS = 5
_MAX_ROUNDS = 40
_CLOSE_ENOUGH = 0.5
"""In log posterior, which is well within the posterior's own width."""


@dataclass(frozen=True)
class Data:
    """In order of arm. `totals` have the variance of counts."""

    contexts: Floats
    """Rows × context columns."""
    arms: Ints
    trials: Floats
    totals: Floats
    offsets: Floats


@dataclass(frozen=True)
class Regression:
    terms: Terms
    rows: Ints
    columns: Ints
    """With `rows`, each coefficient's place in the table."""
    means: Floats
    root: Floats
    """The coefficients' errors are this @ standard normals."""
    scores: Floats
    """Of the rows that were fitted."""

    def table(self, coefficients: Floats) -> Floats:
        table = np.zeros(self.terms.of_cell.shape)
        table[self.rows, self.columns] = coefficients
        return table

    def by_arm(self, coefficients: Floats, arms: Floats, width: int) -> Floats:
        """Coefficients × n to the first `width` context columns × arms × n."""
        bounds = np.searchsorted(self.rows, np.arange(width + 1))
        return np.stack(
            [arms[:, self.columns[a:b]] @ coefficients[a:b] for a, b in pairwise(bounds)]
        )

    def errors(self, draws: int, rng: np.random.Generator) -> Floats:
        """Coefficients × draws, in opposite pairs: so even a few are centred."""
        half = self.root @ rng.standard_normal((len(self.means), draws // 2))
        return np.stack([half, -half], axis=2).reshape(len(half), -1)


def regress(
    data: Data, context_blocks: Sequence[Block], arm_blocks: Sequence[Block], link: Link
) -> Regression:
    """Newton's method. The first few steps also learn the terms' variances."""
    terms, arms = Terms(context_blocks, arm_blocks), np.hstack([it.columns for it in arm_blocks])
    table: Floats = np.zeros(terms.of_cell.shape)
    scores = data.offsets
    for turn in range(_MAX_ROUNDS):
        means = link.mean(scores)
        weights = data.trials * link.slope(means)
        grams, residuals = _by_arm(data, weights, data.totals - data.trials * means, len(arms))
        rows, columns = terms.chosen()
        precisions = terms.spreads[terms.of_cell[rows, columns]] ** -2
        hessian = _hessian(grams, arms, rows, columns)
        hessian[np.diag_indices_from(hessian)] *= 1 + 1e-11
        hessian[np.diag_indices_from(hessian)] += precisions
        root = lapack.dtrtri(cholesky(hessian, overwrite_a=True, check_finite=False))[0]

        # The step is solved about the present fit, which may have had other terms.
        fitted = np.einsum("apq,qa->pa", grams, table @ arms.T)
        pull = ((residuals.T + fitted) @ arms)[rows, columns]
        target = np.zeros_like(table)
        target[rows, columns] = root @ (pull @ root)
        prior = np.zeros_like(table)
        prior[rows, columns] = precisions
        table, scores, gain = _step(data, link, arms, prior, table * (prior > 0), target)
        if turn >= _LEARNING_ROUNDS and gain < _CLOSE_ENOUGH:
            break
        if turn < _LEARNING_ROUNDS:
            left = residuals.T + fitted - np.einsum("apq,qa->pa", grams, target @ arms.T)
            slopes, information = left @ arms, np.einsum("app->pa", grams) @ arms**2
            variances = np.einsum("ij,ij->i", root, root)
            slopes[rows, columns] = target[rows, columns] / variances
            information[rows, columns] = 1 / variances - precisions
            terms.learn(slopes, information)
    return Regression(terms, rows, columns, table[rows, columns], root, scores)


def _by_arm(data: Data, weights: Floats, residuals: Floats, arms: int) -> tuple[Floats, Floats]:
    """Each arm's weighted products of context columns, and their products with its residuals."""
    width, roots = data.contexts.shape[1], np.sqrt(weights)[:, None]
    grams, sums = np.zeros((arms, width, width)), np.zeros((arms, width))
    for arm, (start, end) in enumerate(pairwise(np.searchsorted(data.arms, np.arange(arms + 1)))):
        if start < end:
            weighted = data.contexts[start:end] * roots[start:end]
            grams[arm] = weighted.T @ weighted
            sums[arm] = residuals[start:end] @ data.contexts[start:end]
    return grams, sums


def _hessian(grams: Floats, arms: Floats, rows: Ints, columns: Ints) -> Floats:
    """Only the upper triangle, which is all that a Cholesky factor reads."""
    hessian, used = np.zeros((len(rows), len(rows))), arms[:, columns]
    for row, (start, end) in enumerate(pairwise(np.searchsorted(rows, np.arange(rows[-1] + 2)))):
        hessian[start:end, start:] = used[:, start:end].T @ (
            grams[:, row, rows[start:]] * used[:, start:]
        )
    return hessian


def _step(
    data: Data, link: Link, arms: Floats, precisions: Floats, start: Floats, target: Floats
) -> tuple[Floats, Floats, float]:
    """Goes as far towards `target` as is uphill. Gives the table, the scores and the gain."""
    here, there = (
        data.offsets
        + np.einsum("np,np->n", data.contexts, (arms @ it.T).astype(np.float32)[data.arms])
        for it in (start, target)
    )

    def height(share: float) -> float:
        scores, table = here + share * (there - here), start + share * (target - start)
        fit = data.totals @ scores - data.trials @ link.cumulant(scores)
        return float(fit - (precisions * table**2).sum() / 2)

    floor, share = height(0), 1.0
    while (gain := height(share) - floor) < 0 and share > 1e-9:
        share /= 2
    return start + share * (target - start), here + share * (there - here), gain
