"""Events in the engine's own format, from bytes to checked columns."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import msgspec

from engine.events.check import Decoded, check
from engine.events.gather import Gathered
from engine.events.parse import parse_json
from engine.events.schema import EVENT_TYPES

_DECODERS = {kind: msgspec.json.Decoder(type_).decode for kind, type_ in EVENT_TYPES.items()}


def decode(kind: str, values: Sequence[bytes | None], now_ms: int) -> Decoded:
    gathered, names = Gathered(), EVENT_TYPES[kind].__struct_fields__
    for events, positions, rejects in parse_json(_DECODERS[kind], values):
        # Twice as quick as reading each field of each event.
        flat: list[Any] = []
        deque(map(flat.extend, map(msgspec.structs.astuple, events)), 0)
        fields = {name: flat[place :: len(names)] for place, name in enumerate(names)}
        gathered.add(fields, positions, rejects)
    return check(kind, gathered, now_ms)
