"""What a worker would make of the latest records of each topic. It writes nothing."""

import re
import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from engine.attribution.decisions import DECISION_SCHEMA
from engine.attribution.judge import judge
from engine.attribution.merge import merge
from engine.attribution.pricing import price
from engine.campaigns import Campaign
from engine.events.admission import Admission
from engine.events.check import Decoded, filled
from engine.events.dead_letters import Origin
from engine.events.kinds import KINDS, SLICES
from engine.events.rows import event_rows
from engine.events.schema import NULL
from engine.sources.feeds import Feed, SourceFeed
from state import columns
from streams.log import Log
from streams.topics import Chunk

REASONS_SHOWN = 5
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw] | None)


@dataclass
class KindSample:
    read: int = 0
    refused: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    example: dict[str, Any] | None = None
    never_given: list[str] = field(default_factory=list)


@dataclass
class TopicSample:
    records: int
    skipped: int
    kinds: dict[str, KindSample]


@dataclass
class Join:
    """Of the outcomes no older than the sample of impressions."""

    sampled: int = 0
    counted: int = 0
    late: int = 0
    unmatched: int = 0
    invalid: int = 0
    by_user: int = 0  # with no id
    user_seen: int = 0  # those of them whose user has an impression in the sample


@dataclass
class Survey:
    topics: dict[str, TopicSample]
    joins: dict[str, Join]
    unapplied: list[str]  # campaigns and arms that impressions name
    unfilled: list[str]  # declared context fields that no impression of their campaign has


def survey(
    log: Log, feeds: Sequence[Feed], campaigns: Mapping[str, Campaign], size: int, now_ms: int
) -> Survey:
    admission = Admission(campaigns.values())
    topics, events = {}, {kind: list[tuple[Decoded, Origin]]() for kind in KINDS}
    for feed in feeds:
        records = Chunk(0, 0)
        for chunk in log.sample(feed.topic, size):
            records.extend(chunk)
        if isinstance(feed, SourceFeed):
            feed.await_schemas(records)
        elif not records.values:
            continue
        reading = feed.read(records, now_ms)
        admitted = [(kind, admission.admit(kind, it)) for kind, it in reading.decoded]
        kinds = {
            kind: _describe([it for found, it in admitted if found == kind]) for kind in feed.kinds
        }
        topics[feed.topic.name] = TopicSample(len(records.values), reading.skipped, kinds)
        for kind, decoded in admitted:
            events[kind] += [(decoded, Origin(feed.topic.name, 0, records))] if decoded else []
    impressions = [decoded for decoded, _ in events["impressions"]]
    doubts = _unapplied(impressions, campaigns), _unfilled(impressions, campaigns)
    return Survey(topics, _joins(events, campaigns), *doubts)


def _describe(parts: list[Decoded]) -> KindSample:
    # Reasons that differ only in a number are one reason, shown by its first case.
    firsts: dict[str, str] = {}
    texts = (reason for it in parts for _, reason in it.rejects)
    reasons = Counter(firsts.setdefault(re.sub("[0-9]+", "", it), it) for it in texts)
    sample = KindSample(sum(map(len, parts)), reasons.total())
    sample.reasons = dict(reasons.most_common(REASONS_SHOWN))
    if good := [it.columns for it in parts if it]:
        given = {name for it in good for name, column in it.items() if _any_given(column)}
        sample.never_given = [name for name in good[0] if name not in given]
        last = {name: column[-1:] for name, column in good[0].items()}
        sample.example = {name: _shown(name, it) for name, it in last.items() if _any_given(it)}
    return sample


def _any_given(column: pa.Array) -> bool:
    return not set(pc.unique(column).to_pylist()) <= {None, "", 0, "null", b"null", b"{}"}


def _shown(name: str, column: pa.Array) -> Any:
    value = column[0].as_py()
    if name in ("context", "candidates"):
        return orjson.Fragment(value)
    if name == "slice":
        return SLICES[value]
    return "(given)" if name == "user" else value


def _joins(
    events: dict[str, list[tuple[Decoded, Origin]]], campaigns: Mapping[str, Campaign]
) -> dict[str, Join]:
    secret = secrets.token_bytes(32)
    served = [it.columns for it, _ in events["impressions"]]
    since_ts = min((pc.min(it["ts"]).as_py() for it in served), default=0)
    rows = {}
    for kind, parts in events.items():
        batches = [
            event_rows(kind, it, origin, campaigns, secret).filter(
                it.columns["ts"].to_numpy() >= since_ts
            )
            for it, origin in parts
        ]
        rows[kind] = columns.concat(batches, DECISION_SCHEMA)
    joins = {kind: Join(len(rows[kind])) for kind in KINDS[1:]}
    if len(conversions := rows["conversions"]):
        users = conversions["user"].to_numpy()[~filled(conversions["id"])]
        seen = np.isin(users[users != 0], rows["impressions"]["user"].to_numpy(False))
        joins["conversions"].by_user, joins["conversions"].user_seen = len(users), int(seen.sum())
    arrived = columns.concat([it.filter(filled(it["id"])) for it in rows.values()], DECISION_SCHEMA)
    if len(arrived):
        ids, nothing = arrived["id"].dictionary_encode(), np.zeros(0, np.int64)
        merged = merge(arrived[:0], nothing, arrived, columns.codes_of(ids), len(ids.dictionary))
        fates = judge(price(merged, campaigns)[0].rows).fates
        for kind, join in joins.items():
            join.counted, join.late = fates[kind, "counted"], fates[kind, "late"]
            join.unmatched, join.invalid = fates[kind, "waiting"], fates[kind, "invalid"]
    return joins


def _unapplied(impressions: list[Decoded], campaigns: Mapping[str, Campaign]) -> list[str]:
    named = {
        pair
        for it in impressions
        for pair in zip(*(it.columns[key].to_pylist() for key in ("campaign", "arm")), strict=True)
    }
    return sorted(
        {
            f"{name}/{arm}" if name in campaigns else name
            for name, arm in named
            if name not in campaigns or arm not in campaigns[name].arm_names
        }
    )


def _unfilled(impressions: list[Decoded], campaigns: Mapping[str, Campaign]) -> list[str]:
    given: dict[str, set[str]] = {}
    for it in impressions:
        pairs = zip(*(it.columns[key].to_pylist() for key in ("campaign", "context")), strict=True)
        for name, context in set(pairs):
            fields = _FIELDS.decode(context or b"null") or {}
            given.setdefault(name, set()).update(key for key in fields if fields[key] != NULL)
    return [
        f"{name}/{declared.name}"
        for name in sorted(given.keys() & campaigns.keys())
        for declared in campaigns[name].context
        if declared.name not in given[name]
    ]
