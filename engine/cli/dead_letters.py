"""`banditstream dead-letters`."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing

import click
import msgspec

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.flags import flag
from engine.events.dead_letters import Letter
from engine.events.kinds import KINDS
from engine.operations import dead_letters

SHOWN = 20
SHOWN_CHARACTERS = 200

kind_flag = click.option("--kind", type=click.Choice(KINDS), help="Only events of this kind.")
reason_flag = click.option(
    "--reason", default="", metavar="TEXT", help="Only reasons that hold this."
)


def matching(letters: Iterable[Letter], kind: str | None, reason: str) -> Iterator[Letter]:
    return (it for it in letters if kind in (None, it.kind) and reason in it.reason)


@click.command()
@kind_flag
@reason_flag
@flag("--json", "as_json", is_flag=True, help="Print them all, whole, one a line.")
@backend_flags
def command(kind: str | None, reason: str, as_json: bool, backend: Backend) -> None:
    """Show the latest events that were refused, and why. They are kept for seven days."""
    # The reading must end before the log closes, even if our own reader has left early.
    with backend.open() as log, closing(dead_letters.read_letters(log, backend.topics)) as all_:
        letters = matching(all_, kind, reason)
        if as_json:
            for letter in letters:
                click.echo(msgspec.json.encode(letter))
            return
        last = deque(enumerate(letters, 1), SHOWN)
    for _, letter in last:
        why = letter.reason if letter.reason.isprintable() else repr(letter.reason)
        click.echo(f"{letter.topic}/{letter.partition}/{letter.offset}: {why}")
        click.echo(f"  {(letter.value or letter.original or '')[:SHOWN_CHARACTERS]!r}")
    click.echo(f"Showing {len(last)} of {last[-1][0]:,}." if last else "No dead letters.")
