"""A context's cell: its declared fields, read as the client reads them, as canonical JSON."""

from bisect import bisect_right
from decimal import ROUND_FLOOR, Context
from functools import lru_cache

import msgspec
import orjson

from banditstream.values import as_category, as_number
from engine.events.schema import MAX_NAME_BYTES
from policies.settings import ContextField

EMPTY_CELL = "{}"

_CACHED_BYTES = 2 << 20
_TWO_DIGITS = Context(prec=2, rounding=ROUND_FLOOR)
_split = msgspec.json.Decoder(dict[str, msgspec.Raw] | None).decode


class Cells(dict[bytes | tuple[bytes, ...], str]):
    """Maps raw contexts to cells, and remembers a bounded number of them."""

    def __init__(self, fields: tuple[ContextField, ...]) -> None:
        self._fields = fields
        self._names = [field.name for field in fields]
        self._room = _CACHED_BYTES

    def __missing__(self, key: bytes | tuple[bytes, ...]) -> str:
        if isinstance(key, bytes):
            # Undeclared fields may make every context new; the declared part still repeats.
            cell = self[self._declared(key)] if self._names else EMPTY_CELL
            size = len(key)
        else:
            values = {it.name: _read(it, raw) for it, raw in zip(self._fields, key, strict=True)}
            known = {name: value for name, value in values.items() if value is not None}
            cell = orjson.dumps(known, option=orjson.OPT_SORT_KEYS).decode()
            size = sum(map(len, key))
        self._room -= size + 200
        if self._room < 0:
            self.clear()
            self._room = _CACHED_BYTES
        self[key] = cell
        return cell

    def _declared(self, context: bytes) -> tuple[bytes, ...]:
        try:
            found = _split(context) or {}
        except ValueError:  # a key that is no Unicode text
            found = {}
        return tuple([bytes(found.get(name, b"null")) for name in self._names])


@lru_cache(maxsize=64)
def cells_for(fields: tuple[ContextField, ...]) -> Cells:
    return Cells(fields)


def _read(field: ContextField, raw: bytes) -> str | float | None:
    try:
        value = msgspec.json.decode(raw)
    except ValueError:  # such as 1e999
        return None
    if not field.numeric:
        text = as_category(value)
        return text if text is not None and len(text.encode()) <= MAX_NAME_BYTES else None
    number = as_number(value)
    if number is None:
        return None
    # Coarse enough to keep cells few, fine enough to bin afresh, and never out of its bin.
    rounded = max(float(_TWO_DIGITS.create_decimal(repr(number))), -1e308) + 0.0
    place = bisect_right(field.edges, number)
    return max(rounded, field.edges[place - 1]) if place else rounded
