"""Vowpal Wabbit and MABWiser with every field and feature, for `harness.Peer`."""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from sklearn.feature_extraction import DictVectorizer
from vowpalwabbit import Workspace

from benchmarks.regret.features.worlds import Described
from evaluation.worlds import Decisions, Requests


def _centred(attributes: dict[str, Any]) -> dict[str, Any]:
    """The world's numbers have a mean of 5 and a deviation of 1."""
    return {name: it if isinstance(it, str) else it - 5 for name, it in attributes.items()}


def _tokens(attributes: dict[str, Any]) -> str:
    pairs = _centred(attributes).items()
    return " ".join(
        f"{key}={it}" if isinstance(it, str) else f"{key}:{it:.1f}" for key, it in pairs
    )


class VowpalWabbit:
    """The namespaces are c for the context, a for an arm's features and i for its name."""

    def __init__(self, options: str, described: Described, seed: int) -> None:
        self.rng, self.folder = np.random.default_rng([seed, 3]), tempfile.TemporaryDirectory()
        self.options = ["--cb_explore_adf", "-b", "18", "--quiet", *options.split()]
        self.shared = [f"shared |c {_tokens(it)}\n" for it in described.world.contexts]
        arms = described.settings["arms"].items()
        self.arms = [f"|a {_tokens(it['features'])} |i {name}\n" for name, it in arms]
        self.live = np.zeros(0, int)
        self.path = Path(self.folder.name)

    def pick(self, requests: Requests) -> tuple[np.ndarray, np.ndarray]:
        self.live = np.flatnonzero(requests.candidates[0])
        offered = "".join(self.arms[arm] for arm in self.live) + "\n"
        self._run([self.shared[it] + offered for it in requests.contexts], "-t", "-p", "answers")
        text = (self.path / "answers").read_text().replace(":", " ").replace(",", " ")
        pairs = np.array(text.split(), float).reshape(len(requests.contexts), -1, 2)
        chances = np.zeros(requests.candidates.shape)
        np.put_along_axis(chances, self.live[pairs[..., 0].astype(int)], pairs[..., 1], 1)
        chances /= chances.sum(1, keepdims=True)
        return (chances.cumsum(1) > self.rng.random((len(chances), 1))).argmax(1), chances

    def update(self, decisions: Decisions, rewards: np.ndarray) -> None:
        rows, columns = [], (decisions.contexts, decisions.arms, rewards, decisions.propensities)
        for context, shown, reward, chance in zip(*(it.tolist() for it in columns), strict=True):
            label = {shown: f"0:{-reward}:{chance:.5f} "}
            lines = (label.get(arm, "") + self.arms[arm] for arm in {*self.live.tolist(), shown})
            rows.append(f"{self.shared[context]}{''.join(lines)}\n")
        self._run(rows, "-f", "model")

    def _run(self, rows: list[str], *words: str) -> None:
        (self.path / "data").write_text("".join(rows))
        options, resumed = self.options, (self.path / "model").exists()
        if resumed:  # the model file has the interactions, which may not be given twice
            options = [it for it in options if not it.startswith("--quadratic")]
        named = ("-d", "data", *words, *(("-i", "model") if resumed else ()))
        files = [it if it.startswith("-") else str(self.path / it) for it in named]
        Workspace(arg_list=[*options, *files]).finish()


class Mabwiser:
    """A ridge regression for each arm. A new arm starts as a copy of the most similar old one."""

    def __init__(self, policy: Any, described: Described, seed: int) -> None:
        self.policy, self.seed, self.rng = policy, seed, np.random.default_rng([seed, 3])
        encode = DictVectorizer(sparse=False).fit_transform
        columns = encode(map(_centred, described.world.contexts))
        # A large constant is all but unpenalised.
        constant = np.full((len(columns), 1), np.sqrt(policy.l2_lambda))
        self.contexts = np.hstack([constant, columns - columns.mean(0)])
        self.features = encode(
            _centred(it["features"]) for it in described.settings["arms"].values()
        )
        self.learner: MAB | None = None

    def pick(self, requests: Requests) -> tuple[np.ndarray, None]:
        live = np.flatnonzero(requests.candidates[0]).tolist()
        if self.learner is None:
            self.learner = MAB(live, self.policy, seed=self.seed)
            return self.rng.choice(live, len(requests.contexts)), None
        for arm in sorted(set(live) - set(self.learner.arms)):
            self.learner.add_arm(arm)
        self.learner.warm_start({it: self.features[it].tolist() for it in self.learner.arms}, 1.0)
        for arm in set(self.learner.arms) - set(live):
            self.learner.remove_arm(arm)
        return np.array(self.learner.predict(self.contexts[requests.contexts])), None

    def update(self, decisions: Decisions, rewards: np.ndarray) -> None:
        self.learner.partial_fit(decisions.arms, rewards, self.contexts[decisions.contexts])


_VOWPAL = [
    f"{pairs} {explorer} -l {step}".strip()
    for pairs, explorer, steps in (
        ("--quadratic=ca", "--epsilon 0.1", (0.002, 0.0005, 0.0001)),
        ("--quadratic=ca", "--squarecb --gamma_scale 10", (0.002, 0.0005)),
        ("--quadratic=ca", "--squarecb --gamma_scale 100", (0.01, 0.002, 0.0005, 0.0001)),
        ("--quadratic=ca", "--softmax --lambda 100", (0.002, 0.0005)),
        ("--quadratic=ca", "--epsilon 0 --cb_type dm", (0.002, 0.0005)),
        ("", "--squarecb --gamma_scale 100", (0.002,)),
    )
    for step in steps
]
SETTINGS = {
    "Vowpal Wabbit": {it: partial(VowpalWabbit, it) for it in _VOWPAL},
    **{
        f"MABWiser {kind.__name__}": {
            f"alpha {alpha}, l2 {ridge}": partial(Mabwiser, kind(alpha, ridge))
            for alpha, ridge in product((0.03, 0.1, 0.25, 0.6), (100, 300, 1_000, 3_000))
        }
        for kind in (LearningPolicy.LinUCB, LearningPolicy.LinTS)
    },
}
