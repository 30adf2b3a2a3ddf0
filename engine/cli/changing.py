"""What the commands that change a campaign share."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.flags import flag

if TYPE_CHECKING:
    from engine.operations.edits import Edit


class Note(NamedTuple):
    by: str | None
    comment: str | None


def note_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and passes them as one `note`."""

    @flag("--by", metavar="NAME", help="Who the history credits; by default, $USER.")
    @click.option("--comment", "-m", help="Why, for the history.")
    @functools.wraps(command)
    def with_note(by: str | None, comment: str | None, **options: Any) -> None:
        command(note=Note(by or os.environ.get("USER"), comment), **options)

    return with_note


def change_command(make_edit: Callable[..., "Edit"]) -> click.Command:
    """A command from a function that takes its arguments, and gives the edit that they ask for."""

    @functools.wraps(make_edit)
    def change(campaign: str, note: Note, backend: Backend, **arguments: Any) -> None:
        submit(backend, campaign, make_edit(**arguments), note)

    command = click.command()(note_flags(backend_flags(change)))
    command.params.insert(0, click.Argument(["campaign"]))
    return command


def submit(backend: Backend, campaign: str, edit: "Edit", note: Note) -> None:
    from engine.operations.desk import Desk
    from engine.operations.differences import describe

    with backend.open() as log:
        desk = Desk(backend, log, *note)
        outcome = desk.submit({campaign: edit})[campaign]
        lines = describe(outcome.before, outcome.after, None)
        click.echo(f"{campaign}: {'; '.join(lines) or 'unchanged'}")
        if click.get_current_context().info_name == "resume" and outcome.after.spec:
            _say_what_stays_paused(campaign, outcome.after.spec)
        if not desk.taken_promptly():
            click.echo(
                "Stored, but not in effect until a worker takes it. Is one running?", err=True
            )


def _say_what_stays_paused(campaign: str, spec: dict[str, Any]) -> None:
    """A campaign's pause and its arms' are lifted apart, which surprises people."""
    if spec.get("paused"):
        click.echo(f"The campaign is still paused; `resume {campaign}` lifts that.", err=True)
    if arms := [name for name, arm in spec["arms"].items() if arm.get("paused")]:
        click.echo(f"Still paused, until resumed by name: {', '.join(map(repr, arms))}.", err=True)
