"""How things are timed and shown."""

import resource
import subprocess
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import click

from tests.support.cli import COMMAND

SCALES = (1, 10)


class Cost(NamedTuple):
    size: str
    seconds: float
    cpu_seconds: float | None = None


def quickest(
    work: Callable[[], object], repeats: int = 5, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The least time, which other load on the machine disturbs least."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


least_cpu = partial(quickest, clock=time.process_time)


def output_of(*words: object, **options: object) -> str:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    if done.returncode:
        raise click.ClickException(f"{' '.join(map(str, words))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def command_cost(size: str, *words: object, repeats: int = 1) -> Cost:
    """Of a whole `banditstream` process, with its start-up."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds = quickest(lambda: output_of(COMMAND, *words), repeats)
    return Cost(
        size, seconds, (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / repeats
    )


def show(name: str, *costs: Cost, note: str = "") -> None:
    cells = [
        f"{it.size}: {duration(it.seconds)}"
        + (f" (CPU {duration(it.cpu_seconds)})" if it.cpu_seconds else "")
        for it in costs
    ]
    if len(costs) == 2:
        small, large = (it.cpu_seconds or it.seconds for it in costs)
        note = f"grows {large / small:.1f}×{'; ' * bool(note)}{note}"
    click.echo(f"{name:36}{''.join(f'{it:46}' for it in cells):92}{note}".rstrip())


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.0f} ns"
