"""Plays one contender through one world, or finds that run in the cache."""

import hashlib
from collections.abc import Iterable
from dataclasses import fields
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import orjson

from benchmarks.regret import libraries, vowpal
from benchmarks.regret.harness import ExactThompson, Peer
from benchmarks.regret.worlds import WINDOWS, Trial, campaign_for, suite
from engine.simulation.player import CampaignPlayer
from evaluation.worlds import Player, play

ROOT = Path(__file__).parents[2]
LIBRARIES = {
    "vowpalwabbit": vowpal.SETTINGS,
    "mabwiser": libraries.MABWISER,
    "river": libraries.RIVER,
}
OURS = "banditstream"
EXACT = "exact"

_OUR_SOURCES = ("policies", "engine/learning", "engine/simulation", "clients/python")


class Runs:
    """A result is kept for as long as its world, its setting and its library stay the same."""

    def __init__(self, upworthy: Path, folder: Path) -> None:
        self.worlds, self.folder = suite(upworthy), folder
        folder.mkdir(exist_ok=True)

    def regrets(
        self, world: str, seeds: Iterable[int], library: str, setting: str = "", waits: bool = False
    ) -> np.ndarray:
        """The regret outside the uniform slice, for each seed."""
        trials = [(self.worlds[world](seed), seed) for seed in seeds]
        return np.array([self._regret(*it, library, setting, waits) for it in trials])

    def _regret(self, trial: Trial, seed: int, library: str, setting: str, waits: bool) -> float:
        # Defaults are left out, so that a new setting of worlds spoils no result.
        world = {
            it.name: getattr(trial.world, it.name)
            for it in fields(trial.world)
            if getattr(trial.world, it.name) is not it.default
        }
        described = orjson.dumps(
            (world, trial.goal, seed, library, release_of(library), setting, waits),
            option=orjson.OPT_SERIALIZE_NUMPY,
        )
        path = self.folder / hashlib.sha256(described).hexdigest()[:24]
        if not path.exists():
            player = _player(trial, seed, library, setting, waits)
            score = play(trial.world, player, trial.goal, WINDOWS, seed)
            path.write_text(str(score.policy_regret.sum()))
        return float(path.read_text())


def _player(trial: Trial, seed: int, library: str, setting: str, waits: bool) -> Player:
    if library == EXACT:
        return Peer(ExactThompson(trial, seed, resets=setting == "resets"), trial, seed)
    if library != OURS:
        return Peer(LIBRARIES[library][setting](trial, seed), trial, seed, waits)
    return CampaignPlayer(campaign_for(trial), trial.world, seed)


@cache
def release_of(library: str) -> str:
    if library != OURS:
        return version("numpy" if library == EXACT else library)
    sources = sorted(path for folder in _OUR_SOURCES for path in (ROOT / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
