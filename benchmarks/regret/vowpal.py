"""Vowpal Wabbit, fed each update's rows as a file, which is four times quicker than by call."""

import re
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from vowpalwabbit import Workspace

from benchmarks.regret.worlds import Trial
from evaluation.worlds import Decisions, Requests


class VowpalWabbit:
    def __init__(self, options: str, trial: Trial, seed: int) -> None:
        self.rng = np.random.default_rng([seed, 3])
        self.folder = tempfile.TemporaryDirectory()
        self.options = ["--cb_explore_adf", "-b", "16", *options.split()]
        self.contexts, self.arms = len(trial.world.contexts), len(trial.world.arms)
        self.chances = np.full((self.contexts, self.arms), 1 / self.arms)
        lines = [f"|a arm{arm}\n" for arm in range(self.arms)]
        self.before = ["".join(lines[:arm]) for arm in range(self.arms)]
        self.after = ["".join(lines[arm:]) for arm in range(self.arms)]
        contextual = "-q" in self.options and self.contexts > 1
        self.shared = [f"shared |c site{at}\n" * contextual for at in range(self.contexts)]

    def pick(self, requests: Requests) -> tuple[np.ndarray, np.ndarray]:
        chances = self.chances[requests.contexts]
        tickets = self.rng.random((len(chances), 1))
        return np.minimum((chances.cumsum(1) < tickets).sum(1), self.arms - 1), chances

    def update(self, decisions: Decisions, rewards: np.ndarray) -> None:
        columns = (decisions.contexts, decisions.arms, rewards, decisions.propensities)
        rows = [
            f"{self.shared[context]}{self.before[arm]}0:{-reward}:{chance:.5f} {self.after[arm]}\n"
            for context, arm, reward, chance in zip(*(it.tolist() for it in columns), strict=True)
        ]
        data, model = (Path(self.folder.name, name) for name in ("data", "model"))
        data.write_text("".join(rows))
        resume = ["-i", str(model)] if model.exists() else []
        files = ["--quiet", "-d", str(data), "-f", str(model), *resume]
        # Options are repeated on resuming, since the model file does not keep them all.
        options = re.sub(r"-q ca ?", "", " ".join(self.options)).split() if resume else self.options
        workspace = Workspace(arg_list=[*options, *files])
        for context, shared in enumerate(self.shared):
            if shared or not context:
                chances = np.array(workspace.predict(shared + self.after[0].rstrip()))
            self.chances[context] = chances / chances.sum()
        workspace.finish()


_EXPLORERS = (
    "--epsilon 0",
    "--epsilon 0.05",
    "--squarecb --gamma_scale 100",
    "--squarecb --gamma_scale 1000",
    "--softmax --lambda 1000",
)
_OPTIONS = [f"-q ca {it} -l {step}" for it in _EXPLORERS for step in (0.01, 0.002)]
_OPTIONS += [f"{it} -l {step}" for it in _EXPLORERS[::2] for step in (0.01, 0.002)]
_OPTIONS += [
    "-q ca --epsilon 0.05",
    "-q ca --squarecb",
    "-q ca --squarecb --gamma_scale 100 --coin",
    "-q ca --squarecb --gamma_scale 1000 -l 0.0005",
    "-q ca --bag 4 --epsilon 0 -l 0.002",
    "-q ca --epsilon 0 --cb_type dm -l 0.002",
    "--squarecb --gamma_scale 1000 -l 0.002",
]
SETTINGS = {options: partial(VowpalWabbit, options) for options in _OPTIONS}
