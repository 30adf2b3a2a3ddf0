"""Decoded events as decision rows."""

from collections.abc import Mapping
from hashlib import blake2b

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.attribution import decisions
from engine.attribution.decisions import DECISION_SCHEMA, Outcomes, outcomes_column
from engine.attribution.exploration import Detail
from engine.campaigns import DEFAULT_WINDOWS, Campaign
from engine.events.cells import cells_for
from engine.events.decode import Decoded, name_text
from engine.events.kinds import EXPLORE, SLICES
from engine.events.schema import Impression
from policies.settings import ContextField
from state import columns
from state.hashing import hash_texts

_SLICE_CODES = {name or None: code for code, name in enumerate(SLICES)}
_NO_CONTEXT = msgspec.Raw(b"{}")


def impression_rows(
    decoded: Decoded, campaigns: Mapping[str, Campaign], secret: bytes
) -> pa.RecordBatch:
    names = decoded.columns["campaign"].dictionary_encode()
    terms, field_sets = [], []
    for name in names.dictionary.to_pylist():
        campaign = campaigns.get(name)
        fields = campaign.context if campaign else ()
        windows = campaign.windows if campaign else DEFAULT_WINDOWS
        terms.append(decisions.terms_label(name, windows, fields))
        field_sets.append(fields)
    slices = np.frombuffer(bytes([_SLICE_CODES[it.slice] for it in decoded.events]), np.int8)
    found = {
        "id": decoded.columns["id"],
        "ts": decoded.columns["ts"],
        "terms": columns.labels(columns.codes_of(names), terms),
        "arm": decoded.columns["arm"].dictionary_encode(),
        "group": decoded.columns["group"].dictionary_encode(),
        "cell": _cells(decoded.columns["context"], names, field_sets),
        "slice": slices,
        "detail": _details(decoded.events, np.flatnonzero(slices == EXPLORE), secret),
        "outcomes": _empty(len(slices)),
    }
    return pa.record_batch(found, schema=DECISION_SCHEMA)


def outcome_rows(decoded: Decoded) -> pa.RecordBatch:
    count = len(decoded.events)
    items = np.zeros(count, decisions.OUTCOME)
    items["key"] = items["ts"] = decoded.columns["ts"].to_numpy()
    if (ids := decoded.columns.get("conversion_id")) is not None:
        items["kind"] = decisions.CONVERSION
        named = pc.binary_length(ids).to_numpy() > 0
        items["key"][named] = hash_texts(ids)[named]
        items["value_micros"] = np.rint(np.array([it.value or 0.0 for it in decoded.events]) * 1e6)
    blank = columns.labels(np.zeros(count, np.int32), [""])
    found = {
        "id": decoded.columns["id"],
        "ts": np.full(count, decisions.NO_IMPRESSION),
        **dict.fromkeys(("terms", "arm", "group", "cell"), blank),
        "slice": np.zeros(count, np.int8),
        "detail": _empty(count),
        "outcomes": outcomes_column(Outcomes(items, np.arange(count)), count),
    }
    return pa.record_batch(found, schema=DECISION_SCHEMA)


def hash_user(user: str, secret: bytes) -> str:
    return blake2b(user.encode(), key=secret, digest_size=12).hexdigest()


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


def _details(events: list[Impression], logged: columns.Ints, secret: bytes) -> pa.Array:
    def detail(event: Impression) -> Detail:
        user, candidates = name_text(event.user), event.candidates
        return Detail(
            _NO_CONTEXT if event.context == msgspec.Raw(b"null") else event.context,
            event.propensity,
            event.version,
            None if candidates is None else [name_text(it) or str(it) for it in candidates],
            hash_user(user, secret) if user else None,
        )

    encoded = [msgspec.json.encode(detail(events[row])) for row in logged.tolist()]
    sizes = np.zeros(len(events), np.int64)
    sizes[logged] = list(map(len, encoded))
    return columns.from_parts(columns.offsets_of(sizes), b"".join(encoded), pa.binary())


def _empty(count: int) -> pa.Array:
    return columns.from_parts(np.zeros(count + 1, np.int64), b"", pa.binary())
