"""MABWiser and River: one learner for all contexts, one for each, or a linear model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from river import bandit, proba

from benchmarks.regret.worlds import Trial
from evaluation.worlds import Decisions, Requests


def _groups(contexts: np.ndarray, apart: bool) -> list[tuple[int, np.ndarray]]:
    keys = contexts * apart
    return [(key, np.flatnonzero(keys == key)) for key in np.unique(keys).tolist()]


class Mabwiser:
    def __init__(self, policy: Any, apart: bool, trial: Trial, seed: int) -> None:
        self.policy, self.apart, self.seed = policy, apart, seed
        self.arms = list(range(len(trial.world.arms)))
        self.rng = np.random.default_rng([seed, 3])
        self.learners: dict[int, MAB] = {}
        self.features = np.zeros((len(trial.world.contexts), 1))

    def pick(self, requests: Requests) -> tuple[np.ndarray, None]:
        arms = self.rng.integers(len(self.arms), size=len(requests.contexts))
        for key, rows in _groups(requests.contexts, self.apart):
            if key in self.learners:
                arms[rows] = self.learners[key].predict(self.features[requests.contexts[rows]])
        return arms, None

    def update(self, decisions: Decisions, rewards: np.ndarray) -> None:
        for key, rows in _groups(decisions.contexts, self.apart):
            if key not in self.learners:
                self.learners[key] = MAB(self.arms, self.policy, seed=1000 * self.seed + key)
            self._fit(self.learners[key], decisions[rows], rewards[rows])

    def _fit(self, learner: MAB, decisions: Decisions, rewards: np.ndarray) -> None:
        learner.partial_fit(decisions.arms, rewards)


class LinearMabwiser(Mabwiser):
    """A large constant feature is all but unpenalised, so the ridge pools contexts to the arm."""

    def __init__(self, policy: Any, trial: Trial, seed: int) -> None:
        super().__init__(policy, False, trial, seed)
        size = len(trial.world.contexts)
        constant = np.full((size, 1), np.sqrt(policy.l2_lambda))
        self.features = np.hstack([constant, np.eye(size)]) if size > 1 else constant

    def pick(self, requests: Requests) -> tuple[np.ndarray, None]:
        if not self.learners:
            return super().pick(requests)
        # LinUCB is deterministic, so one answer a context serves the whole step.
        return np.atleast_1d(self.learners[0].predict(self.features))[requests.contexts], None

    def _fit(self, learner: MAB, decisions: Decisions, rewards: np.ndarray) -> None:
        learner.partial_fit(decisions.arms, rewards, self.features[decisions.contexts])


class River:
    def __init__(self, make: Callable[..., Any], apart: bool, trial: Trial, seed: int) -> None:
        self.arms, self.apart = list(range(len(trial.world.arms))), apart
        count = len(trial.world.contexts) if apart else 1
        self.learners = [make(seed=1000 * seed + key) for key in range(count)]

    def pick(self, requests: Requests) -> tuple[np.ndarray, None]:
        keys = (requests.contexts * self.apart).tolist()
        return np.array([self.learners[key].pull(self.arms) for key in keys]), None

    def update(self, decisions: Decisions, rewards: np.ndarray) -> None:
        columns = (decisions.contexts * self.apart, decisions.arms, rewards)
        for key, arm, reward in zip(*(it.tolist() for it in columns), strict=True):
            self.learners[key].update(arm, reward)


def _river_thompson(seed: int) -> Any:
    return bandit.ThompsonSampling(reward_obj=proba.Beta(), seed=seed)


MABWISER = {
    "ThompsonSampling": partial(Mabwiser, LearningPolicy.ThompsonSampling(), False),
    "ThompsonSampling per context": partial(Mabwiser, LearningPolicy.ThompsonSampling(), True),
    "EpsilonGreedy(0)": partial(Mabwiser, LearningPolicy.EpsilonGreedy(0.0), False),
    "UCB1(0.05)": partial(Mabwiser, LearningPolicy.UCB1(0.05), False),
    "Softmax(0.002)": partial(Mabwiser, LearningPolicy.Softmax(0.002), False),
} | {
    f"LinUCB({alpha}, l2={ridge})": partial(LinearMabwiser, LearningPolicy.LinUCB(alpha, ridge))
    for alpha, ridge in ((0.1, 300), (0.25, 300), (0.1, 2000), (0.25, 2000))
}
RIVER = {
    "ThompsonSampling": partial(River, _river_thompson, False),
    "ThompsonSampling per context": partial(River, _river_thompson, True),
    "EpsilonGreedy(0)": partial(River, partial(bandit.EpsilonGreedy, 0.0), False),
    "EpsilonGreedy(0.5, decay)": partial(River, partial(bandit.EpsilonGreedy, 0.5, 1e-4), False),
    "UCB(0.05)": partial(River, partial(bandit.UCB, 0.05), False),
}
