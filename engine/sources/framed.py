"""Values in Schema Registry's framing. Each names its schema, which may change at any record."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from engine.events.parse import Parsed, parse_each, within_size
from engine.sources import avro, protobuf
from engine.sources.json_format import FRAME_BYTES
from engine.sources.paths import Step, child
from engine.sources.registry import Registry, Schema, Schemas

Reader = Callable[[bytes], Any]

_READERS = {"AVRO": avro.reader, "PROTOBUF": protobuf.reader}


class FramedFormat:
    def __init__(self, registry: Registry) -> None:
        self._schemas = Schemas(registry, _reader)

    def parse(self, values: Sequence[bytes | None]) -> Iterator[Parsed]:
        frames = {it[:FRAME_BYTES] for it in values if it and not it[0] and len(it) >= FRAME_BYTES}
        found = self._schemas.get([int.from_bytes(frame) for frame in frames])
        readers = {frame: found[int.from_bytes(frame)] for frame in frames}

        def read(value: bytes | None) -> Any:
            value = within_size(value)
            frame = value[:FRAME_BYTES]
            if reader := readers.get(frame):
                return reader(value[FRAME_BYTES:])
            if frame in readers:
                raise ValueError(f"the registry has no schema {int.from_bytes(frame)}")
            raise ValueError("it does not start with a zero and a schema's id")

        return parse_each(read, values)

    def children(self, parents: list[Any], step: Step) -> list[Any]:
        types = set(map(type, parents))
        getters = {it: protobuf.getter(it, step) for it in types}
        if types == {dict}:
            return [parent.get(step) for parent in parents]
        if len(types) == 1 and (getter := getters[types.pop()]):
            return list(map(getter, parents))
        return [
            getter(parent) if (getter := getters[type(parent)]) else child(parent, step)
            for parent in parents
        ]

    def plain(self, values: list[Any]) -> list[Any]:
        if bytes in set(map(type, values)):
            values = [_text(it) if isinstance(it, bytes) else it for it in values]
        return msgspec.to_builtins(values, enc_hook=protobuf.plain)


def _reader(schemas: dict[str, Schema]) -> Reader:
    if schemas[""].type not in _READERS:
        raise ValueError(
            f"it is of type {schemas[''].type}; set the source's format to json-schema"
        )
    return _READERS[schemas[""].type](schemas)


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
