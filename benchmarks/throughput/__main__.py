"""Measures the worker beside other stream processors, on a broker of its own.

Each NAME is a scenario for the worker, a peer, a live test, or one of the groups `peers`,
`scenarios` and `live`. `NAME=2M` sets how many events it reads, and `NAME=2Mx1` its rounds too.
For a live test the number is events a second; `latency` defaults to half of what `usual` reached.
With no NAME: `usual peers quix=2M`.
"""

import re
import shlex
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click

from benchmarks.throughput import report
from benchmarks.throughput.cluster import Cluster, start_cluster
from benchmarks.throughput.live import run_live
from benchmarks.throughput.meter import RunError
from benchmarks.throughput.peers import PEERS, run_peer
from benchmarks.throughput.scenarios import SCENARIOS, USUAL
from benchmarks.throughput.worker import install, run_worker

REHEARSAL_EVENTS = 300_000
LIVE_RATES = {"idle": 0, "trickle": 100, "latency": None}
GROUPS = {
    "peers": list(PEERS),
    "scenarios": [name for name in SCENARIOS if name != USUAL],
    "live": list(LIVE_RATES),
}
NAMES = [*SCENARIOS, *PEERS, *LIVE_RATES]


class Wish(NamedTuple):
    events: int | None
    rounds: int | None


def amount(text: str) -> int:
    if not (found := re.fullmatch(r"(\d+\.?\d*)([kM]?)", text)):
        raise click.BadParameter(f"{text!r} is no amount; write 500k or 10M")
    return round(float(found[1]) * {"": 1, "k": 1e3, "M": 1e6}[found[2]])


def read_wishes(words: tuple[str, ...]) -> dict[str, Wish]:
    wishes = {}
    for word in words:
        name, _, size = word.partition("=")
        events, _, rounds = size.partition("x")
        if name not in [*NAMES, *GROUPS]:
            raise click.BadParameter(f"{name!r} is not one of {', '.join([*NAMES, *GROUPS])}")
        wish = Wish(amount(events) if events else None, amount(rounds) if rounds else None)
        wishes |= dict.fromkeys(GROUPS.get(name, [name]), wish)
    return wishes


@contextmanager
def attempt(name: str, cluster: Cluster, root: Path, failed: list[str]) -> Iterator[Path]:
    """A folder for one run. A run that fails is reported, and the others go on."""
    folder = Path(tempfile.mkdtemp(dir=root))
    try:
        yield folder
    except (RunError, AssertionError) as error:
        click.echo(f"{name} FAILED: {error}")
        failed.append(name)
    shutil.rmtree(folder)
    cluster.clear()


def rehearse(cluster: Cluster, root: Path) -> None:
    """Lest the first run pay for the broker's own warm-up, or for compiling the worker's loops."""
    scenario = SCENARIOS[USUAL]
    with attempt("the rehearsal", cluster, root, []) as folder:
        dataset = cluster.load(scenario.workload, REHEARSAL_EVENTS)
        install(cluster, dataset, scenario, folder).run()


@click.command(help=__doc__, epilog=f"Names: {', '.join(NAMES)}.")
@click.argument("words", nargs=-1, metavar="[NAME]...")
@click.option("--events", default="10M", show_default=True, help="For names that give none.")
@click.option("--rounds", default=3, show_default=True, help="Each round runs every name in turn.")
@click.option("--warm-up", default=0.2, show_default=True, help="The share of events not timed.")
@click.option("--seconds", default=30, show_default=True, help="How long a live test is timed.")
@click.option("--python", default="", help="Runs the worker: 'py-spy record -o FILE -- python'.")
@click.option("--rehearsal/--no-rehearsal", default=True, help="A short run first, not timed.")
def main(
    words: tuple[str, ...],
    events: str,
    rounds: int,
    warm_up: float,
    seconds: int,
    python: str,
    rehearsal: bool,
) -> None:
    wishes = read_wishes(words or (USUAL, "peers", "quix=2M"))
    live = {
        name: wishes.pop(name).events or LIVE_RATES[name] for name in LIVE_RATES & wishes.keys()
    }
    if live.get("latency", 0) is None and USUAL not in wishes:
        raise click.BadParameter("latency needs `usual` beside it, or a rate: latency=100k")
    results: report.Results = defaultdict(dict)
    failed: list[str] = []
    with tempfile.TemporaryDirectory() as root, start_cluster(Path(root, "kafka")) as cluster:
        if rehearsal:
            rehearse(cluster, Path(root))
        for turn in range(max((it.rounds or rounds for it in wishes.values()), default=0)):
            for name, wish in wishes.items():
                if turn >= (wish.rounds or rounds):
                    continue
                scenario = SCENARIOS.get(name, SCENARIOS[USUAL])
                dataset = cluster.load(scenario.workload, wish.events or amount(events))
                with attempt(name, cluster, Path(root), failed) as folder:
                    if name in PEERS:
                        run = run_peer(PEERS[name], cluster, dataset, folder, warm_up)
                    else:
                        wrapper = shlex.split(python)
                        run = run_worker(cluster, dataset, scenario, folder, warm_up, wrapper)
                    results[name][turn] = run
                    size = dataset.traffic.bytes / dataset.traffic.events
                    click.echo(f"{report.describe(name, run)}, {size:.0f} bytes each; counts agree")
        click.echo(f"\n{report.tables(results)}\n")
        for name, rate in sorted(live.items()):
            with attempt(name, cluster, Path(root), failed) as folder:
                if rate is None:
                    if USUAL not in results:
                        raise RunError("no run of `usual` gave the full load")
                    rate = median(map(report.per_second, results[USUAL].values())) / 2
                click.echo(f"{name}: {run_live(cluster, folder, rate, seconds, name == 'latency')}")
    if failed:
        raise click.ClickException(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
