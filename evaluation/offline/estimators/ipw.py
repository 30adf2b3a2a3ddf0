"""Inverse propensity weighting, plain and self-normalised (Swaminathan and Joachims, 2015)."""

from evaluation.offline.estimators import Estimator, Rows
from evaluation.offline.moments import Terms


def ipw(rows: Rows) -> Terms:
    return Terms(rows.weights * rows.rewards)


def snipw(rows: Rows) -> Terms:
    return Terms(rows.weights * rows.rewards, rows.mass)


ESTIMATORS = (
    Estimator("ipw", ipw, unbiased=True, propensities="logged"),
    Estimator("snipw", snipw, unbiased=True, propensities="logged"),
)
