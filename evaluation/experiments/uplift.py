"""Which contexts gain from an arm over the control, judged on held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingRegressor

from evaluation.batch import CONTEXT, Batch
from evaluation.errors import Unanswerable
from evaluation.features import Features
from evaluation.intervals import Interval, normal_radius
from policies.arrays import Flags, Floats, Ints, sum_by

MIN_ROWS = 100
_CURVE_POINTS = 21
_MAX_SEGMENTS = 12


@dataclass(frozen=True)
class Segment:
    field: str
    values: str
    share: float
    gain: Interval
    """Per impression. The intervals of all segments hold together."""


@dataclass(frozen=True)
class Uplift:
    gain: Interval
    """Per impression, from giving everyone the arm."""
    shares: list[float]
    curve: list[float]
    """The gain from giving the arm to each of `shares`, the most promising rows first."""
    area: Interval
    """Between the curve and the straight line of choosing rows at random."""
    segments: list[Segment]
    held_out_rows: int


def uplift(
    batch: Batch,
    arm: str,
    control: str,
    users: Ints | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> Uplift:
    """Without propensities, the arms' shares are taken to be fixed. A user stays in one half."""
    if not batch.context_columns:
        raise Unanswerable("uplift needs at least one context field")
    users = np.arange(len(batch)) if users is None else users
    comparable = np.flatnonzero(batch.eligible([arm, control]).all(1))
    batch, users = batch.take(comparable), users[comparable]
    sides = [batch["arm"] == name for name in (arm, control)]
    if arm == control or min(it.sum() for it in sides) < MIN_ROWS:
        counts = f"{arm!r} has {sides[0].sum()} and {control!r} {sides[1].sum()}"
        raise Unanswerable(f"uplift needs two arms with {MIN_ROWS} rows each; {counts}")
    held_out = (np.random.default_rng(seed).random(users.max() + 1) < 0.5)[users]
    treated, untreated = (
        it / (batch["propensity"] if "propensity" in batch else it.mean()) for it in sides
    )
    features, rewards = Features.of(batch), batch["reward"]
    inputs, training = features.matrix(batch), ~held_out & (sides[0] | sides[1])

    def learned(goal: Floats) -> Floats:
        model = HistGradientBoostingRegressor(
            categorical_features=features.categorical,
            learning_rate=0.05,
            max_depth=3,
            min_samples_leaf=max(20, int(training.sum()) // 50),
            early_stopping=False,
            max_iter=60,
            random_state=seed,
        )
        return model.fit(inputs[training], goal[training]).predict(inputs)

    # Each row's unbiased guess at its own gain. Taking off a baseline only removes noise.
    gains = (treated - untreated) * (rewards - learned(rewards))
    promise = learned(gains)[held_out]
    gains, users, inputs = gains[held_out], users[held_out], inputs[held_out]
    # Rows of equal promise enter together, so their order in the file cannot shape the curve.
    _, step = np.unique(-promise, return_inverse=True)
    reached, gained = (np.r_[0, np.bincount(step, it).cumsum()] / len(step) for it in (None, gains))
    shares = np.linspace(0, 1, _CURVE_POINTS)
    earliness = (rankdata(promise) - 0.5) / len(promise) - 0.5
    parts = [it for it in _parts(features, inputs) if it[2].sum() >= MIN_ROWS]
    joint = 1 - (1 - level) / max(len(parts), 1)
    segments = [
        Segment(field, values, float(rows.mean()), _mean(gains[rows], users[rows], joint))
        for field, values, rows in parts
    ]
    return Uplift(
        _mean(gains, users, level),
        shares.tolist(),
        np.interp(shares, reached, gained).tolist(),
        _mean(earliness * (gains - gains.mean()), users, level),
        sorted(segments, key=lambda it: -it.gain.value),
        len(gains),
    )


def _mean(values: Floats, users: Ints, level: float) -> Interval:
    error = np.linalg.norm(sum_by(users, values - values.mean(), 0)) / len(values)
    return Interval.around(values.mean(), normal_radius(level) * float(error))


def _parts(features: Features, inputs: Floats) -> Iterator[tuple[str, str, Flags]]:
    """A field's commonest values, or its quartiles."""
    for (column, known), values in zip(features.categories.items(), inputs.T, strict=True):
        field = column.removeprefix(CONTEXT)
        if known is not None:
            for name, code in list(known.items())[:_MAX_SEGMENTS]:
                yield field, name or "(missing)", values == code
            continue
        edges = np.unique(np.nanquantile(values, [0.25, 0.5, 0.75]))
        for low, high in zip([-np.inf, *edges], [*edges, np.inf], strict=True):
            yield field, f"[{low:g}, {high:g})", (low <= values) & (values < high)
