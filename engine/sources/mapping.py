"""Maps a source's records to the fields of events, a column at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from engine.events.gather import UNPARSED
from engine.events.parse import MAX_REASON, Reject
from engine.sources import values
from engine.sources.formats import Format
from engine.sources.paths import Columns, Envelope, Path, in_envelope, path_text
from engine.sources.settings import Rule, Source, Value
from streams.topics import Envelope as Wrapping


class Mapped(NamedTuple):
    """What one rule took, in the types of the engine's own format."""

    kind: str
    fields: dict[str, list[Any]]
    positions: Sequence[int]
    rejects: list[Reject]

    def as_events(self) -> Iterator[bytes]:
        raw = {name: map(msgspec.Raw, self.fields.get(name, ())) for name in UNPARSED}
        columns = {name: raw.get(name, column) for name, column in self.fields.items()}
        for row in zip(*columns.values(), strict=True):
            pairs = zip(columns, row, strict=True)
            yield msgspec.json.encode({name: it for name, it in pairs if it not in _NOTHING})


_NOTHING = (None, msgspec.Raw(b"null"))


class _Records:
    def __init__(
        self,
        format_: Format,
        columns: Columns,
        positions: Sequence[int],
        envelopes: Sequence[Wrapping],
    ) -> None:
        self.positions = positions
        self._format = format_
        self._columns = columns
        self._envelopes = envelopes

    def at(self, path: Path) -> list[Any]:
        if not in_envelope(path):
            return self._format.plain(self._columns.at(path))
        envelopes = map(self._envelopes.__getitem__, self.positions)
        if path[0] is Envelope.TIMESTAMP:
            return [it.timestamp for it in envelopes]
        if path[0] is Envelope.KEY:
            found = [it.key for it in envelopes]
        else:
            found = [dict(it.headers).get(str(path[1])) for it in envelopes]
        return [(it and it.decode(errors="backslashreplace")) or None for it in found]

    def value(self, value: Value) -> list[Any]:
        return values.first_present(list(map(self.at, value.paths)), value, len(self.positions))

    def among(self, chosen: np.ndarray) -> "_Records":
        if chosen.all():
            return self
        rows = np.flatnonzero(chosen).tolist()
        positions = list(compress(self.positions, chosen.tolist()))
        return _Records(self._format, self._columns.among(rows), positions, self._envelopes)


def map_records(
    source: Source,
    format_: Format,
    records: list[Any],
    positions: Sequence[int],
    envelopes: Sequence[Wrapping],
) -> tuple[list[Mapped], int]:
    """Also counts the records that no rule takes. Of one kind's rules, the first that fits does."""
    all_ = _Records(format_, Columns(records, format_.children), positions, envelopes)
    free = {kind: np.ones(len(records), bool) for kind in source.kinds}
    mapped = []
    for rule in source.rules:
        chosen = free[rule.kind].copy()
        for path, wanted in rule.when.items():
            found = values.texts(all_.at(path))
            chosen &= np.frombuffer(bytes(map(wanted.__contains__, found)), bool)
        free[rule.kind] &= ~chosen
        if chosen.any():
            mapped.append(_apply(rule, all_.among(chosen), source.format))
    return mapped, int(np.all(list(free.values()), axis=0).sum())


def _apply(rule: Rule, records: _Records, format_: str) -> Mapped:
    fields, rejects = {}, []

    def refuse(name: str, row: int, why: str) -> None:
        origin = " or ".join(map(path_text, rule.fields[name].paths)) or "a constant"
        reason = f"{name}, from {origin}, is {why}"
        rejects.append(Reject(records.positions[row], reason[:MAX_REASON]))

    for name, value in rule.fields.items():
        column = records.value(value)
        if name == "propensity" and format_ == "protobuf":
            column = [it or None for it in column]  # an unset number reads as 0
        if name in UNPARSED:
            fields[name] = values.as_json(column)
        else:
            fields[name] = values.typed(rule.kind, name, value, column, partial(refuse, name))
    if rule.context:
        fields["context"] = values.as_objects(
            {k: records.value(v) for k, v in rule.context.items()}
        )
    elif rule.context is not None:
        fields["context"] = values.as_json([None] * len(records.positions))
    return Mapped(rule.kind, fields, records.positions, rejects)
