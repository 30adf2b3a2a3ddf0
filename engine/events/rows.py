"""Decoded events as decision rows."""

import zlib
from collections.abc import Mapping

import msgspec
import numpy as np
import pyarrow as pa

from engine.attribution.decisions import (
    DECISION_SCHEMA,
    Terms,
    empty_bytes,
    outcome_only_rows,
    terms_label,
    terms_of,
)
from engine.attribution.exploration import Detail
from engine.attribution.outcomes import CONVERSION, OUTCOME, Items, Outcomes
from engine.campaigns import Campaign
from engine.events.cells import cells_for
from engine.events.check import Decoded, filled
from engine.events.dead_letters import Origin
from engine.events.kinds import EXPLORE
from engine.events.users import hash_users, user_text
from policies.settings import ContextField
from state import columns
from state.hashing import hash_texts


def topic_checksum(topic: str) -> int:
    return zlib.crc32(topic.encode())


def event_rows(
    kind: str, decoded: Decoded, origin: Origin, campaigns: Mapping[str, Campaign], secret: bytes
) -> pa.RecordBatch:
    if kind == "impressions":
        return impression_rows(decoded, campaigns, secret)
    if kind == "conversions":
        return _conversion_rows(decoded, origin, secret)
    return outcome_only_rows(decoded.columns["id"], _outcomes(decoded))


def impression_rows(
    decoded: Decoded, campaigns: Mapping[str, Campaign], secret: bytes
) -> pa.RecordBatch:
    given = decoded.columns
    names = given["campaign"].dictionary_encode()
    found = [(name, campaigns.get(name)) for name in names.dictionary.to_pylist()]
    field_sets = [campaign.tallied_fields if campaign else () for _, campaign in found]
    users = hash_users(given["user"], secret)
    logged = given["slice"].to_numpy() == EXPLORE
    if any(archives := [bool(campaign and campaign.archive) for _, campaign in found]):
        logged |= np.array(archives)[columns.codes_of(names)]
    rows = {
        "id": given["id"],
        "ts": given["ts"],
        "terms": columns.labels(columns.codes_of(names), [terms_of(*it) for it in found]),
        "arm": given["arm"].dictionary_encode(),
        "group": given["group"].dictionary_encode(),
        "cell": _cells(given["context"], names, field_sets),
        "offer": given["candidates"],
        "slice": given["slice"],
        "propensity": given["propensity"].to_numpy(zero_copy_only=False).astype(np.float32),
        "user": users,
        "cost_micros": _micros(given["cost"]),
        "detail": _details(given, users, np.flatnonzero(logged)),
        "outcomes": empty_bytes(len(decoded)),
    }
    return pa.record_batch(rows, schema=DECISION_SCHEMA)


def _conversion_rows(decoded: Decoded, origin: Origin, secret: bytes) -> pa.RecordBatch:
    """One without an id keeps its user and advertiser, by which it will find a decision."""
    given, outcomes = decoded.columns, _outcomes(decoded)
    _fill_conversions(outcomes.items, given)
    outcomes.items["offset"] = np.asarray(origin.records.offsets())[decoded.positions]
    outcomes.items["partition"] = origin.partition
    outcomes.items["topic"] = topic_checksum(origin.topic)
    advertisers = given["advertiser"].dictionary_encode()
    labels = [terms_label(Terms(advertiser=it)) for it in advertisers.dictionary.to_pylist()]
    return outcome_only_rows(
        given["id"],
        outcomes,
        terms=columns.labels(columns.codes_of(advertisers), labels),
        user=np.where(filled(given["id"]), 0, hash_users(given["user"], secret)),
    )


def _outcomes(decoded: Decoded) -> Outcomes:
    items = np.zeros(len(decoded), OUTCOME)
    items["key"] = items["ts"] = decoded.columns["ts"].to_numpy()
    return Outcomes(items, np.arange(len(items)))


def _fill_conversions(items: Items, given: Mapping[str, pa.Array]) -> None:
    items["kind"] = CONVERSION
    items["type"] = hash_texts(given["type"]).view("i8")
    items["named"] = named = filled(given["conversion_id"])
    names = hash_texts(given["conversion_id"]).view("i8")
    items["key"] = np.where(named, names, items["ts"] ^ items["type"])
    items["value_micros"] = _micros(given["value"])
    for name in ("currency", "retracted"):
        items[name] = given[name].to_numpy(zero_copy_only=False)
    # Many feeds retract without numbering, so a retraction outranks its own revision.
    items["revision"] = 2 * given["revision"].to_numpy() + items["retracted"]


def _micros(amounts: pa.Array) -> columns.Ints:
    return np.rint(amounts.to_numpy() * 1e6).astype(np.int64)


def _cells(
    contexts: pa.DictionaryArray,
    campaigns: pa.DictionaryArray,
    field_sets: list[tuple[ContextField, ...]],
) -> pa.DictionaryArray:
    """Looks once into each distinct pair of a context and the fields declared for it."""
    numbers: dict[tuple[ContextField, ...], int] = {}
    sets = np.array([numbers.setdefault(fields, len(numbers)) for fields in field_sets])
    raw, readers = contexts.dictionary.to_pylist(), list(map(cells_for, numbers))
    keys = sets[columns.codes_of(campaigns)] * len(raw) + columns.codes_of(contexts)
    pairs = pa.array(keys).dictionary_encode()
    set_of, raw_of = np.divmod(pairs.dictionary.to_numpy(), len(raw))
    texts = [readers[s][raw[r]] for s, r in zip(set_of.tolist(), raw_of.tolist(), strict=True)]
    cells = pa.array(texts, pa.string()).dictionary_encode()
    return columns.labels(columns.codes_of(cells)[columns.codes_of(pairs)], cells.dictionary)


def _details(given: Mapping[str, pa.Array], users: columns.Ints, logged: columns.Ints) -> pa.Array:
    def raw(name: str) -> list[bytes | str]:
        return given[name].take(logged).dictionary_decode().to_pylist()

    details = map(
        Detail,
        [msgspec.Raw(b"{}" if it == b"null" else it) for it in raw("context")],
        given["propensity"].take(logged).to_pylist(),
        given["version"].take(logged).to_pylist(),
        map(msgspec.Raw, raw("candidates")),
        map(user_text, users[logged].tolist()),
    )
    encoded = list(map(msgspec.json.encode, details))
    sizes = np.zeros(len(users), np.int64)
    sizes[logged] = list(map(len, encoded))
    return columns.from_parts(columns.offsets_of(sizes), b"".join(encoded), pa.binary())
