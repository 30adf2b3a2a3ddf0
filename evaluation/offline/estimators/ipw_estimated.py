"""IPW with estimated propensities (Narita, Yasui and Yata, 2019).

Fitted propensities cancel the luck in which arm went to which context, so the variance falls to
the doubly robust one. Weights that do not balance each cell keep the plain, wider interval.
"""

from evaluation.offline.estimators import Estimator, Rows
from evaluation.offline.estimators.doubly_robust import dr
from evaluation.offline.estimators.ipw import ipw, snipw
from evaluation.offline.moments import Terms


def _ipw_noise(rows: Rows) -> Terms:
    return dr(rows) if rows.balanced else ipw(rows)


def _snipw_noise(rows: Rows) -> Terms:
    return dr(rows) if rows.balanced else snipw(rows)


ESTIMATORS = (
    Estimator("ipw_estimated", ipw, unbiased=True, propensities="estimated", noise=_ipw_noise),
    Estimator(
        "snipw_estimated", snipw, unbiased=True, propensities="estimated", noise=_snipw_noise
    ),
)
