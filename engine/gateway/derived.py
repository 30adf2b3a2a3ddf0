"""Something worked out from each record of a topic, again only when the record changes."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

T = TypeVar("T")


class Derived(Generic[T]):
    def __init__(self, derive: Callable[[bytes], T]) -> None:
        self._derive = derive
        self._known: dict[bytes, tuple[bytes, T]] = {}

    def of(self, records: Mapping[bytes, bytes], key: bytes) -> T:
        if len(self._known) > 2 * len(records):
            self._known = {key: it for key, it in self._known.items() if key in records}
        known = self._known.get(key)
        if known is None or known[0] is not records[key]:
            known = self._known[key] = records[key], self._derive(records[key])
        return known[1]
