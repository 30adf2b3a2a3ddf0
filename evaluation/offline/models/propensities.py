"""Estimates the chance that a logged impression shows each arm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evaluation.batch import Batch, Log
from evaluation.errors import Unanswerable
from evaluation.features import Features
from evaluation.offline.models.cells import MAX_TABLE_SIZE, Cells
from evaluation.offline.models.rewards import training_rows
from evaluation.offline.options import Options
from evaluation.offline.survey import Survey
from policies.arrays import Floats, ratio, sum_rows_by

_ROWS_PER_CELL_AND_ARM = 10
_LEAST = 1e-4  # a classifier's zero must not make a weight infinite


@dataclass(frozen=True)
class PropensityModel:
    name: str
    predict: Callable[[Batch], Floats]
    """Gives rows × arms."""
    scales_logged: bool = False
    """Whether predictions are factors on the logged propensity."""
    balanced: bool = False
    """Whether, in every cell, each arm's inverse propensities add up to the cell's rows."""


def fit_propensities(
    log: Log, survey: Survey, arms: Sequence[str], options: Options
) -> PropensityModel:
    name, groups = options.propensity_model, survey.groups
    if name == "calibrated" or (name == "auto" and survey.has_propensities):
        return _calibrated(survey, arms)
    if name in ("auto", "counts"):
        cells = Cells(groups, ["candidates", *groups.context_columns], arms)
        fits = not survey.dropped and cells.size <= MAX_TABLE_SIZE
        if fits and (name == "counts" or cells.shape[0] == 1 or _well_filled(cells, survey)):
            counts = cells.table(groups["count"])
            shares = counts / counts.sum(1, keepdims=True)
            return PropensityModel("counts", lambda it: shares[cells.find(it)], balanced=True)
        if name == "counts":
            raise Unanswerable(
                "contexts and candidates have too many combinations to count; "
                "use the propensity model logistic or trees"
            )
    name = "logistic" if name == "logistic" else "trees"
    return PropensityModel(name, _classifier(name, survey.sample(log, options), arms, options))


def _well_filled(cells: Cells, survey: Survey) -> bool:
    needed = _ROWS_PER_CELL_AND_ARM * cells.shape[0] * len(survey.arms)
    return cells.size <= MAX_TABLE_SIZE and survey.rows >= needed


def _calibrated(survey: Survey, arms: Sequence[str]) -> PropensityModel:
    """The logged propensity × the arm's relative win rate in its context.

    Unlike plain counts, this still follows a logging policy that changed as it learned.
    """
    if not survey.has_propensities:
        raise Unanswerable("the propensity model calibrated needs logged propensities; use counts")
    if "candidates" in survey.dropped:  # so nothing says how often each arm could have won
        return PropensityModel("calibrated", lambda it: np.ones((len(it), len(arms))), True)
    groups = survey.groups
    cells = Cells(groups, groups.context_columns, arms)
    whole = _well_filled(cells, survey) or cells.shape[0] == 1
    if not whole:
        cells = Cells(groups, [], arms)
    offered = np.zeros(cells.shape)
    size = max(1, MAX_TABLE_SIZE // len(arms))
    for part in groups.with_column("cell", cells.of_group).slices(size):
        offered += sum_rows_by(
            part["cell"], part.eligible(arms) * part["count"][:, None], len(offered)
        )
    factors = ratio(cells.table(groups["weighted_inverse"]), offered)
    balanced = whole and not survey.dropped and len(groups.labels("candidates")[1]) == 1
    return PropensityModel("calibrated", lambda it: factors[cells.find(it)], True, balanced)


def _classifier(
    name: str, sample: Batch, arms: Sequence[str], options: Options
) -> Callable[[Batch], Floats]:
    features = Features.of(sample)

    def inputs(batch: Batch) -> Floats:
        offered = batch.eligible(arms) if "candidates" in batch else np.ones((len(batch), 1))
        return np.column_stack([features.matrix(batch), offered])

    rows, shown = inputs(sample), sample.arm_indexes(arms)
    categorical = np.zeros(rows.shape[1], bool)
    categorical[: len(features.categorical)] = features.categorical
    # The gain in variance comes from fitting the log itself; only trees could memorise it.
    folds = options.folds if name == "trees" else 1
    models = []
    for fold in range(folds):
        training = training_rows(sample["fold"] % folds, fold)
        model = _untrained(name, categorical, len(np.unique(shown[training])), options.seed)
        weights = {f"{model.steps[-1][0]}__sample_weight": sample.weights[training]}
        models.append(model.fit(rows[training], shown[training], **weights))

    def predict(batch: Batch) -> Floats:
        chances, rows = np.zeros((len(batch), len(arms))), inputs(batch)
        for fold, model in enumerate(models):
            if len(held_out := np.flatnonzero(batch["fold"] % folds == fold)):
                chances[np.ix_(held_out, model.classes_)] = model.predict_proba(rows[held_out])
        chances = np.maximum(chances, _LEAST) * batch.eligible(arms)
        return chances / chances.sum(1, keepdims=True)

    return predict


def _untrained(name: str, categorical: Any, classes: int, seed: int) -> Any:
    # Slow to import, and seldom needed.
    from sklearn.compose import make_column_transformer
    from sklearn.dummy import DummyClassifier
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    if classes == 1:
        return make_pipeline(DummyClassifier())
    if name == "trees":
        trees = HistGradientBoostingClassifier(
            categorical_features=categorical,
            max_iter=60,
            max_leaf_nodes=8,
            min_samples_leaf=100,
            l2_regularization=1.0,
            early_stopping=False,
            random_state=seed,
        )
        return make_pipeline(trees)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), categorical),
        (make_pipeline(SimpleImputer(), StandardScaler()), ~categorical),
    )
    return make_pipeline(encoder, LogisticRegression(C=100, max_iter=1000))
