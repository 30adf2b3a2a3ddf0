"""`banditstream check`."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click
import orjson

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.flags import flag
from engine.cli.sources import source_flags
from engine.errors import InputError

if TYPE_CHECKING:
    from engine.sources.feeds import SourceFeed
    from engine.sources.survey import Join, Survey, TopicSample

NAMES_SHOWN = 10


@click.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path), required=False)
@flag(
    "--sample",
    type=click.IntRange(1, 1_000_000),
    default=20_000,
    metavar="N",
    help="How many of the latest records to read from each topic.",
)
@flag("--json", "as_json", is_flag=True, help="Print JSON.")
@backend_flags
@source_flags
def command(
    file: Path | None, sample: int, as_json: bool, backend: Backend, sources: "list[SourceFeed]"
) -> None:
    """Sample the topics, and show what would be read, refused and joined. Nothing is written.

    It goes by the campaigns that were applied, and any in FILE. It exits with 1 if all of a
    kind's records are refused, or none of a topic's matches a `when`.
    """
    from engine.campaigns import read_campaigns
    from engine.operations.desk import Desk
    from engine.sources.feeds import Feed, own_feeds, require_topics
    from engine.sources.survey import survey

    with closing(backend.connect()) as log:
        require_topics(log, sources)
        feeds: list[Feed] = [*sources]
        campaigns = {}
        if log.partitions([backend.topics.policies]):
            feeds += own_feeds(backend.topics)
            campaigns = Desk(backend, log).campaigns()
        if not feeds:
            raise InputError("there is nothing to check; list `sources` in a --config file")
        campaigns |= {it.name: it for it in read_campaigns(file)} if file else {}
        found = survey(log, feeds, campaigns, sample, time.time_ns() // 1_000_000)
    click.echo(orjson.dumps(found) if as_json else "\n".join(_lines(found)))
    for name, topic in found.topics.items():
        for kind, it in topic.kinds.items():
            if not it.read and (it.refused or 0 < topic.skipped == topic.records):
                raise InputError(f"no record of {name} gives one of its {kind}")


def _lines(found: "Survey") -> Iterator[str]:
    if not found.topics:
        yield "No topic holds an unread record."
        return
    for name, topic in found.topics.items():
        yield from _topic_lines(name, topic)
    yield "Joins within the sample. An outcome whose impression came before it is unmatched."
    for kind, join in found.joins.items():
        yield f"  {kind}: {_join_text(join)}"
    if found.unapplied:
        yield f"Not applied, so counted but not served: {_listed(found.unapplied)}."
    if found.unfilled:
        yield f"Declared as context, but in no impression: {_listed(found.unfilled)}."


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + more


def _topic_lines(name: str, topic: "TopicSample") -> Iterator[str]:
    skipped = f", of which {topic.skipped:,} match no `when`" if topic.skipped else ""
    yield f"{name}: {topic.records:,} records{skipped}"
    for kind, it in topic.kinds.items():
        yield f"  {kind}: {it.read:,} read, {it.refused:,} refused"
        for reason, count in it.reasons.items():
            yield f"    {count:,} × {reason if reason.isprintable() else repr(reason)}"
        if topic.skipped and not (it.read or it.refused):
            yield "    none matches its `when`: is that spelled as the records have it?"
        if it.example:
            yield f"    such as {orjson.dumps(it.example).decode()!s:.600}"
        if it.never_given:
            yield f"    never given: {', '.join(it.never_given)}"
    yield ""


def _join_text(join: "Join") -> str:
    text = f"{join.sampled:,} sampled, {join.counted:,} counted, {join.late:,} late, "
    text += f"{join.unmatched:,} unmatched"
    if join.invalid:
        text += f", {join.invalid:,} in a currency that their campaign has no rate for"
    if join.by_user:
        text += f", {join.by_user:,} by user ({join.user_seen:,} of a user that was shown an ad)"
    if join.unmatched and not (join.counted or join.late):
        text += ". None joins: are both kinds' `id` the same thing?"
    return text
