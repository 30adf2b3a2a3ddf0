"""One arm's random forest, and the encoding of its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from policies.arrays import Floats, Ints, sum_by
from policies.features.fields import Field

_FOLDS = 5
_PRIOR_OUTCOMES = 5.0
_OUTCOMES_A_LEAF = 20
_MISSES_AN_OUTCOME = 4
"""Further impressions with no outcome add time, and little else."""
_MAX_ROWS = 20_000
_PAIRED_LEVELS = 12
_MAX_PAIRS = 3
_PAIR_EVIDENCE = 3.0


@dataclass(frozen=True)
class Rows:
    codes: Ints
    trials: Floats
    totals: Floats
    """Not negative, and with the variance of counts."""
    luck: Ints


class ArmForest:
    """Outcomes are set against all impressions, so the odds in a leaf are its rate."""

    def __init__(self, fields: Sequence[Field], rows: Rows, trees: int) -> None:
        self._fields, self._rate = fields, rows.totals.sum() / rows.trials.sum()
        self._coarse = [_coarse(field) for field in fields]
        categories = [(at,) for at, it in enumerate(fields) if not it.dimension.numeric]
        self._keys = [*categories, *self._best_pairs(rows)]
        self._encodings, columns = [], []
        fold = rows.luck % _FOLDS
        for key in self._keys:
            level, size = self._levels(key, rows.codes)
            seen, due = (
                sum_by(fold * size + level, it, _FOLDS * size).reshape(_FOLDS, size)
                for it in (rows.totals, rows.trials * self._rate)
            )
            self._encodings.append(_likelihood(seen.sum(0), due.sum(0)))
            # Out of fold: a row's own outcome must not show through its category's rate.
            columns.append(_likelihood(seen.sum(0) - seen, due.sum(0) - due)[fold, level])
        inputs = self._inputs(rows.codes, columns)

        won, shown = np.flatnonzero(rows.totals), np.flatnonzero(rows.trials)
        room = int(np.clip(_MISSES_AN_OUTCOME * rows.totals.sum(), 500, _MAX_ROWS))
        shown = shown[rows.luck[shown] < 1024 * room / len(shown)]
        due = rows.trials[shown] * rows.totals.sum() / rows.trials[shown].sum()
        leaf = float(np.clip(_OUTCOMES_A_LEAF / rows.totals.sum(), 0.002, 0.25))
        self._forest = RandomForestRegressor(
            trees, max_features=0.5, max_samples=0.5, min_weight_fraction_leaf=leaf, random_state=0
        )
        picked, weights = np.append(won, shown), np.append(rows.totals[won], due)
        self._forest.fit(inputs[picked], np.arange(len(picked)) < len(won), weights)

    def rates(self, codes: Ints) -> Floats:
        pairs = zip(self._keys, self._encodings, strict=True)
        inputs = self._inputs(codes, [it[self._levels(key, codes)[0]] for key, it in pairs])
        chances = self._forest.predict(inputs).clip(0, 0.99) if len(codes) else np.zeros(0)
        return self._rate * chances / (1 - chances)

    def _inputs(self, codes: Ints, encoded: list[Floats]) -> Floats:
        """A number is rescaled to its rank in traffic, with missing below them all."""
        ranks = [
            np.cumsum(field.shares)[codes[:, at]]
            for at, field in enumerate(self._fields)
            if field.dimension.numeric
        ]
        return np.stack([*encoded, *ranks], axis=1, dtype=np.float32)

    def _levels(self, key: tuple[int, ...], codes: Ints) -> tuple[Ints, int]:
        if len(key) == 1:
            return codes[:, key[0]], self._fields[key[0]].dimension.size
        first, second = (self._coarse[at][codes[:, at]] for at in key)
        return first * _PAIRED_LEVELS + second, _PAIRED_LEVELS**2

    def _best_pairs(self, rows: Rows) -> list[tuple[int, ...]]:
        """Fields that matter only together, which neither one's own encoding would show."""
        found = []
        for key in combinations(range(len(self._fields)), 2):
            level, size = self._levels(key, rows.codes)
            seen, due = (
                sum_by(level, it, size).reshape(_PAIRED_LEVELS, -1)
                for it in (rows.totals, rows.trials * self._rate)
            )
            for axis in (0, 1):
                due *= (seen.sum(axis, keepdims=True) + 1) / (due.sum(axis, keepdims=True) + 1)
            free = max((due.any(0).sum() - 1) * (due.any(1).sum() - 1), 1)
            surprise = (((seen - due) ** 2 / (due + 1)).sum() - free) / np.sqrt(2 * free)
            found.append((-surprise, key))
        return [key for low, key in sorted(found)[:_MAX_PAIRS] if -low > _PAIR_EVIDENCE]


def _likelihood(seen: Floats, due: Floats) -> Floats:
    return np.log((seen + _PRIOR_OUTCOMES) / (due + _PRIOR_OUTCOMES))


def _coarse(field: Field) -> Ints:
    """Each code's level in a pair: a number's quartile, or a category's place by traffic."""
    if field.dimension.numeric:
        return (4 * (np.cumsum(field.shares) - field.shares / 2)).astype(np.int64)
    return np.argsort(np.argsort(-field.shares, kind="stable")).clip(max=_PAIRED_LEVELS - 1)
