"""Names for array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]


def sum_by(index: Ints, amounts: Floats | Ints, size: int) -> Floats:
    """The total of `amounts` at each index from 0 to `size` - 1."""
    return np.bincount(index, amounts, size).astype(np.float64, copy=False)


def sum_rows_by(index: Ints, rows: Floats, size: int) -> Floats:
    """`sum_by` for each column of a matrix."""
    width = rows.shape[1]
    flat = (index[:, None] * width + np.arange(width)).ravel()
    return sum_by(flat, rows.ravel(), size * width).reshape(size, width)


def ratio(above: Floats | Ints, below: Floats | Ints | float) -> Floats:
    """`above / below`, and 0 where `below` is not positive."""
    return above / np.where(np.greater(below, 0), below, np.inf)


def normalised(log_weights: Floats) -> Floats:
    """Probabilities along the last axis, from their logarithms up to a constant."""
    weights = np.exp(log_weights - log_weights.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)
