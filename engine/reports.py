"""What workers have published, as commands read it. No worker needs to be alive."""

from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import msgspec
import orjson

from engine.events.kinds import FATES, KINDS
from engine.stages.totals import Incident, Totals
from engine.topics import Topics
from policies.settings import DAY_MS, HOUR_MS, Progress
from streams.log import Log, latest
from streams.topics import Topic

if TYPE_CHECKING:
    from engine.campaigns import Campaign

# A warning lapses this long after its cause was last seen.
WARNING_MS = 7 * DAY_MS

_WARNINGS = {
    "invalid": "{count:,} events were invalid, and are in {dead_letters}. The latest: {example}",
    "conflicts": (
        "{count:,} impressions differ from another with the same id, such as {example!r}. "
        "Ids are probably being reused; only the earliest impression of each counts."
    ),
    "crowded": (
        "{count:,} outcomes went beyond the limit for one id, such as {example!r}, and count as "
        "duplicates. Is that id a placeholder?"
    ),
    "crowded_users": (
        "{count:,} user ids have gone beyond the limit on touches or conversions for one user, so "
        "nothing is attributed by them. Is `user` holding a placeholder, such as all zeros?"
    ),
    "contested_orders": (
        "{count:,} conversions share their conversion_id with those of many other users, and "
        "count as copies of one order. Is that id a placeholder?"
    ),
    "overdue": (
        "{count:,} outcomes were made orphans early, because too many wait for impressions that "
        "the feed has already passed. Do the ids of outcomes match those of impressions?"
    ),
}


def read_status(log: Log, topics: Topics, now_ms: int) -> dict[str, Any]:
    campaigns = {key.decode(): orjson.loads(raw) for key, raw in latest(log, topics.status).items()}
    totals = _read_totals(log, topics)
    sources = {
        "campaigns": topics.campaigns,
        **topics.events,
        **{f"source:{it.source}": Topic(it.source, 1) for it in totals if it.source},
        "attribute": topics.blocks,
        "match": topics.touches,
        "learn": topics.tallies,
    }
    lags = log.lag(list(sources.values()))
    notices = [text.decode() for text in latest(log, topics.notices).values()]
    clocks = [it.clock_ts for it in totals if it.clock_ts is not None]
    return {
        "campaigns": dict(sorted(campaigns.items())),
        "events": {kind: _fates(kind, totals) for kind in KINDS},
        "counted_for_nothing": {
            why: sum(it.events.get("conversions", {}).get(why, 0) for it in totals)
            for why in ("retracted", "other_type")
        },
        "skipped": sum(it.skipped for it in totals),
        "pending": sum(it.pending for it in totals),
        "clock": min(clocks, default=0) or None,
        "progress": dict(zip(KINDS, (ts or None for ts in astuple(_least(totals))), strict=True)),
        "lag": {name: lags[topic.name] for name, topic in sources.items()},
        "warnings": [
            *(f"Input was lost, so counts are incomplete. {notice}" for notice in notices),
            *sorted({f"{it.source} is paused: {it.paused}." for it in totals if it.paused}),
            *_warnings(totals, topics, now_ms),
            *_silence(_least(totals), now_ms),
        ],
    }


def read_progress(log: Log, topics: Topics) -> Progress:
    """How far each feed has been attributed, in event time."""
    return _least(_read_totals(log, topics))


def read_campaigns(log: Log, topics: Topics) -> dict[str, "Campaign"]:
    """The campaigns in effect."""
    from engine.stages.accepted import Accepted

    accepted = Accepted(topics)
    for chunk in log.read(topics.accepted):
        accepted.receive(topics.accepted.name, chunk)
    return accepted.campaigns


def _read_totals(log: Log, topics: Topics) -> list[Totals]:
    return [msgspec.json.decode(raw, type=Totals) for raw in latest(log, topics.totals).values()]


def _least(totals: list[Totals]) -> Progress:
    return Progress(
        *map(min, zip(*(astuple(it.progress) for it in totals if it.progress), strict=True))
    )


def _fates(kind: str, totals: list[Totals]) -> dict[str, int]:
    fates = {
        fate: sum(it.events.get(kind, {}).get(fate, 0) for it in totals)
        for fate in ("received", *FATES)
    }
    fates["duplicate"] = fates["received"] - sum(fates[fate] for fate in FATES)
    return fates


def _silence(progress: Progress, now_ms: int) -> list[str]:
    """A nightly file is a day behind, and a backfill of older events is no stopped feed either."""
    silent_ms = now_ms - progress.impressions_ms
    if not 36 * HOUR_MS < silent_ms < WARNING_MS:
        return []
    return [
        f"The impressions feed seems to have stopped: it ends {silent_ms // HOUR_MS} hours ago."
    ]


def _warnings(totals: list[Totals], topics: Topics, now_ms: int) -> list[str]:
    warnings = []
    for name, text in _WARNINGS.items():
        incidents = [it.incidents.get(name, Incident()) for it in totals]
        last = max(incidents, key=lambda it: it.at_ms, default=Incident())
        if last.count and last.at_ms > now_ms - WARNING_MS:
            count, dead_letters = sum(it.count for it in incidents), topics.dead_letters.name
            warnings.append(
                text.format(count=count, example=last.example, dead_letters=dead_letters)
            )
    return warnings
