"""Earlier policy documents, kept for freezing and rolling back, within a budget."""

import struct
from typing import Any, NamedTuple

import cramjam
import msgspec
import orjson

from state.table import Table

# All for one campaign. A small document is kept at every version, and a large one now and then.
BYTES_PER_SECOND = 2_000
MAX_VERSIONS = 24
MAX_BYTES = 2 << 20
NEWEST_KEPT = 4

_SHELF, _DOCUMENT = b"ks", b"kd"


class Kept(NamedTuple):
    version: int
    at_ms: int
    size: int


class _Shelf(msgspec.Struct):
    kept: list[Kept] = []  # the oldest first
    held: int | None = None  # the version whose weights serve, which is never dropped


class Versions:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._shelves = {
            name.decode(): msgspec.json.decode(raw, type=_Shelf) for name, raw in table.scan(_SHELF)
        }
        # Each campaign's newest version, where the budget has passed it over.
        self._unkept: dict[str, tuple[int, int, bytes]] = {}

    def listing(self, name: str) -> list[dict[str, int]]:
        kept = self._shelves.get(name, _Shelf()).kept
        return [{"version": it.version, "at_ms": it.at_ms} for it in kept]

    def note(self, name: str, version: int, document: bytes, now_ms: int) -> None:
        self._unkept[name] = version, now_ms, document
        kept = self._shelves.get(name, _Shelf()).kept
        few = len(kept) < NEWEST_KEPT
        if few or (now_ms - kept[-1].at_ms) * BYTES_PER_SECOND >= kept[-1].size * 1000:
            self.keep_newest(name)

    def keep_all_newest(self) -> None:
        """For a worker that is about to end, and would forget them."""
        for name in list(self._unkept):
            self.keep_newest(name)

    def keep_newest(self, name: str) -> None:
        if name not in self._unkept:
            return
        version, at_ms, document = self._unkept.pop(name)
        packed = bytes(cramjam.zstd.compress(document, level=1))
        shelf = self._shelves.setdefault(name, _Shelf())
        shelf.kept.append(Kept(version, at_ms, len(packed)))
        self._table.put(_key(name, version), packed)
        while dropped := _least_missed(shelf, at_ms):
            shelf.kept.remove(dropped)
            self._table.delete(_key(name, dropped.version))
        self._save(name)

    def held(self, name: str) -> int | None:
        return self._shelves.get(name, _Shelf()).held

    def hold(self, name: str, version: int | None) -> None:
        """Holds this version, or with None the newest, provided that it is kept."""
        self.keep_newest(name)
        kept = [it.version for it in self._shelves.get(name, _Shelf()).kept]
        if kept and version in (None, *kept):
            self._shelves[name].held = version or kept[-1]
            self._save(name)

    def release(self, name: str) -> None:
        if self.held(name) is not None:
            self._shelves[name].held = None
            self._save(name)

    def document(self, name: str, version: int) -> dict[str, Any]:
        packed = self._table.get(_key(name, version)) or b""
        return orjson.loads(bytes(cramjam.zstd.decompress(packed)))

    def forget(self, name: str) -> None:
        self._unkept.pop(name, None)
        if shelf := self._shelves.pop(name, None):
            for kept in shelf.kept:
                self._table.delete(_key(name, kept.version))
            self._table.delete(_SHELF + name.encode())

    def _save(self, name: str) -> None:
        self._table.put(_SHELF + name.encode(), msgspec.json.encode(self._shelves[name]))


def _key(name: str, version: int) -> bytes:
    return _DOCUMENT + struct.pack(">Q", version) + name.encode()


def _least_missed(shelf: _Shelf, now_ms: int) -> Kept | None:
    """Over budget, the version that leaves the smallest gap for its age: so gaps grow with age."""
    kept = shelf.kept
    if len(kept) <= MAX_VERSIONS and sum(it.size for it in kept) <= MAX_BYTES:
        return None
    gaps = {
        kept[at]: (kept[at + 1].at_ms - kept[at - 1].at_ms) / max(now_ms - kept[at - 1].at_ms, 1)
        for at in range(1, len(kept) - NEWEST_KEPT)
        if kept[at].version != shelf.held
    }
    return min(gaps, key=gaps.__getitem__, default=None)
