"""Finds each library's best setting over the suite, on worlds that are never reported."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.regret.runs import LIBRARIES, Runs

TUNED = Path(__file__).with_name("tuned.json")

_HEATS = {"contexts-mild": range(1), "upworthy": range(4)}
_FINAL = {
    "delay": range(3),
    "contexts-none": range(2),
    "contexts-mild": range(2),
    "contexts-strong": range(2),
    "upworthy": range(16),
}
_FINALISTS = {"vowpalwabbit": 4, "mabwiser": 3, "river": 2}


def tune(runs: Runs) -> None:
    best = {}
    for library, settings in LIBRARIES.items():
        finalists = _ranked(runs, library, list(settings), _HEATS)[: _FINALISTS[library]]
        best[library] = _ranked(runs, library, finalists, _FINAL)[0]
    TUNED.write_text(json.dumps(best, indent=2) + "\n")


def _ranked(
    runs: Runs, library: str, settings: Sequence[str], seeds: Mapping[str, range]
) -> list[str]:
    """By the geometric mean of regret, so that each kind of world has the same say."""
    scores = {}
    for setting in settings:
        means = {
            world: runs.regrets(world, seeds[world], library, setting).mean()
            for world in seeds
            if world in runs.worlds
        }
        scores[setting] = np.log(list(means.values())).mean()
        shown = ", ".join(f"{world} {mean:.0f}" for world, mean in means.items())
        print(f"{library} {setting}: {shown}", flush=True)
    return sorted(settings, key=scores.__getitem__)
