"""Each policy on Kevin Hillstrom's e-mail experiment (MineThatData, 2008), judged on held-out rows.

Each half of the customers teaches a campaign, whose document is then judged on the other half.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from engine.campaigns import parse_campaign
from engine.offline.learner import CampaignLearner
from evaluation.batch import CONTEXT, Batch
from evaluation.worlds.world import START_MS
from policies.settings import DAY_MS

GOALS = {"visit": "clicks", "conversion": "conversions", "spend": "value"}
POLICIES = ("thompson", "linear-thompson", "linucb", "forest")
_FIELDS = {"recency": "number", "history": "number"} | dict.fromkeys(
    ("mens", "womens", "zip_code", "newbie", "channel"), "category"
)


def compare(path: Path) -> Iterator[list[str]]:
    """Rows of outcome, policy, value, and the paired difference from the best single e-mail."""
    table = csv.read_csv(path)
    arms, shown = np.unique(table["segment"].to_numpy(), return_inverse=True)
    half = np.random.default_rng(0).random(len(table)) < 0.5
    ts = START_MS + 1000 * np.arange(len(table))
    for outcome, goal in GOALS.items():
        rewards = table[outcome].to_numpy().astype(float)
        log = Batch.of(
            {"arm": table["segment"], "reward": rewards, "ts": ts, "explored": ts > 0}
            | {"reward_ts": pa.array(ts, mask=rewards == 0)}
            | {CONTEXT + name: table[name].cast(pa.string()) for name in _FIELDS}
        )
        chances = {name: np.zeros(len(log)) for name in ("best single e-mail", *POLICIES)}
        for taught in (half, ~half):
            means = np.bincount(shown, rewards * taught) / np.bincount(shown, taught)
            chances["best single e-mail"][~taught] = shown[~taught] == means.argmax()
            for policy in POLICIES:
                spec = {"arms": arms.tolist(), "goal": goal, "context": _FIELDS, "explore": 0}
                learner = CampaignLearner(parse_campaign("mail", spec | {"policy": policy}))
                learner.learn(log.take(ts < 0), log.take(taught), START_MS + 30 * DAY_MS)
                found = learner.probabilities(log.take(~taught))
                chances[policy][~taught] = found[np.arange(len(found)), shown[~taught]]
        scale = 1 if goal == "value" else 100
        terms = {name: it * len(arms) * rewards * scale for name, it in chances.items()}
        for name, own in terms.items():
            gap = own - terms["best single e-mail"]
            yield [
                outcome,
                name,
                _interval(own, ".3f"),
                _interval(gap, "+.3f") if gap.any() else "",
            ]


def _interval(terms: np.ndarray, form: str) -> str:
    mean, half = terms.mean(), 1.96 * terms.std() / np.sqrt(len(terms))
    return f"{mean:{form}} ({mean - half:{form}} to {mean + half:{form}})"
