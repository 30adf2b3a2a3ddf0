"""Runs the suite on fresh seeds, and prints Markdown tables."""

import json
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.stats import chisquare

from benchmarks.regret import calibration
from benchmarks.regret.runs import EXACT, OURS, Runs
from benchmarks.regret.tune import TUNED
from benchmarks.regret.verdicts import mean_text, verdict

FIRST_SEED = 1000
"""Tuning, of our defaults and of the peers, uses seeds below this."""

_CONTEXTS = ("contexts-none", "contexts-mild", "contexts-strong")
_SEEDS = {"delay": 32, "upworthy": 200, "eligibility": 16, "swap": 16, "drift": 48}
_SEEDS |= dict.fromkeys(_CONTEXTS, 10) | {"calibration": 200, "identical": 120}
# These two are set against each other, and a few unlucky runs make up much of either's mean.
_SEEDS |= dict.fromkeys(("still", "cycle"), 400)
# Fewer for players that are slow to run, and too far behind to decide a verdict.
_SEEDS |= {"waiting": 6}
_THOMPSON = "exact Thompson"

Regrets = dict[str, dict[str, np.ndarray]]


def report_regret(runs: Runs, scale: float) -> None:
    tuned = json.loads(TUNED.read_text())
    _print_table(["library", "setting"], ([name, f"`{it}`"] for name, it in tuned.items()))
    regrets: Regrets = {}

    def rows() -> Iterator[list[str]]:
        for world in runs.worlds:
            regrets[world] = _play(runs, world, scale, tuned)
            for player, samples in regrets[world].items():
                yield [world, str(len(samples)), player, mean_text(samples)]

    _print_table(["world", "seeds", "player", "regret (95%)"], rows())
    header = ["world", "against", "our regret over theirs (95%)", "target", "result"]
    _print_table(header, _verdicts(regrets, list(tuned)))
    if "upworthy" not in runs.worlds:
        print("The Upworthy worlds were skipped: give the data's path with --upworthy.\n")


def report_calibration(scale: float) -> None:
    seeds = _seeds("calibration", scale)
    rows = (
        [name, mean_text(calibration.coverage(draw, seeds), ".1%")]
        for name, draw in calibration.CASES.items()
    )
    _print_table([f"case ({len(seeds)} runs of 10 arms)", "coverage (95%)"], rows)
    leaders = calibration.leaders(_seeds("identical", scale))
    print(f"Identical arms ended in the lead {leaders.tolist()} times", end="")
    print(f" (chi-square p = {chisquare(leaders).pvalue:.2f}).")


def _seeds(world: str, scale: float) -> range:
    return range(FIRST_SEED, FIRST_SEED + max(2, round(_SEEDS[world] * scale)))


def _play(runs: Runs, world: str, scale: float, tuned: dict[str, str]) -> dict[str, np.ndarray]:
    seeds = _seeds(world, scale)
    regrets = {OURS: runs.regrets(world, seeds, OURS)}
    if world in ("delay", "upworthy", *_CONTEXTS):
        for name, setting in tuned.items():
            regrets[name] = runs.regrets(world, seeds, name, setting)
    if world not in _CONTEXTS:
        regrets[_THOMPSON] = runs.regrets(world, seeds, EXACT)
    if world == "delay":
        for name, setting in tuned.items():
            few = _seeds("waiting", scale)
            regrets[f"{name}, waiting"] = runs.regrets(world, few, name, setting, waits=True)
    if world == "swap":
        regrets[f"{_THOMPSON}, reset at the swap"] = runs.regrets(world, seeds, EXACT, "resets")
    return regrets


def _verdicts(regrets: Regrets, peers: list[str]) -> Iterator[list[str]]:
    summed = {name: sum(regrets[it][name] for it in _CONTEXTS) for name in (OURS, *peers)}
    regrets = regrets | {"contexts, summed": summed}
    regrets["cycle"] = regrets["cycle"] | {f"{OURS} in still": regrets["still"][OURS]}
    targets = [
        ("delay", peers, 0.8),
        ("delay", [f"{name}, waiting" for name in peers], 0.4),
        ("contexts, summed", peers, 0.8),
        ("contexts, summed", ["vowpalwabbit"], 0.5),
        *((world, peers, 1.1) for world in _CONTEXTS),
        ("eligibility", [_THOMPSON], 1.15),
        ("swap", [_THOMPSON], 0.5),
        ("drift", [_THOMPSON], 0.75),
        ("still", [_THOMPSON], 1.1),
        ("cycle", [f"{OURS} in still"], 1.2),
        ("upworthy", peers, 1.0),
    ]
    for world, rivals, target in targets:
        if played := regrets.get(world):
            yield [world, *verdict(played[OURS], {name: played[name] for name in rivals}, target)]


def _print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header)):
        print(f"| {' | '.join(row)} |")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()
