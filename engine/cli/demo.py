"""`banditstream demo`."""

import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.flags import flag

if TYPE_CHECKING:
    from rich.console import RenderableType

    from engine.demo import Frame

BAR_WIDTH = 24


@click.command()
@flag("--seed", type=click.IntRange(min=0), default=0, help="Picks the visitors.")
@backend_flags
def command(seed: int, backend: Backend) -> None:
    """Watch the engine learn which ad suits each device, from simulated visitors.

    It ends by itself, and keeps out of your data: unless --data or --prefix is on the command
    line, it uses a temporary folder, and on Kafka the prefix `bandit-demo`.
    """
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    from engine.demo import ROUNDS, play

    source = click.get_current_context().get_parameter_source
    console = Console(highlight=False)
    with tempfile.TemporaryDirectory(prefix="banditstream-demo-") as scratch:
        if source("data") != ParameterSource.COMMANDLINE:
            backend = replace(backend, data=Path(scratch))
        if backend.kafka and source("prefix") != ParameterSource.COMMANDLINE:
            backend = replace(backend, prefix="bandit-demo")
        campaign = time.strftime("demo-%Y%m%d-%H%M%S")
        waiting = Spinner("dots", "Starting the engine. Its first run compiles a few loops.")
        with (
            closing(play(backend, campaign, seed)) as frames,
            Live(waiting, console=console) as live,
        ):
            for frame in frames:
                live.update(_picture(frame))
                if not console.is_terminal and frame.round % 5 == 0 and frame.round < ROUNDS:
                    console.print(_summary(frame), soft_wrap=True)
    if not console.is_terminal:
        console.print()


def _picture(frame: "Frame") -> "RenderableType":
    from rich import box
    from rich.console import Group
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    from engine.demo import ARMS, RATES, ROUNDS

    table = Table("device", "ad", "true rate", "share of traffic", "", box=box.SIMPLE_HEAD)
    for device, rates in RATES.items():
        for arm, rate in zip(ARMS, rates, strict=True):
            share, best = frame.shares[device][arm], rate == max(rates)
            table.add_row(
                device if arm == ARMS[0] else "",
                arm,
                f"{rate:.1%}{' best' if best else ''}",
                ProgressBar(1, share, BAR_WIDTH, complete_style="green" if best else "yellow"),
                f"{share:4.0%}",
                end_section=arm == ARMS[-1],
            )
    gain = frame.clicks / max(frame.even_split_clicks, 1) - 1 if frame.visits else 0
    return Group(
        table,
        f"Round {frame.round} of {ROUNDS}: {frame.visits:,} impressions, {frame.clicks:,} clicks.",
        f"An even split would get {frame.even_split_clicks:,}: a gain of [bold]{gain:+.0%}[/].",
    )


def _summary(frame: "Frame") -> str:
    from engine.demo import ARMS, RATES

    best = {device: ARMS[rates.index(max(rates))] for device, rates in RATES.items()}
    shares = ", ".join(f"{it} {frame.shares[it][arm]:.0%}" for it, arm in best.items())
    return f"{frame.visits:>6,} impressions; share of the best ad: {shares}"
