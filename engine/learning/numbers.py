"""Keeps the numbers in published records short."""

import numpy as np

from policies.arrays import Floats


def significant(numbers: Floats, digits: int) -> Floats:
    exponents = np.floor(np.log10(np.abs(numbers).clip(1e-18))) + 1 - digits
    # Powers of ten from 1 up are exact, so only those are used: the results then print short.
    up, down = 10.0 ** np.maximum(exponents, 0), 10.0 ** np.maximum(-exponents, 0)
    return np.rint(numbers * down / up) * up / down
