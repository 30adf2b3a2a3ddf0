"""Logs whose right answers are known. The tests use them too."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import orjson
import pyarrow as pa

START_MS = 1_767_225_600_000
ARMS = ["a", "b", "c", "d"]
SITES = ["news", "shop", "games"]
RATES = np.array([[0.05, 0.10, 0.20, 0.10], [0.30, 0.10, 0.05, 0.20], [0.10, 0.40, 0.10, 0.02]])
LOGGING = np.array([[0.5, 0.2, 0.1, 0.2], [0.1, 0.3, 0.4, 0.2], [0.25, 0.1, 0.15, 0.5]])
TARGET = np.array([[0.1, 0.1, 0.7, 0.1], [0.6, 0.1, 0.1, 0.2], [0.05, 0.8, 0.1, 0.05]])
OFFERS = np.array([[1, 1, 1, 1], [1, 0, 0, 1], [0, 1, 1, 1]])
# Small candidate sets go with high rates, which biases a replay that ignores their size.
OFFER_LIFTS = np.array([0.5, 2.0, 1.0])
WINDOW_MS = 600_000


@dataclass(frozen=True)
class Shop:
    """Three sites and four arms. Clicks take minutes, and the log ends while windows are open."""

    candidates: bool = True
    uniform: bool = False

    @property
    def target(self) -> dict[str, list]:
        sites, arms = zip(*product(SITES, ARMS), strict=True)
        return {"site": list(sites), "arm": list(arms), "probability": TARGET.ravel().tolist()}

    @property
    def truth(self) -> float:
        return self._value(TARGET)

    @property
    def logged_truth(self) -> float:
        return self._value(self._logging)

    def log(self, rows: int, seed: int) -> pa.Table:
        rng = np.random.default_rng(seed)
        site, offer = rng.integers(3, size=rows), rng.integers(self._offers, size=rows)
        chances = _among(self._logging[site], OFFERS[offer])
        arm = (chances.cumsum(1) > rng.random((rows, 1))).argmax(1)
        ts = START_MS + np.arange(rows) * (10 * WINDOW_MS) // rows
        click_ts = ts + rng.integers(WINDOW_MS, size=rows)
        clicked = (rng.random(rows) < RATES[site, arm] * OFFER_LIFTS[offer]) & (click_ts <= ts[-1])
        lists = [orjson.dumps([ARMS[at] for at in np.flatnonzero(it)]).decode() for it in OFFERS]
        columns = {
            "ts": ts,
            "site": pa.array(SITES).take(site),
            "arm": pa.array(ARMS).take(arm),
            "propensity": chances[np.arange(rows), arm],
            "reward": clicked,
            "reward_ts": pa.array(click_ts, mask=~clicked),
            "open": ts + WINDOW_MS > ts[-1],
        }
        return pa.table(
            columns | ({"candidates": pa.array(lists).take(offer)} if self.candidates else {})
        )

    @property
    def _offers(self) -> int:
        return len(OFFERS) if self.candidates else 1

    @property
    def _logging(self) -> np.ndarray:
        return np.ones_like(LOGGING) if self.uniform else LOGGING

    def _value(self, policy: np.ndarray) -> float:
        each = zip(OFFERS[: self._offers], OFFER_LIFTS, strict=False)
        return float(np.mean([(_among(policy, it) * RATES).sum(1) * lift for it, lift in each]))


def _among(chances: np.ndarray, offered: np.ndarray) -> np.ndarray:
    return chances * offered / (chances * offered).sum(1, keepdims=True)
