"""Predicts each arm's reward in a row from the other folds, never from the row itself."""

from collections.abc import Callable, Sequence

import numpy as np

from evaluation.batch import Batch, Log
from evaluation.features import MAX_CATEGORIES, Features
from evaluation.offline.models.cells import MAX_TABLE_SIZE, Cells
from evaluation.offline.options import Options
from evaluation.offline.survey import Survey
from policies.arrays import Flags, Floats, Ints, ratio

RewardModel = Callable[[Batch], Floats]
"""Gives rows × arms."""


def fit_rewards(log: Log, survey: Survey, arms: Sequence[str], options: Options) -> RewardModel:
    if options.reward_model == "trees":
        return _trees(survey.sample(log, options), arms, options)
    columns = survey.groups.context_columns if options.reward_model == "counts" else []
    cells = Cells(survey.groups, columns, arms)
    if cells.size > MAX_TABLE_SIZE:
        cells = Cells(survey.groups, [], arms)
    return _counts(survey, cells, options.folds)


def training_rows(folds: Ints, fold: int) -> Flags:
    """The other folds; or every row, where there is no other."""
    others = folds != fold
    return others if others.any() else ~others


def _counts(survey: Survey, cells: Cells, folds: int) -> RewardModel:
    groups, variance = survey.groups, survey.logged.error() ** 2 * survey.rows
    tables = np.empty((folds, *cells.shape))
    for fold in range(folds):
        training = training_rows(groups["fold"], fold)
        counts, rewards = (cells.table(groups[it] * training) for it in ("count", "reward"))
        tables[fold] = _shrunk_means(counts, rewards, variance)
    return lambda batch: tables[batch["fold"], cells.find(batch)]


def _shrunk_means(counts: Floats, rewards: Floats, variance: float) -> Floats:
    """Each cell leaves its arm's mean as far as cells differ by more than luck."""
    seen = counts.sum(0)
    by_arm = np.where(seen > 0, ratio(rewards.sum(0), seen), rewards.sum() / seen.sum())
    gaps = ratio(rewards, counts) - by_arm
    luck = variance * (np.count_nonzero(counts) - np.count_nonzero(seen))
    spread = max((counts * gaps**2).sum() - luck, 0) / seen.sum()
    return by_arm + gaps * ratio(counts * spread, counts * spread + variance)


def _trees(sample: Batch, arms: Sequence[str], options: Options) -> RewardModel:
    from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import

    features = Features.of(sample)
    inputs = np.column_stack([features.matrix(sample), sample.arm_indexes(arms)])
    models = []
    for fold in range(options.folds):
        training = training_rows(sample["fold"], fold)
        model = HistGradientBoostingRegressor(
            categorical_features=[*features.categorical, len(arms) <= MAX_CATEGORIES],
            max_leaf_nodes=15,
            min_samples_leaf=50,
            early_stopping=bool(training.sum() >= 100),
            random_state=options.seed,
        )
        models.append(model.fit(inputs[training], sample["reward"][training]))

    def predict(batch: Batch) -> Floats:
        contexts, folds = features.matrix(batch), batch["fold"]
        predictions = np.empty((len(batch), len(arms)))
        for fold in np.unique(folds):
            rows = contexts[folds == fold]
            for arm in range(len(arms)):
                with_arm = np.column_stack([rows, np.full(len(rows), arm)])
                predictions[folds == fold, arm] = models[fold].predict(with_arm)
        return predictions

    return predict
