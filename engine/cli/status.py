"""`banditstream status`."""

import time
from difflib import get_close_matches

import click
import orjson

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.flags import flag
from engine.errors import InputError
from engine.reports import read_status


@click.command()
@click.argument("campaign", required=False)
@flag("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
@backend_flags
def command(campaign: str | None, as_json: bool, backend: Backend) -> None:
    """Show counts, rates, probabilities, lag and warnings. No worker needs to be running."""
    with backend.open() as log:
        status = read_status(log, backend.topics, time.time_ns() // 1_000_000)
    if campaign is not None:
        if campaign not in status["campaigns"]:
            close = get_close_matches(campaign, status["campaigns"], 1)
            remedy = f"did you mean {close[0]!r}?" if close else "apply it, then run a worker"
            raise InputError(f"nothing is known of the campaign {campaign!r}; {remedy}")
        status["campaigns"] = {campaign: status["campaigns"][campaign]}
    for entry in status["campaigns"].values():
        entry.pop("arm_sums", None)  # these are for `report`
    if as_json:
        click.echo(orjson.dumps(status))
    else:
        from engine.cli.status_view import print_status

        print_status(status)
