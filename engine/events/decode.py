"""Events in the engine's own format, from bytes to checked columns."""

from collections.abc import Sequence
from operator import attrgetter

import msgspec

from engine.events.check import Decoded, check
from engine.events.parse import parse_json
from engine.events.schema import EVENT_TYPES

_DECODERS = {kind: msgspec.json.Decoder(type_).decode for kind, type_ in EVENT_TYPES.items()}


def decode(kind: str, values: Sequence[bytes | None], now_ms: int) -> Decoded:
    events, positions, rejects = parse_json(_DECODERS[kind], values)
    names = EVENT_TYPES[kind].__struct_fields__
    fields = {name: list(map(attrgetter(name), events)) for name in names}
    return check(kind, fields, positions, now_ms).refusing(rejects)
