"""Finds the fields, and pairs of fields, that say something of some arm's rate.

The others would only give the trees noise to split on. Arms' evidence is pooled, since what one arm
gains in a context, another usually loses there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from policies.arrays import Floats, Ints, sum_by
from policies.features.fields import Field

Key = tuple[int, ...]
"""A field, or a pair of them."""

_PAIRED_LEVELS = 12
_MAX_PAIRS = 3
_EVIDENCE, _PAIR_EVIDENCE = 1.5, 3.0


@dataclass(frozen=True)
class Rows:
    """One arm's."""

    codes: Ints
    trials: Floats
    totals: Floats
    """Not negative, and with the variance of counts."""
    luck: Ints

    @property
    def rate(self) -> float:
        return float(self.totals.sum() / self.trials.sum())


class Screen:
    def __init__(self, fields: Sequence[Field], arms: Sequence[Rows]) -> None:
        self.fields, self._coarse = fields, [_coarse(field) for field in fields]
        every = range(len(fields))
        ranked = sorted((-self._surprise(key, arms), key) for key in combinations(every, 2))
        # Fields that matter only together, which neither one's own encoding would show.
        pairs = [key for low, key in ranked[:_MAX_PAIRS] if -low > _PAIR_EVIDENCE]
        telling = {at for at in every if self._surprise((at,), arms) > _EVIDENCE}
        used = sorted(telling.union(*pairs)) or every
        self.numbers = [at for at in used if fields[at].dimension.numeric]
        self.keys: list[Key] = [*((at,) for at in used if at not in self.numbers), *pairs]

    def levels(self, key: Key, codes: Ints) -> tuple[Ints, int]:
        """Each row's level, and how many there can be."""
        if len(key) == 1:
            return codes[:, key[0]], self.fields[key[0]].dimension.size
        first, second = (self._coarse[at][codes[:, at]] for at in key)
        return first * _PAIRED_LEVELS + second, _PAIRED_LEVELS**2

    def _surprise(self, key: Key, arms: Sequence[Rows]) -> float:
        """In standard errors: that of all arms together, or one less than any one arm's."""
        each = [self._chi_square(key, rows) for rows in arms]
        return float(max(sum(each) / len(each) ** 0.5, max(each) - 1))

    def _chi_square(self, key: Key, rows: Rows) -> float:
        """Of a field, or of what a pair adds to its fields."""
        level, size = self.levels(key, rows.codes)
        seen, due = (sum_by(level, it, size) for it in (rows.totals, rows.trials * rows.rate))
        free = int(np.count_nonzero(due)) - 1
        if len(key) == 2:
            seen, due = seen.reshape(_PAIRED_LEVELS, -1), due.reshape(_PAIRED_LEVELS, -1)
            for axis in (0, 1):
                due *= (seen.sum(axis, keepdims=True) + 1) / (due.sum(axis, keepdims=True) + 1)
            free = int((due.any(0).sum() - 1) * (due.any(1).sum() - 1))
        return float((((seen - due) ** 2 / (due + 1)).sum() - free) / np.sqrt(2 * max(free, 1)))


def _coarse(field: Field) -> Ints:
    """Each code's level in a pair: a number's bin, or a category's place by traffic."""
    if field.dimension.numeric:
        return np.arange(len(field.shares)) * _PAIRED_LEVELS // len(field.shares)
    return np.argsort(np.argsort(-field.shares, kind="stable")).clip(max=_PAIRED_LEVELS - 1)
