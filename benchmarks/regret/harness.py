"""Gives another library the same uniform slice, and its rewards in the form that it takes."""

from typing import Protocol

import numpy as np

from benchmarks.regret.worlds import EXPLORE, WINDOWS, Trial
from evaluation.worlds import Choices, Decisions, News, Requests


class Library(Protocol):
    def pick(self, requests: Requests) -> tuple[np.ndarray, np.ndarray | None]:
        """An arm for each request; and requests × arms probabilities, if it learns from them."""

    def update(self, decisions: Decisions, rewards: np.ndarray) -> None: ...


class Peer:
    """An outcome that has arrived by the next update is its impression's reward.

    After that, a peer that ignores delay has already learned a miss, and learns the outcome as one
    more row. A peer that `waits` learns each impression once its window has closed.
    """

    def __init__(self, library: Library, trial: Trial, seed: int, waits: bool = False) -> None:
        self.library, self.goal, self.waits = library, trial.goal, waits
        self.rng = np.random.default_rng([seed, 2])
        self.rewarded = np.zeros(trial.world.steps * trial.world.requests, bool)
        self.open: list[Decisions] = []

    def choose(self, requests: Requests) -> Choices:
        arms, chances = self.library.pick(requests)
        explored = self.rng.random(len(arms)) < EXPLORE
        uniform = (self.rng.random(requests.candidates.shape) * requests.candidates).argmax(1)
        arms = np.where(explored, uniform, arms)
        own = np.nan if chances is None else chances[np.arange(len(arms)), arms]
        return Choices(arms, EXPLORE / requests.candidates.sum(1) + (1 - EXPLORE) * own, explored)

    def learn(self, news: News) -> None:
        outcomes = news.clicked if self.goal == "clicks" else news.converted
        self.rewarded[outcomes.numbers] = True
        if self.waits:
            self.open.append(news.served)
            if self.open[0].ts[-1] + WINDOWS.conversion_ms > news.now_ms:
                return
            rows = self.open.pop(0)
        else:
            rows = news.served + outcomes[outcomes.numbers < news.served.numbers[0]]
            # Late outcomes in one run at the end would mislead a learner that favours the recent.
            rows = rows[self.rng.permutation(len(rows.numbers))]
        self.library.update(rows, self.rewarded[rows.numbers].astype(int))


class ExactThompson:
    """Beta-Bernoulli Thompson sampling with a fresh draw for each request. It never forgets,
    unless it is told the step at which to start again."""

    def __init__(self, trial: Trial, seed: int, resets: bool = False) -> None:
        self.rng = np.random.default_rng([seed, 3])
        self.counts = np.ones((2, len(trial.world.arms)))
        self.reset_step = trial.change_step if resets else None

    def pick(self, requests: Requests) -> tuple[np.ndarray, None]:
        if requests.step == self.reset_step:
            self.counts[:] = 1
        draws = self.rng.beta(self.counts[1], self.counts[0], requests.candidates.shape)
        return (draws * requests.candidates).argmax(1), None

    def update(self, decisions: Decisions, rewards: np.ndarray) -> None:
        np.add.at(self.counts, (rewards, decisions.arms), 1)
