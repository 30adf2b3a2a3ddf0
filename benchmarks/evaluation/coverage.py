"""Bias, spread and coverage of every estimator, over many logs of one world."""

from dataclasses import dataclass

import numpy as np

from banditstream import analysis
from benchmarks.evaluation.worlds import Shop


@dataclass(frozen=True)
class Record:
    bias: float
    deviation: float
    misses: int
    difference_misses: int


def measure(
    world: Shop, runs: int, rows: int, drop: tuple[str, ...] = (), first: int = 0, **options
) -> dict[str, Record]:
    logs = (world.log(rows, seed).drop_columns(drop) for seed in range(first, first + runs))
    found = [analysis.evaluate(log, world.target, **options).estimates for log in logs]
    truth, gap, records = world.truth, world.truth - world.logged_truth, {}
    for name in found[0]:
        each = [it[name] for it in found]
        values = np.array([it.value for it in each])
        records[name] = Record(
            values.mean() - truth,
            values.std(ddof=1),
            sum(truth not in it for it in each),
            sum(gap not in it.difference for it in each),
        )
    return records


def report(seeds: range, rows: int = 10_000) -> None:
    runs = len(seeds)
    cases = {
        "candidate sets, uniform logging": (Shop(uniform=True), ()),
        "candidate sets, skewed logging": (Shop(), ()),
        "candidate sets, skewed logging, no propensities": (Shop(), ("propensity",)),
        "all arms, skewed logging": (Shop(candidates=False), ()),
    }
    for title, (world, drop) in cases.items():
        print(f"\n{title}: {runs:,} logs of {rows:,} rows, true value {world.truth:.4f}")
        print(f"{'':16}{'bias':>10}{'its error':>10}{'spread':>10}{'covered':>9}{'paired':>8}")
        for name, it in measure(world, runs, rows, drop, seeds.start).items():
            print(
                f"{name:16}{it.bias:+10.5f}{it.deviation / runs**0.5:10.5f}{it.deviation:10.5f}"
                f"{1 - it.misses / runs:9.1%}{1 - it.difference_misses / runs:8.1%}"
            )
