"""`banditstream demo`."""

import signal
import tempfile
import threading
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
@flag("--dashboard", is_flag=True, help="Open the dashboard, and go on until Ctrl-C.")
@flag("--port", type=click.IntRange(0, 65535), metavar="N", default=8080, help="The dashboard's.")
@flag("--gateway", metavar="URL", help="Only be the visitors of a running engine, until stopped.")
@flag("--token", help="With --gateway: one that may read and write.")
@backend_flags
def command(
    seed: int, dashboard: bool, port: int, gateway: str | None, token: str | None, backend: Backend
) -> None:
    """Watch the engine learn which ad suits each device, from simulated visitors.

    It ends by itself, and keeps out of your data: unless --data or --prefix is on the command
    line, it uses a temporary folder, and on Kafka the prefix `bandit-demo`. With --gateway it
    adds the campaign `demo` to the engine that the other flags name.
    """
    if gateway:
        _visit(backend, gateway, token, seed)
        return
    source = click.get_current_context().get_parameter_source
    with tempfile.TemporaryDirectory(prefix="banditstream-demo-") as scratch:
        if source("data") != ParameterSource.COMMANDLINE:
            backend = replace(backend, data=Path(scratch))
        if backend.kafka and source("prefix") != ParameterSource.COMMANDLINE:
            backend = replace(backend, prefix="bandit-demo")
        if dashboard:
            _show_in_browser(backend, port, seed)
        else:
            _show_in_terminal(backend, seed)


def _visit(backend: Backend, url: str, token: str | None, seed: int) -> None:
    from engine.demo import ENDLESS_CAMPAIGN, apply_demo, visit_until

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    apply_demo(backend, ENDLESS_CAMPAIGN)
    click.echo(f"Sending visitors to the campaign {ENDLESS_CAMPAIGN!r}; Ctrl-C stops.")
    visit_until(stop, url, token, seed)


def _show_in_browser(backend: Backend, port: int, seed: int) -> None:
    import asyncio
    import webbrowser

    from engine.demo import ENDLESS_CAMPAIGN, apply_demo, visit_until, work_until
    from engine.gateway.access import Access
    from engine.gateway.process import serve

    def visit(url: str, stop: threading.Event) -> None:
        page = f"{url}/#campaign={ENDLESS_CAMPAIGN}"
        click.echo(f"The dashboard is at {page}; Ctrl-C stops.")
        # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()
        visit_until(stop, url, None, seed)

    apply_demo(backend, ENDLESS_CAMPAIGN)
    jobs = [visit, lambda url, stop: work_until(stop, backend)]
    asyncio.run(serve(backend, Access(), "127.0.0.1", port, jobs))


def _show_in_terminal(backend: Backend, seed: int) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    from engine.demo import ROUNDS, play

    console = Console(highlight=False)
    campaign = time.strftime("demo-%Y%m%d-%H%M%S")
    waiting = Spinner("dots", "Starting the engine. Its first run compiles a few loops.")
    with closing(play(backend, campaign, seed)) as frames, Live(waiting, console=console) as live:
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
