"""The short commands that each make one change to a campaign."""

import os
import sys
import time
from typing import TYPE_CHECKING, Any

import click
import orjson

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.changing import Note, change_command, note_flags, submit
from engine.errors import InputError
from streams.log import latest

if TYPE_CHECKING:
    from engine.operations.edits import Edit


@change_command
@click.argument("arms", nargs=-1)
def pause(arms: tuple[str, ...]) -> "Edit":
    """Stop serving these arms, or with none the whole campaign. Counting goes on."""
    from engine.operations import edits

    return edits.set_paused(arms, True)


@change_command
@click.argument("arms", nargs=-1)
def resume(arms: tuple[str, ...]) -> "Edit":
    """Serve these arms again, or with none lift the campaign's own pause."""
    from engine.operations import edits

    return edits.set_paused(arms, False)


@change_command
@click.argument("arms", nargs=-1, required=True)
@click.option("--paused", is_flag=True, help="Add them paused.")
def add_arm(arms: tuple[str, ...], paused: bool) -> "Edit":
    """Add arms. One that is there already is left as it is."""
    from engine.operations import edits

    return edits.add_arms(arms, paused)


@change_command
@click.argument("arms", nargs=-1, required=True)
def remove_arm(arms: tuple[str, ...]) -> "Edit":
    """Remove arms. Their counts are kept, and come back if they are added again."""
    from engine.operations import edits

    return edits.remove_arms(arms)


@change_command
@click.argument("name")
@click.argument("parameters", nargs=-1)
def set_policy(name: str, parameters: tuple[str, ...]) -> "Edit":
    """Change the policy, keeping all that was learned.

    \b
    banditstream set-policy spring epsilon-greedy epsilon=0.1
    banditstream set-policy spring fixed weights.red=3 weights.blue=1
    """
    from engine.operations import edits

    policy: dict[str, Any] = {"name": name}
    for parameter in parameters:
        place, equals, value = parameter.rpartition("=")
        key, dot, arm = place.partition(".")
        if not equals or (key in policy and not (dot and isinstance(policy[key], dict))):
            raise InputError(f"the parameter {parameter!r} is not KEY=VALUE, or is repeated")
        policy[key] = policy.get(key, {}) | {arm: value} if dot else value
    return edits.set_policy(policy)


@change_command
@click.argument("name")
@click.option("--from", "since", metavar="TIME", help="Impressions from this time.")
@click.option("--until", metavar="TIME", help="Impressions before this time.")
@click.option("--where", multiple=True, metavar="FIELD=VALUE", help="May be repeated.")
def exclude(name: str, since: str | None, until: str | None, where: tuple[str, ...]) -> "Edit":
    """Leave impressions out of learning, under a NAME of your choice. They are still counted.

    \b
    banditstream exclude spring outage --from 2027-03-01T09:00Z --until 2027-03-01T15:00Z
    banditstream exclude spring bots --where site=a.example --where site=b.example
    """
    from engine.operations import edits

    values: dict[str, list[str]] = {}
    for condition in where:
        field, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"--where is {condition!r}; use FIELD=VALUE, such as site=a.example")
        values.setdefault(field, []).append(value)
    return edits.exclude(name, {"from": since, "until": until, "where": values})


@change_command
@click.argument("names", nargs=-1, required=True)
def include(names: tuple[str, ...]) -> "Edit":
    """Undo these exclusions, and learn from their impressions again."""
    from engine.operations import edits

    return edits.include(names)


@change_command
def freeze() -> "Edit":
    """Keep serving the current weights. Counting and learning go on, and pauses still apply."""
    from engine.operations import edits

    return edits.freeze()


@change_command
def unfreeze() -> "Edit":
    """End a freeze or a rollback, and serve what has been learned."""
    from engine.operations import edits

    return edits.unfreeze()


@change_command
@click.option("--yes", is_flag=True, help="Do not ask first, as it does on a terminal.")
def reset(yes: bool) -> "Edit":
    """Learn afresh from here on. Lifetime counts are kept. This cannot be undone."""
    from engine.operations import edits

    if not yes and sys.stdin.isatty():
        click.confirm("Forget what the campaign has learned? This cannot be undone.", abort=True)
    return edits.reset(time.time_ns() // 1_000_000)


@change_command
def delete() -> "Edit":
    """Withdraw the campaign's policy and settings. Its counts are kept."""
    from engine.operations import edits

    return edits.delete


@click.command()
@click.argument("campaign")
@click.argument("version", type=click.IntRange(min=1))
@note_flags
@backend_flags
def rollback(campaign: str, version: int, note: Note, backend: Backend) -> None:
    """Serve an earlier version's weights, under a new version, until `unfreeze`.

    `banditstream history CAMPAIGN` lists the versions that are kept. Pauses still apply.
    """
    from engine.operations import edits

    with backend.open() as log:
        status = orjson.loads(latest(log, backend.topics.status).get(os.fsencode(campaign), b"{}"))
    submit(backend, campaign, edits.roll_back(version, status), note)
