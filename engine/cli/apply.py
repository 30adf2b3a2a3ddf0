"""`banditstream apply`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.changing import Note, note_flags
from engine.errors import InputError

if TYPE_CHECKING:
    from engine.operations.desk import Outcome
    from engine.operations.edits import Edit


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
@click.option("--force", is_flag=True, help="Undo changes made by other means, pauses included.")
@note_flags
@backend_flags
def command(file: Path, dry_run: bool, force: bool, note: Note, backend: Backend) -> None:
    """Check the campaigns in a YAML or JSON file, and put them into effect.

    Creates any topic that is missing. If one campaign is bad, none is applied. Campaigns that the
    file does not name are left as they are, and so is what was changed by other means, such as a
    pause, unless the file has changed it too.

    \b
    campaigns:
      spring:
        arms: [red, blue, green]
        goal: conversions
        context: {device: category}
    """
    from engine.campaigns import read_campaigns
    from engine.operations.desk import Desk
    from engine.operations.edits import apply_file

    edits = {it.name: apply_file(it.spec, force) for it in read_campaigns(file)}
    if dry_run:
        outcomes = _preview(backend, edits)
    else:
        with backend.open(create=True) as log:
            outcomes = Desk(backend, log, *note).submit(edits)
    for name, outcome in outcomes.items():
        _print(name, outcome, "would be " if dry_run else "")


def _preview(backend: Backend, edits: dict[str, "Edit"]) -> dict[str, "Outcome"]:
    from contextlib import ExitStack

    from engine.operations.answers import Answer
    from engine.operations.desk import Desk, Outcome

    with ExitStack() as stack:
        try:
            log = stack.enter_context(backend.open())
        except InputError:  # nothing has been applied here yet
            nothing = Answer().desired
            return {name: Outcome(nothing, edit(name, nothing)) for name, edit in edits.items()}
        return Desk(backend, log).preview(edits)


def _print(name: str, outcome: "Outcome", mood: str) -> None:
    from engine.operations.differences import describe

    before, after = outcome.before, outcome.after
    if before.spec is None:
        click.echo(f"{name}: {mood}created")
        return
    lines = describe(before, after, None)
    click.echo(f"{name}: {mood + 'updated' if lines else 'unchanged'}")
    for line in lines:
        click.echo(f"  {line}")
    for line in describe(replace(after, spec=after.last_applied), after, None):
        click.echo(f"  kept, though not in the file (--force undoes it): {line}")
    if after.controls.holds:
        click.echo("  the policy stays frozen until `banditstream unfreeze`")
