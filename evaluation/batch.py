"""Logged decisions, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from policies.arrays import Flags, Floats, Ints

CONTEXT = "context."
# Each outcome's time of arrival, and the amounts that come with it.
_ARRIVALS = {"reward_ts": ("reward",), "click_ts": (), "conversion_ts": ("value",)}


@dataclass(frozen=True)
class Batch:
    """Only `arm` and `reward` are required.

    | column | holds |
    | --- | --- |
    | arm, context.NAME | text |
    | candidates | a JSON list of names; null means every arm |
    | reward, propensity, value, cost | doubles |
    | weight | how many decisions the row stands for, in a sampled log |
    | explored | whether the arm was drawn uniformly among the candidates |
    | ts, reward_ts, click_ts, conversion_ts | epoch milliseconds; null without that outcome |
    """

    table: pa.Table

    @classmethod
    def of(cls, columns: Mapping[str, Any]) -> "Batch":
        return cls(pa.table(dict(columns)))

    @classmethod
    def joined(cls, batches: Iterable["Batch"]) -> "Batch":
        return cls(pa.concat_tables(it.table for it in batches).combine_chunks())

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, column: str) -> bool:
        return column in self.table.column_names

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.table[column].to_numpy()

    def get(self, column: str) -> NDArray[Any] | None:
        return self.table[column].to_numpy() if column in self else None

    def take(self, rows: Ints | Flags) -> "Batch":
        return Batch(self.table.filter(rows) if rows.dtype == bool else self.table.take(rows))

    def slices(self, size: int) -> Iterator["Batch"]:
        return (Batch(self.table.slice(start, size)) for start in range(0, len(self), size))

    def with_column(self, name: str, values: Any) -> "Batch":
        rest = self.table.drop_columns([name]) if name in self else self.table
        return Batch(rest.append_column(name, [values]))

    @property
    def context_columns(self) -> list[str]:
        return [name for name in self.table.column_names if name.startswith(CONTEXT)]

    @property
    def weights(self) -> Floats:
        return self["weight"] if "weight" in self else np.ones(len(self))

    def labels(self, column: str) -> tuple[Ints, list[Any]]:
        """Each row's code, and the value of each code. A column that is absent is all None."""
        if column not in self:
            return np.zeros(len(self), np.int64), [None]
        codes, values = _encoded(self.table[column].combine_chunks())
        return codes, values.to_pylist()

    def keys(self, columns: Sequence[str]) -> list[tuple[Any, ...]]:
        cells = [self.table[column].to_pylist() for column in columns]
        return list(zip(*cells, strict=True)) if cells else [()] * len(self)

    def distinct(self, columns: Sequence[str]) -> tuple["Batch", Ints]:
        """One row for each combination of these columns, and which of them each row is like."""
        like, count = np.zeros(len(self), np.int64), min(len(self), 1)
        for column in filter(self.__contains__, columns):
            codes, values = _encoded(self.table[column].combine_chunks())
            like, combinations = _encoded(pa.array(like * len(values) + codes))
            count = len(combinations)
        examples = np.empty(count, np.int64)
        examples[like] = np.arange(len(self))
        return self.take(examples), like

    def arm_indexes(self, arms: Sequence[str]) -> Ints:
        return pc.index_in(self.table["arm"], pa.array(arms, pa.string())).to_numpy()

    def offers(self) -> tuple[Ints, list[list[str] | None]]:
        codes, texts = self.labels("candidates")
        return codes, [text and orjson.loads(text) for text in texts]

    def eligible(self, arms: Sequence[str]) -> Flags:
        """Rows × arms."""
        codes, offers = self.offers()
        sets = (set(offer or arms) for offer in offers)
        flags = np.array([[arm in offered for arm in arms] for offered in sets], bool)
        return flags.reshape(-1, len(arms))[codes]

    def candidate_counts(self, all_arms: int) -> Ints:
        codes, offers = self.offers()
        return np.array([len(offer) if offer else all_arms for offer in offers], np.int64)[codes]

    def arrives(self, after_ms: int, until_ms: int) -> Flags:
        """The rows with an outcome that arrives in this span."""
        times = (self[column] for column in _ARRIVALS if column in self)
        return np.any([(after_ms < it) & (it <= until_ms) for it in times], axis=0)

    def as_of(self, now_ms: int) -> "Batch":
        """The rows as they stood then, without the outcomes that had yet to arrive."""
        batch = self
        for column in filter(self.__contains__, _ARRIVALS):
            known, cells = self[column] <= now_ms, self.table[column].combine_chunks()
            batch = batch.with_column(column, pc.if_else(known, cells, None))
            for amount in filter(self.__contains__, _ARRIVALS[column]):
                batch = batch.with_column(amount, self[amount] * known)
        return batch


Log = Callable[[], Iterable[Batch]]
"""Gives the same rows, in the same order and with the same columns, at every call."""


def _encoded(cells: pa.Array) -> tuple[Ints, pa.Array]:
    encoded = cells.dictionary_encode(null_encoding="encode")
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary
