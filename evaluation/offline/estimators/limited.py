"""Less variance for some bias: large weights are clipped, switched off or shrunk.

Switching is from Wang, Agarwal and Dudík (2017), and shrinkage from Su and others (2020).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from evaluation.offline.estimators import Estimator, Rows
from evaluation.offline.estimators.doubly_robust import dr
from evaluation.offline.estimators.ipw import ipw
from evaluation.offline.moments import Terms
from policies.arrays import Floats


def clipped(rows: Rows) -> Floats:
    return np.minimum(rows.weights, rows.clip)


def switched(rows: Rows) -> Floats:
    return rows.weights * (rows.weights <= rows.clip)


def shrunk(rows: Rows) -> Floats:
    return rows.weights / (rows.weights**2 / rows.shrinkage + 1)


def _limited(
    name: str, base: Callable[[Rows], Terms], limit: Callable[[Rows], Floats]
) -> Estimator:
    def terms(rows: Rows) -> Terms:
        return base(replace(rows, weights=limit(rows)))

    return Estimator(name, terms, unbiased=False)


ESTIMATORS = (
    _limited("ipw_clip", ipw, clipped),
    _limited("dr_clip", dr, clipped),
    _limited("switch_dr", dr, switched),
    _limited("dros", dr, shrunk),
)
