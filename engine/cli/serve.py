"""`banditstream serve`."""

import logging
import threading

import click

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.flags import SOURCES, flag
from engine.cli.logs import log_flags
from engine.errors import InputError

logger = logging.getLogger(__name__)


@click.command()
@flag(
    "--port", type=click.IntRange(0, 65535), metavar="N", default=8080, help="0 picks a free one."
)
@flag(
    "--host", default="127.0.0.1", help="The address to listen on. Any but loopback needs tokens."
)
@flag("--worker", is_flag=True, help="Run a worker too, with the default settings of `run`.")
@flag("--read-token", multiple=True, metavar="TOKEN", help="May read policies, and choose.")
@flag("--write-token", multiple=True, metavar="TOKEN", help="May send events.")
@flag("--operate-token", multiple=True, metavar="TOKEN", help="May see and change campaigns.")
@flag(
    "--allow-origin",
    multiple=True,
    metavar="ORIGIN",
    help="Let pages from this origin read policies and send events.",
)
@log_flags
@backend_flags
def command(
    port: int,
    host: str,
    worker: bool,
    read_token: tuple[str, ...],
    write_token: tuple[str, ...],
    operate_token: tuple[str, ...],
    allow_origin: tuple[str, ...],
    backend: Backend,
) -> None:
    """Serve policies, take events and show the dashboard, over HTTP.

    Give tokens as BANDITSTREAM_READ_TOKEN and so on, out of `ps`; spaces part several. Once any
    token is set, every right needs one.
    """
    import asyncio

    from engine.gateway.access import Access, Right
    from engine.gateway.process import serve

    def announce(url: str, stop: threading.Event) -> None:
        logger.info("serving on %s; Ctrl-C stops", url)

    def work(url: str, stop: threading.Event) -> None:
        from engine.worker import WorkerSettings, run_worker

        run_worker(backend, WorkerSettings(), until_idle=False, stopped=stop.is_set)

    if worker and SOURCES in click.get_current_context().meta:
        raise InputError(
            "--worker reads no `sources`; leave it out, and start `banditstream run --config FILE`"
        )
    tokens = {Right.READ: read_token, Right.WRITE: write_token, Right.OPERATE: operate_token}
    access = Access(tokens, allow_origin)
    access.check_settings(host)
    # A wrong folder is worth stopping for. Kafka may only be late, so the gateway waits for it.
    if not backend.kafka:
        with backend.open(create=True):
            pass
    asyncio.run(serve(backend, access, host, port, [announce, work] if worker else [announce]))
