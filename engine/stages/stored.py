"""A small value that a stage keeps in its table."""

from typing import Generic, TypeVar

import msgspec

from state.table import Table

T = TypeVar("T")


class Stored(Generic[T]):
    def __init__(self, table: Table, key: bytes, type_: type[T]) -> None:
        self._table = table
        self._key = key
        self._saved = table.get(key)
        self.value = msgspec.json.decode(self._saved, type=type_) if self._saved else type_()

    def save(self) -> bytes | None:
        """Stages the value. Returns its JSON if it has changed."""
        encoded = msgspec.json.encode(self.value)
        if encoded == self._saved:
            return None
        self._table.put(self._key, encoded)
        self._saved = encoded
        return encoded
