"""A decision as a row: all that is known under one id.

An event is such a row too, with only its own part filled in. So attribution is a merge of rows.
"""

import zlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from policies.settings import ContextField, Windows
from state import columns
from state.columns import LABEL, Ints

DECISION_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("ts", pa.int64()),  # the impression's, or NO_IMPRESSION
        ("terms", LABEL),
        ("arm", LABEL),
        ("group", LABEL),
        ("cell", LABEL),
        ("slice", pa.int8()),
        ("detail", pa.binary()),  # JSON, for the decisions that are logged one by one
        ("outcomes", pa.binary()),  # an array of OUTCOME
    ]
)
NO_IMPRESSION = 0

CLICK, CONVERSION = 0, 1
# Outcomes of one kind and key are copies of one event.
OUTCOME = np.dtype([("kind", "u1"), ("key", "<u8"), ("ts", "<i8"), ("value_micros", "<i8")])


class Terms(NamedTuple):
    """The campaign and the settings that a decision was stored under."""

    campaign: str = ""
    impression_ms: int = 0
    conversion_ms: int = 0
    view_ms: int = 0
    lateness_ms: int = 0
    fields: int = 0  # a digest, to tell whether two cells can be compared


@lru_cache(maxsize=1 << 14)
def terms_label(campaign: str, windows: Windows, fields: tuple[ContextField, ...]) -> str:
    spans = (windows.impression_ms, windows.conversion_ms, windows.view_ms, windows.lateness_ms)
    digest = zlib.crc32(orjson.dumps(fields))
    return orjson.dumps([campaign, *spans, digest]).decode()


@lru_cache(maxsize=1 << 14)
def parse_terms(label: str) -> Terms:
    return Terms(*orjson.loads(label)) if label else Terms()


class TermsColumn:
    """The terms of each row, parsed once for each distinct label."""

    def __init__(self, rows: pa.RecordBatch) -> None:
        self.codes = columns.codes_of(rows["terms"])
        self.distinct = list(map(parse_terms, rows["terms"].dictionary.to_pylist()))
        spans = np.array([terms[1:5] for terms in self.distinct], np.int64).reshape(-1, 4)
        self.impression_ms, self.conversion_ms, self.view_ms, self.lateness_ms = spans.T

    def campaigns(self) -> pa.DictionaryArray:
        names = pa.array([terms.campaign for terms in self.distinct], pa.string())
        encoded = names.dictionary_encode()
        return columns.labels(columns.codes_of(encoded)[self.codes], encoded.dictionary)


class Outcomes(NamedTuple):
    items: NDArray[np.void]
    owners: Ints  # the row of each


def outcomes_of(rows: pa.RecordBatch) -> Outcomes:
    offsets, data = columns.parts(rows["outcomes"])
    sizes = np.diff(offsets)
    having = np.flatnonzero(sizes)
    owners = np.repeat(having, sizes[having] // OUTCOME.itemsize)
    return Outcomes(data[offsets[0] : offsets[-1]].view(OUTCOME), owners)


def outcomes_column(outcomes: Outcomes, rows: int) -> pa.Array:
    """The owners must be in order."""
    sizes = np.bincount(outcomes.owners, minlength=rows) * OUTCOME.itemsize
    return columns.from_parts(columns.offsets_of(sizes), outcomes.items.tobytes(), pa.binary())
