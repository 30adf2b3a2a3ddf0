"""The reward model's answer, corrected by its weighted errors (Dudík, Langford and Li, 2011)."""

from evaluation.offline.estimators import Estimator, Rows
from evaluation.offline.moments import Terms


def dr(rows: Rows) -> Terms:
    return Terms(rows.weights * rows.residuals, direct=rows.expected)


def sndr(rows: Rows) -> Terms:
    return Terms(rows.weights * rows.residuals, rows.mass, rows.expected)


ESTIMATORS = (Estimator("dr", dr, unbiased=True), Estimator("sndr", sndr, unbiased=True))
