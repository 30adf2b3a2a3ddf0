"""Plays one contender through one world, or finds that run in the cache."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache, wraps
from importlib.metadata import version
from typing import Any

import numpy as np
import orjson
from scipy.optimize import minimize

from benchmarks.regret.features import peers, worlds
from benchmarks.regret.harness import ExactThompson, Peer
from benchmarks.regret.runs import OURS, ROOT, release_of
from benchmarks.regret.worlds import EXPLORE, WINDOWS, Trial
from engine.simulation.player import CampaignPlayer, Learner
from evaluation.worlds import Choices, Decisions, News, Requests, World, play


@cache
def _release(ours: bool) -> str:
    if not ours:
        return inspect.getsource(worlds) + version("vowpalwabbit") + version("mabwiser")
    return inspect.getsource(worlds) + release_of(OURS)


def cached(ours: bool) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def decorate(run: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(run)
        def recall(*arguments: Any) -> Any:
            described = repr((inspect.getsource(run), arguments, _release(ours))).encode()
            path = ROOT / ".regret_cache" / hashlib.sha256(described).hexdigest()[:24]
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(orjson.dumps(run(*arguments), option=orjson.OPT_SERIALIZE_NUMPY))
            return orjson.loads(path.read_bytes())

        return recall

    return decorate


@cached(ours=True)
def campaign_run(world: str, seed: int, policy: str, explore: float = EXPLORE) -> dict[str, Any]:
    """Through the real tallies, model, document and client."""
    described = getattr(worlds, world)(seed)
    player = CampaignPlayer(described.campaign(policy, explore=explore), described.world, seed)
    score = play(described.world, player, "clicks", WINDOWS, seed)
    return {
        "regret": score.policy_regret.sum(),
        "earned": score.earned.sum(),
        "missed": score.policy_regret + score.explore_regret,
        "kept": player.learner.status().get("model", {}).get("gain_kept"),
    }


@cached(ours=False)
def peer_regret(world: str, seed: int, library: str, setting: str) -> float:
    described = getattr(worlds, world)(seed)
    trial = Trial(described.world)
    own = (
        peers.SETTINGS[library][setting](described, seed) if setting else ExactThompson(trial, seed)
    )
    return play(trial.world, Peer(own, trial, seed), "clicks", WINDOWS, seed).policy_regret.sum()


class _Oracle:
    """Knows every rate. Without exposure, it serves the best fixed mix of the arms."""

    def __init__(self, world: World, knows_exposure: bool, seed: int) -> None:
        self.world, self.knows_exposure = world, knows_exposure
        self.rng, size, stay = (
            np.random.default_rng([seed, 3]),
            len(world.arms),
            1 - 1 / world.visits,
        )

        def loss(mix: np.ndarray) -> float:
            left = (1 - stay) / (1 - stay * (1 - mix * (1 - world.wear)))
            return -100 * (mix * left) @ world.click_rates

        whole = {"type": "eq", "fun": lambda mix: mix.sum() - 1}
        mix = minimize(loss, np.full(size, 1 / size), bounds=[(0, 1)] * size, constraints=whole).x
        self.mix = mix.clip(0) / mix.clip(0).sum()

    def pick(self, requests: Requests) -> tuple[np.ndarray, None]:
        if self.knows_exposure:
            return (self.world.click_rates * self.world.wear**requests.seen).argmax(1), None
        return self.rng.choice(len(self.mix), len(requests.numbers), p=self.mix), None

    def update(self, decisions: Decisions, rewards: np.ndarray) -> None:
        """It has nothing to learn."""


def oracle_earnings(seed: int, knows_exposure: bool) -> float:
    world = worlds.tiring(seed).world
    player = Peer(_Oracle(world, knows_exposure, seed), Trial(world), seed)
    return play(world, player, "clicks", WINDOWS, seed).earned.sum()


class _Watcher:
    """Serves uniformly, which gives the forests all the traffic, and refits after each step."""

    def __init__(self, described: worlds.Described, seed: int) -> None:
        self.learner = Learner(described.campaign("forest", explore=1), described.world)
        self.rng, self.stages = np.random.default_rng([seed, 3]), []

    def choose(self, requests: Requests) -> Choices:
        size, arms = requests.candidates.shape
        return Choices(
            self.rng.integers(arms, size=size), np.full(size, 1 / arms), np.ones(size, bool)
        )

    def learn(self, news: News) -> None:
        self.learner.hear(news)
        self.stages.append(self.learner.fit().personal.report["stage"])


@cached(ours=True)
def forest_stages(world: str, seed: int) -> list[str]:
    described = getattr(worlds, world)(seed)
    watcher = _Watcher(described, seed)
    play(described.world, watcher, "clicks", WINDOWS, seed)
    return watcher.stages
