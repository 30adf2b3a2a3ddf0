"""One arm's random forest, and the encoding of its inputs."""

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from policies.arrays import Floats, Ints, sum_by
from policies.features.screening import Rows, Screen

_FOLDS = 5
_PRIOR_OUTCOMES = 5.0
_OUTCOMES_A_LEAF = 20
_MISSES_AN_OUTCOME = 4
"""Further impressions with no outcome add time, and little else."""
_MAX_ROWS = 20_000


class ArmForest:
    """Outcomes are set against all impressions, so the odds in a leaf are its rate."""

    def __init__(self, screen: Screen, rows: Rows, trees: int) -> None:
        self._screen, self._rate = screen, rows.rate
        self._encodings, columns = [], []
        fold = rows.luck % _FOLDS
        for key in screen.keys:
            level, size = screen.levels(key, rows.codes)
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
        pairs = zip(self._screen.keys, self._encodings, strict=True)
        inputs = self._inputs(codes, [it[self._screen.levels(key, codes)[0]] for key, it in pairs])
        chances = self._forest.predict(inputs).clip(0, 0.99) if len(codes) else np.zeros(0)
        return self._rate * chances / (1 - chances)

    def _inputs(self, codes: Ints, encoded: list[Floats]) -> Floats:
        """A number is rescaled to its rank in traffic, with missing below them all."""
        fields = self._screen.fields
        ranks = [np.cumsum(fields[at].shares)[codes[:, at]] for at in self._screen.numbers]
        return np.stack([*encoded, *ranks], axis=1, dtype=np.float32)


def _likelihood(seen: Floats, due: Floats) -> Floats:
    return np.log((seen + _PRIOR_OUTCOMES) / (due + _PRIOR_OUTCOMES))
