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
_EVIDENCE, _PAIR_EVIDENCE = 1.5, 3.0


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
        pairs = self._best_pairs(rows)
        # Fields with no sign of mattering would only give the trees noise to split on.
        telling = {at for at in range(len(fields)) if self._surprise((at,), rows) > _EVIDENCE}
        used = sorted(telling.union(*pairs)) or range(len(fields))
        self._numbers = [at for at in used if fields[at].dimension.numeric]
        self._keys = [*((at,) for at in used if at not in self._numbers), *pairs]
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
        ranks = [np.cumsum(self._fields[at].shares)[codes[:, at]] for at in self._numbers]
        return np.stack([*encoded, *ranks], axis=1, dtype=np.float32)

    def _levels(self, key: tuple[int, ...], codes: Ints) -> tuple[Ints, int]:
        if len(key) == 1:
            return codes[:, key[0]], self._fields[key[0]].dimension.size
        first, second = (self._coarse[at][codes[:, at]] for at in key)
        return first * _PAIRED_LEVELS + second, _PAIRED_LEVELS**2

    def _best_pairs(self, rows: Rows) -> list[tuple[int, ...]]:
        """Fields that matter only together, which neither one's own encoding would show."""
        keys = combinations(range(len(self._fields)), 2)
        found = sorted((-self._surprise(key, rows), key) for key in keys)
        return [key for low, key in found[:_MAX_PAIRS] if -low > _PAIR_EVIDENCE]

    def _surprise(self, key: tuple[int, ...], rows: Rows) -> float:
        """A chi-square in standard errors: of a field, or of what a pair adds to its fields."""
        level, size = self._levels(key, rows.codes)
        seen, due = (sum_by(level, it, size) for it in (rows.totals, rows.trials * self._rate))
        free = int(np.count_nonzero(due)) - 1
        if len(key) == 2:
            seen, due = seen.reshape(_PAIRED_LEVELS, -1), due.reshape(_PAIRED_LEVELS, -1)
            for axis in (0, 1):
                due *= (seen.sum(axis, keepdims=True) + 1) / (due.sum(axis, keepdims=True) + 1)
            free = int((due.any(0).sum() - 1) * (due.any(1).sum() - 1))
        return float((((seen - due) ** 2 / (due + 1)).sum() - free) / np.sqrt(2 * max(free, 1)))


def _likelihood(seen: Floats, due: Floats) -> Floats:
    return np.log((seen + _PRIOR_OUTCOMES) / (due + _PRIOR_OUTCOMES))


def _coarse(field: Field) -> Ints:
    """Each code's level in a pair: a number's bin, or a category's place by traffic."""
    if field.dimension.numeric:
        return np.arange(len(field.shares)) * _PAIRED_LEVELS // len(field.shares)
    return np.argsort(np.argsort(-field.shares, kind="stable")).clip(max=_PAIRED_LEVELS - 1)
