"""`banditstream resend`."""

import time
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING

import click

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.dead_letters import kind_flag, matching, reason_flag
from engine.cli.sources import source_flags
from engine.events.dead_letters import Letter
from engine.operations import dead_letters

if TYPE_CHECKING:
    from engine.sources.feeds import SourceFeed


@click.command()
@click.argument("file", type=click.File("rb"), required=False)
@kind_flag
@reason_flag
@backend_flags
@source_flags
def command(
    file: IO[bytes] | None,
    kind: str | None,
    reason: str,
    backend: Backend,
    sources: "list[SourceFeed]",
) -> None:
    """Send dead letters again, leaving out those that would still be refused.

    FILE holds the output of `dead-letters --json`, with each `value` mended; without it they are
    sent as they were. An event that is sent twice still counts once. Those of a source
    are mapped as --config now says, and go to the engine's own topics.
    """
    with backend.open() as log, backend.open() as source:
        letters: Iterable[Letter]
        if file:
            # Read whole, so that a bad line stops it before anything is sent.
            letters = list(dead_letters.parse_letters(file, file.name))
        else:
            letters = dead_letters.read_letters(source, backend.topics)
        sent, still_bad = dead_letters.resend(
            log,
            backend.topics,
            matching(letters, kind, reason),
            time.time_ns() // 1_000_000,
            sources,
        )
    click.echo(f"Sent {sent:,}. Still invalid, and not sent: {still_bad.total():,}.")
    for why, count in still_bad.most_common(5):
        click.echo(f"  {count:,}: {why!r}")
