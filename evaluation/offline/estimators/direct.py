"""The direct method: the reward model's answer, as biased as the model is."""

from evaluation.offline.estimators import Estimator, Rows
from evaluation.offline.estimators.doubly_robust import dr
from evaluation.offline.moments import Terms


def dm(rows: Rows) -> Terms:
    return Terms(0.0, direct=rows.expected)


# Predictions hardly vary by row, so their own spread would claim a false precision.
ESTIMATORS = (Estimator("dm", dm, unbiased=False, noise=dr),)
