"""`banditstream apply`."""

from pathlib import Path

import click
import orjson

from engine.backend import Backend
from engine.cli.backend import backend_flags
from streams.log import latest


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@backend_flags
def command(file: Path, backend: Backend) -> None:
    """Check the campaigns in a YAML or JSON file, and put them into effect.

    Creates any topic that is missing. If one campaign is bad, none is applied. Campaigns that the
    file does not name are left as they are.

    \b
    campaigns:
      spring:
        arms: [red, blue, green]
        goal: conversions
        context: {device: category}
    """
    from engine.campaigns import read_campaigns

    records = {it.name.encode(): orjson.dumps(it.spec) for it in read_campaigns(file)}
    with backend.open(create=True) as log:
        current = latest(log, backend.topics.campaigns)
        changed = {key: value for key, value in records.items() if current.get(key) != value}
        log.append(backend.topics.campaigns, list(changed.values()), list(changed))
    for key in records:
        verb = "unchanged" if key not in changed else "updated" if key in current else "created"
        click.echo(f"{key.decode()}: {verb}")
