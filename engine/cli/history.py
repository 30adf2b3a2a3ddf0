"""`banditstream history`."""

import os
from datetime import UTC, datetime

import click
import orjson

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.flags import flag
from streams.log import latest


@click.command()
@click.argument("campaign", required=False)
@flag("--json", "as_json", is_flag=True, help="Print one JSON object for each change.")
@backend_flags
def command(campaign: str | None, as_json: bool, backend: Backend) -> None:
    """Show what changed and when, and for one campaign the versions that it can roll back to.

    A change is listed once a worker has accepted or refused it.
    """
    with backend.open() as log:
        entries = [orjson.loads(raw) for raw in latest(log, backend.topics.history).values()]
        statuses = latest(log, backend.topics.status) if campaign and not as_json else {}
    entries = [entry for entry in entries if campaign in (None, entry["campaign"])]
    if not entries:
        click.echo(
            "No change has been recorded. Is the name right, and has a worker run?", err=True
        )
    for entry in entries:
        if as_json:
            click.echo(orjson.dumps(entry))
            continue
        name = entry["campaign"] if entry["campaign"].isprintable() else repr(entry["campaign"])
        what = "; ".join(entry.get("changes", ["no change"]))
        by = f" by {entry['by']}" if "by" in entry else ""
        why = f" ({entry['comment']})" if "comment" in entry else ""
        outcome = what if entry["accepted"] else f"REFUSED: {entry['reason']}"
        when = _time(entry["at_ms"])
        click.echo(f"{when}  {name}, revision {entry['revision']}{by}: {outcome}{why}")
    if versions := orjson.loads(statuses.get(os.fsencode(campaign or ""), b"{}")).get("versions"):
        click.echo("\nVersions to roll back to:")
        for kept in versions:
            click.echo(f"{_time(kept['at_ms'])}  {kept['version']}")


def _time(at_ms: int) -> str:
    return datetime.fromtimestamp(at_ms / 1000, UTC).strftime("%Y-%m-%d %H:%M:%SZ")
