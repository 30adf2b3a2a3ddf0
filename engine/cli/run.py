"""`banditstream run`."""

import logging
import signal
import sys
import threading
from typing import TYPE_CHECKING

import click

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.flags import Duration, flag
from engine.cli.logs import log_flags
from engine.cli.sources import source_flags

if TYPE_CHECKING:
    from engine.sources.feeds import SourceFeed


@click.command()
@flag(
    "--until-idle",
    is_flag=True,
    help="Exit once the input that is there now is learned from and published.",
)
@flag(
    "--metrics-port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="Serve /metrics, /healthz and /readyz.",
)
@flag("--metrics-host", default="127.0.0.1", help="The address to serve them on.")
@flag(
    "--linger",
    type=Duration(),
    help="How long a stage gathers a batch. By default 200ms to 3s, following the traffic.",
)
@flag(
    "--refit-share",
    type=click.FloatRange(0, 1, min_open=True),
    help="The share of one core that refits may use. By default from 0.02 up, with the traffic.",
)
@flag(
    "--partition-idle",
    type=Duration(),
    default="1h",
    help="How long a silent partition of a busy topic holds back the clock.",
)
@flag(
    "--topic-idle", type=Duration(), default="96h", help="The same for a topic that is all silent."
)
@flag(
    "--min-stay",
    type=Duration(),
    default="10m",
    help="No decision expires sooner after it is stored.",
)
@flag(
    "--session-timeout",
    type=Duration(),
    default="10s",
    help="How long Kafka waits for a silent worker before others take its partitions.",
)
@flag("--accept-data-loss", is_flag=True, help="Go on past input that was deleted unread.")
@log_flags
@backend_flags
@source_flags
def command(
    until_idle: bool,
    metrics_port: int | None,
    metrics_host: str,
    linger: int | None,
    refit_share: float | None,
    partition_idle: int,
    topic_idle: int,
    min_stay: int,
    session_timeout: int,
    accept_data_loss: bool,
    backend: Backend,
    sources: "list[SourceFeed]",
) -> None:
    """Run a worker: attribute events, learn from them and publish policies.

    On Kafka, start as many as you like; they share the partitions. SIGTERM or Ctrl-C ends one
    cleanly, and killing one loses nothing.
    """
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())

    from rich.console import Console
    from rich.progress import Progress

    from engine.attribution.clock import Patience
    from engine.observability.probes import serve_probes
    from engine.worker import WorkerSettings, run_worker

    stopped = serve_probes(metrics_host, metrics_port, stop.is_set) if metrics_port else stop.is_set
    patience = Patience(partition_idle, topic_idle, min_stay)
    settings = WorkerSettings(
        patience, linger, refit_share, session_timeout, accept_data_loss, sources
    )
    quiet = not (until_idle and sys.stderr.isatty())
    if not until_idle:
        logging.getLogger(__name__).info("running; Ctrl-C stops")
    with Progress(console=Console(stderr=True), transient=True, disable=quiet) as bar:
        task = bar.add_task("Counting", total=None)
        idle = run_worker(
            backend,
            settings,
            until_idle=until_idle,
            stopped=stopped,
            report=lambda done, total: bar.update(task, completed=done, total=total),
        )
    if idle:
        click.echo("Up to date. `banditstream status` shows the counts.", err=True)
    elif until_idle:
        raise click.ClickException("stopped before the input was finished; run again to go on")
