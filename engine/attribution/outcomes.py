"""A decision's clicks and conversions, packed in one column of its row."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from state import columns
from state.columns import Ints

CLICK, CONVERSION = 0, 1
# How it found its decision. A withdrawal takes back what was sent by user, and is never stored.
BY_ID, BY_USER, WITHDRAWN = 0, 1, 2
# What the decision's campaign makes of a conversion.
UNPRICED, EARNING, RETRACTED, OTHER_TYPE, REFUSED = range(5)

# Outcomes of one kind, key and revision are copies of one event.
OUTCOME = np.dtype(
    [
        ("key", "<i8"),
        ("ts", "<i8"),
        ("revision", "<i8"),
        ("value_micros", "<i8"),  # as stated
        ("worth_micros", "<i8"),  # as priced
        ("type", "<i8"),  # a hash
        ("currency", "S8"),
        ("offset", "<i8"),  # with `partition` and the checksum `topic`: where it was read
        ("partition", "<u4"),
        ("topic", "<u4"),
        ("kind", "u1"),
        ("named", "u1"),  # whether the key is a conversion_id's
        ("retracted", "u1"),
        ("way", "u1"),
        ("standing", "u1"),
    ]
)
Items = NDArray[np.void]


class Outcomes(NamedTuple):
    items: Items
    owners: Ints  # the row of each

    def pick(self, chosen: NDArray[Any]) -> "Outcomes":
        places = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Outcomes(self.items.take(places), self.owners[places])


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


def with_outcomes(rows: pa.RecordBatch, outcomes: Outcomes) -> pa.RecordBatch:
    place = rows.schema.get_field_index("outcomes")
    return rows.set_column(place, "outcomes", outcomes_column(outcomes, len(rows)))


def first_copies(outcomes: Outcomes) -> Outcomes:
    """One copy of each event and way, by owner, kind and key, the highest revision first."""
    items = outcomes.items
    content = [items[name] for name in ("way", "type", "currency", "value_micros")]
    rank = [*content, items["ts"], -items["revision"]]
    ranked = outcomes.pick(np.lexsort([*rank, items["key"], items["kind"], outcomes.owners]))
    items = ranked.items
    events = np.cumsum(run_starts(ranked.owners, items["kind"], items["key"], items["revision"]))
    return ranked.pick(np.sort(np.unique(events * 2 + items["way"], return_index=True)[1]))


def run_starts(*keys: NDArray[Any]) -> NDArray[np.bool_]:
    """Where any key differs from the place before."""
    starts = np.ones(len(keys[0]), bool)
    starts[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return starts
