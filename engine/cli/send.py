"""`banditstream send`: checks files, then puts their rows on an event topic."""

import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from textwrap import shorten
from typing import TYPE_CHECKING

import click

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.flags import flag
from engine.errors import InputError
from engine.events.kinds import KINDS
from engine.files.spelling import Spelling, parse_columns, spelling_flags
from streams.errors import StreamError

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

    from engine.files.outbox import Findings, Outbox

_SAFE_TO_REPEAT = "Sending the same files again is safe: an event counts once."


@click.command()
@click.argument("kind", type=click.Choice(KINDS))
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@flag(
    "--columns",
    metavar="FIELD=COLUMN,...",
    help="Columns that have other names, as in id=request_id,context.device=os.",
)
@flag("--strict", is_flag=True, help="Send nothing if any row is invalid.")
@flag("--dry-run", is_flag=True, help="Check the files and print their events; send nothing.")
@spelling_flags
@backend_flags
def command(
    kind: str,
    files: tuple[str, ...],
    columns: str | None,
    strict: bool,
    dry_run: bool,
    spelling: Spelling,
    backend: Backend,
) -> None:
    """Put the rows of JSON Lines, CSV or Parquet files on an event topic.

    Files may be gzipped, and - is standard input. All are checked before anything is sent. Single
    invalid rows are reported, and sent with the rest to become dead letters.

    \b
    banditstream send impressions monday.jsonl.gz
    banditstream send conversions orders.csv --columns id=request_id,value=revenue
    """
    from engine.files.outbox import Outbox  # here, so that --help does not load Arrow

    with tempfile.TemporaryFile(prefix="banditstream-") as spool:
        outbox = Outbox(spool, kind, parse_columns(columns), spelling)
        try:
            invalid = _report(_check(outbox, files), strict)
        except InputError as error:
            raise InputError(f"{error}\nNothing was sent.") from None
        except KeyboardInterrupt:
            raise click.ClickException("interrupted. Nothing was sent.") from None
        events = _counted(outbox.rows, kind)
        if dry_run:
            for parcel in outbox.parcels():
                click.echo(b"\n".join(parcel.values))
            click.echo(f"Would send {events}, {invalid:,} invalid. Nothing was sent.", err=True)
            return
        _send(outbox, backend, kind)
    dead = f", including {invalid:,} invalid for the dead letters" if invalid else ""
    click.echo(f"Sent {events} to {backend.topics.events[kind].name}{dead}.")


def _check(outbox: "Outbox", files: Sequence[str]) -> list["Findings"]:
    def advance(task: "TaskID", files_done: int, share: float) -> None:
        bar.update(task, completed=files_done + share)

    with _progress_bar() as bar:
        task = bar.add_task("Checking", total=len(files))
        return [outbox.add(path, partial(advance, task, done)) for done, path in enumerate(files)]


def _report(all_findings: Sequence["Findings"], strict: bool) -> int:
    """Tells the user what the check found, and returns the number of invalid rows."""
    for findings in all_findings:
        if findings.unused_columns:
            unused = shorten(", ".join(findings.unused_columns), 300)
            click.echo(f"{findings.name}: columns left out (see --columns): {unused}", err=True)
        if findings.invalid:
            share = f"{findings.invalid:,} invalid of {_counted(findings.rows, 'rows')}"
            click.echo(f"{findings.name}: {share}:{findings.describe_invalid()}", err=True)
    invalid = sum(findings.invalid for findings in all_findings)
    if invalid and strict:
        raise InputError(f"--strict refuses {_counted(invalid, 'invalid rows')}.")
    return invalid


def _send(outbox: "Outbox", backend: Backend, kind: str) -> None:
    sent = in_doubt = 0
    sent_until = ""
    try:
        with backend.open(create=True) as log, _progress_bar() as bar, _signals_noted() as signals:
            task = bar.add_task("Sending", total=outbox.rows)
            for parcel in outbox.parcels():
                if signals:
                    raise KeyboardInterrupt
                in_doubt = len(parcel.values)
                log.append(backend.topics.events[kind], parcel.values)
                sent, sent_until, in_doubt = sent + in_doubt, parcel.ends_at, 0
                bar.update(task, completed=sent)
    except (KeyboardInterrupt, StreamError, OSError) as error:
        account = f"Sent {sent:,} of {_counted(outbox.rows, kind)}"
        account += f": all up to {sent_until}." if sent else "."
        if in_doubt:
            account += f" Some of the next {in_doubt:,} may be stored too."
        cause = str(error) or "interrupted."
        raise click.ClickException(f"{cause}\n{account} {_SAFE_TO_REPEAT}") from None


@contextmanager
def _signals_noted() -> Iterator[list[int]]:
    """The first signal waits for the batch in hand, which keeps the account exact."""
    signals: list[int] = []

    def note(number: int, _frame: object) -> None:
        signals.append(number)
        if len(signals) > 1:
            raise KeyboardInterrupt

    earlier = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield signals
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


def _counted(count: int, plural: str) -> str:
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"
