"""Prints the tables of docs/regret.md on the feature policies."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import orjson

from benchmarks.regret.features import hillstrom, peers, runs, searches, worlds
from benchmarks.regret.runs import ROOT
from benchmarks.regret.verdicts import mean_text, resampled_means, verdict

TUNED = Path(__file__).with_name("tuned.json")
HILLSTROM = ROOT.parent / "shared/data/hillstrom/hillstrom.csv.gz"
_TUNING_SEED = 1_000
_FOREST_EXPLORE = 0.1

Seeds = Callable[[int], range]
Rows = Iterator[list[str]]


def tune() -> None:
    """Each peer's best setting, on a seed that is never reported."""
    best = {}
    for library, settings in peers.SETTINGS.items():
        regrets = {it: runs.peer_regret("linear", _TUNING_SEED, library, it) for it in settings}
        best[library] = min(regrets, key=regrets.__getitem__)
        _table(["setting of " + library, "regret"], ([k, f"{v:,.0f}"] for k, v in regrets.items()))
    TUNED.write_bytes(orjson.dumps(best, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))


def report_features(scale: float, retune: bool = False, only: Iterable[str] = ()) -> None:
    def seeds(usual: int) -> range:
        return range(1, 1 + max(2, round(usual * scale)))

    if retune:
        tune()
    regret = ["policy", "regret", "best rival", "ratio", "target", "result", "gain kept, least"]
    sections = {
        "linear": (regret, _linear(seeds)),
        "factorial": (regret, _against_flat("factorial", ["factorial"], seeds(8), 1 / 3)),
        "smooth": (regret, _against_flat("smooth", ["gp-thompson", "gp-ucb"], seeds(8), 0.5)),
        "forest": (["forest", "measured"], _forest(seeds)),
        "fatigue": (["fatigue", "measured"], _fatigue(seeds(8))),
        "million": (["a million combinations", "measured"], _million(seeds(3))),
        "hillstrom": (["outcome", "policy", "value", "over the best single e-mail"], _hillstrom()),
    }
    for name in only or sections:
        _table(*sections[name])


def _table(headers: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n| {' | '.join(headers)} |\n|{' --- |' * len(headers)}")
    for row in rows:
        print(f"| {' | '.join(row + [''] * (len(headers) - len(row)))} |", flush=True)


def _ours(world: str, seeds: range, *settings: object) -> dict[str, np.ndarray]:
    found = [runs.campaign_run(world, seed, *settings) for seed in seeds]
    return {key: np.array([it[key] for it in found], float) for key in found[0]}


def _peer(world: str, seeds: range, library: str = "", setting: str = "") -> np.ndarray:
    return np.array([runs.peer_regret(world, seed, library, setting) for seed in seeds])


def _contest(
    world: str, policies: list[str], seeds: range, rivals: dict[str, np.ndarray], target: float
) -> Rows:
    for name, regrets in rivals.items():
        yield [name, mean_text(regrets)]
    for policy in policies:
        ours = _ours(world, seeds, policy)
        judged = verdict(ours["regret"], rivals, round(target, 3))
        yield [policy, mean_text(ours["regret"]), *judged, f"{ours['kept'].min():.1%}"]


def _linear(seeds: Seeds) -> Rows:
    tuned = orjson.loads(TUNED.read_bytes())
    rivals = {name: _peer("linear", seeds(5), name, setting) for name, setting in tuned.items()}
    yield from _contest("linear", ["linear-thompson", "linucb"], seeds(5), rivals, 0.7)


def _against_flat(world: str, policies: list[str], seeds: range, target: float) -> Rows:
    rivals = {
        "Beta Thompson sampling": _peer(world, seeds),
        "our default": _ours(world, seeds, "thompson")["regret"],
    }
    for name, regrets in rivals.items():
        yield from _contest(world, policies, seeds, {name: regrets}, target)


def _forest(seeds: Seeds) -> Rows:
    world = worlds.crossed(0).world
    for policy in ("forest", "thompson"):
        found = _ours("crossed", seeds(12), policy, _FOREST_EXPLORE)
        # Every wrong arm misses the same amount.
        right = 1 - found["missed"] / (world.requests * np.ptp(world.click_rates))
        yield [
            f"{policy}: right arm, last quarter",
            mean_text(right[:, -world.steps // 4 :].mean(1), ".1%"),
        ]
        yield [f"{policy}: right arm, whole run", mean_text(right.mean(1), ".1%")]
        if policy == "forest":
            yield ["gain kept, least", f"{np.nanmin(found['kept']):.1%}"]
    for name in ("noise", "shared"):
        stages = [set(runs.forest_stages(name, seed)) for seed in seeds(20)]
        opened, tested = (sum(it in run for run in stages) for it in ("personalising", "testing"))
        yield [f"{name}: gate ever open", f"{opened} of {len(stages)}; two arms passed in {tested}"]


def _fatigue(seeds: range) -> Rows:
    blind, oracle = (
        np.array([runs.oracle_earnings(seed, it) for seed in seeds]) for it in (False, True)
    )
    ours = _ours("tiring", seeds, "linear-thompson")
    gains, most = ours["earned"] - blind, oracle - blind
    low, high = np.quantile(resampled_means(gains) / resampled_means(most), [0.025, 0.975])
    yield ["the oracle's gain from knowing exposure", mean_text(most / blind, ".1%")]
    yield ["our share of it", f"{gains.mean() / most.mean():.1%} ({low:.1%}–{high:.1%})"]
    yield ["gain kept, least", f"{ours['kept'].min():.1%}"]


def _million(seeds: range) -> Rows:
    for name, (found, spent_ms) in searches.compare_searches().items():
        yield [name, f"finds the best in {found:.0%} of draws, in {spent_ms:.2f} ms each"]
    shares, seconds = np.array([searches.learn_a_million(seed) for seed in seeds]).T
    yield ["share of the best combination's gain, at the end", mean_text(shares, ".1%")]
    yield ["slowest refit", f"{seconds.max():.1f} CPU-seconds"]


def _hillstrom() -> Rows:
    yield from hillstrom.compare(HILLSTROM) if HILLSTROM.exists() else [[f"no {HILLSTROM}"]]
