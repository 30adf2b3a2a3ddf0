"""A decision as a row: all that is known under one id.

An event is such a row too, with only its own part filled in. So attribution is a merge of rows.
"""

import zlib
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from engine.attribution.outcomes import Outcomes, outcomes_column
from engine.campaigns import DEFAULT_WINDOWS, Campaign
from engine.campaigns.crediting import Crediting
from policies.settings import ContextField, Windows
from state import columns
from state.columns import LABEL

DECISION_SCHEMA = pa.schema(
    [
        ("id", pa.string()),  # empty for a conversion that is to be attributed by user
        ("ts", pa.int64()),  # the impression's, or NO_IMPRESSION
        ("terms", LABEL),
        ("arm", LABEL),
        ("group", LABEL),
        ("cell", LABEL),
        ("offer", LABEL),  # the candidates as JSON, or "null"
        ("slice", pa.int8()),
        ("propensity", pa.float32()),  # NaN when absent
        ("user", pa.int64()),  # a keyed hash, or 0
        ("cost_micros", pa.int64()),
        ("detail", pa.binary()),  # JSON, for the decisions that are logged one by one
        ("outcomes", pa.binary()),  # an array of OUTCOME
    ]
)
NO_IMPRESSION = 0


class Terms(NamedTuple):
    """The campaign and the settings that a decision was stored under."""

    campaign: str = ""
    impression_ms: int = 0
    conversion_ms: int = 0
    view_ms: int = 0
    lateness_ms: int = 0
    refund_ms: int = 0
    fields: int = 0  # a digest, to tell whether two cells can be compared
    advertiser: str = ""
    archive: bool = False


def terms_label(terms: Terms) -> str:
    return orjson.dumps(list(terms)).decode()


def terms_of(name: str, campaign: Campaign | None) -> str:
    """The label of the terms for a new impression."""
    if not campaign:
        return _label(name, DEFAULT_WINDOWS, (), Crediting(), None, False)
    return _label(
        name,
        campaign.windows,
        campaign.tallied_fields,
        campaign.conversions,
        campaign.advertiser,
        campaign.archive,
    )


@lru_cache(maxsize=1 << 14)
def _label(
    name: str,
    windows: Windows,
    fields: tuple[ContextField, ...],
    crediting: Crediting,
    advertiser: str | None,
    archive: bool,
) -> str:
    spans = (windows.impression_ms, windows.conversion_ms, windows.view_ms, windows.lateness_ms)
    refund_ms = max(crediting.refund_window_ms(windows.conversion_ms), *spans[1:3])
    digest = zlib.crc32(orjson.dumps(fields))
    return terms_label(Terms(name, *spans, refund_ms, digest, advertiser or "", archive))


@lru_cache(maxsize=1 << 14)
def parse_terms(label: str) -> Terms:
    return Terms(*orjson.loads(label)) if label else Terms()


class TermsColumn:
    """The terms of each row, parsed once for each distinct label."""

    def __init__(self, rows: pa.RecordBatch) -> None:
        self.codes = columns.codes_of(rows["terms"])
        self.distinct = list(map(parse_terms, rows["terms"].dictionary.to_pylist()))
        spans = np.array([terms[1:6] for terms in self.distinct], np.int64).reshape(-1, 5).T
        self.impression_ms, self.conversion_ms, self.view_ms = spans[:3]
        self.lateness_ms, self.refund_ms = spans[3:]

    def campaigns(self) -> pa.DictionaryArray:
        names = pa.array([terms.campaign for terms in self.distinct], pa.string())
        encoded = names.dictionary_encode()
        return columns.labels(columns.codes_of(encoded)[self.codes], encoded.dictionary)


def outcome_only_rows(ids: pa.Array, outcomes: Outcomes, **known: Any) -> pa.RecordBatch:
    count = len(ids)
    blank = columns.labels(np.zeros(count, np.int32), [""])
    rows = {
        "id": ids,
        "ts": np.full(count, NO_IMPRESSION),
        **dict.fromkeys(("terms", "arm", "group", "cell", "offer"), blank),
        "slice": np.zeros(count, np.int8),
        "propensity": np.full(count, np.nan, np.float32),
        **dict.fromkeys(("user", "cost_micros"), np.zeros(count, np.int64)),
        "detail": empty_bytes(count),
        "outcomes": outcomes_column(outcomes, count),
    }
    return pa.record_batch(rows | known, schema=DECISION_SCHEMA)


def empty_bytes(count: int) -> pa.Array:
    return columns.from_parts(np.zeros(count + 1, np.int64), b"", pa.binary())
