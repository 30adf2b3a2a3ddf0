"""`banditstream export`: logged decisions as Parquet."""

from pathlib import Path

import click

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.flags import flag
from engine.errors import InputError

source_flag = flag(
    "--source",
    type=click.Choice(["archive", "exploration"]),
    help="The topic to read.  [default: the archive if the campaign keeps one]",
)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@flag("--campaign", help="Only this campaign.")
@source_flag
@flag("--force", is_flag=True, help="Replace FILE if it exists.")
@backend_flags
def command(
    file: Path, campaign: str | None, source: str | None, force: bool, backend: Backend
) -> None:
    """Write decisions, with their candidates, propensities and outcomes, to a Parquet FILE.

    A campaign with `archive: true` gives every decision, and any other its explore slice.

    \b
    banditstream export spring.parquet --campaign spring
    """
    from engine.offline.exploration import Logged
    from engine.offline.export import write_parquet

    if file.suffix.lower() not in (".parquet", ".pq") or not file.parent.is_dir():
        raise InputError(f"FILE is {file}; use a name ending in .parquet, in a folder that exists")
    if file.exists() and not force:
        raise InputError(f"{file} exists; use another name, or --force to replace it")
    with backend.open() as log:
        logged = Logged.find(log, backend.topics, campaign, source)
        rows, still_open = write_parquet(logged, file)
    which = "" if logged.archived else " (the explore slice only)"
    click.echo(
        f"Wrote {rows:,} decisions from {logged.topic.name}{which} to {file}. "
        f"{still_open:,} are marked open, and may yet gain outcomes."
    )
