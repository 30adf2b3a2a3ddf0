"""`banditstream policy`."""

import os

import click

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.errors import InputError
from streams.log import latest


@click.command()
@click.argument("campaign", required=False)
@backend_flags
def command(campaign: str | None, backend: Backend) -> None:
    """Print the current policy documents, one a line, as `Client.from_file` reads them."""
    with backend.open() as log:
        policies = latest(log, backend.topics.policies)
    if campaign is None:
        wanted = sorted(policies)
    elif os.fsencode(campaign) in policies:
        wanted = [os.fsencode(campaign)]
    else:
        raise InputError(
            f"no policy is published for {campaign!r}; apply it, then run `banditstream run`"
        )
    if not wanted:
        click.echo("No policy is published yet; apply a campaign, then run a worker.", err=True)
    for key in wanted:
        click.echo(policies[key])
