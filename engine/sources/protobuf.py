"""Protobuf messages, of which only the mapped fields become objects."""

import base64
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from operator import attrgetter
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError, Message

from engine.sources.paths import Step
from engine.sources.registry import Schema

_BUILT_IN = "google/protobuf/"


def reader(schemas: dict[str, Schema]) -> Callable[[bytes], Any]:
    pool = descriptor_pool.DescriptorPool()
    for name, schema in schemas.items():
        if "{" in schema.schema:
            raise ValueError("it came as .proto text; the registry must honour ?format=serialized")
        if not name.startswith(_BUILT_IN):
            file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(schema.schema))
            file.name = name or "(value)"
            _add(pool, file)
    classes = dict(
        _classes(pool, f"{file.package}." if file.package else "", file.message_type, ())
    )
    by_prefix = {_index_bytes(indexes): found for indexes, found in classes.items()}
    by_prefix[b"\0"] = classes[(0,)]  # short for the first message
    lengths = sorted(set(map(len, by_prefix)))

    def read(body: bytes) -> Message:
        for length in lengths:
            if found := by_prefix.get(body[:length]):
                try:
                    return found.FromString(body[length:])
                except DecodeError as error:
                    raise ValueError(f"it does not fit its Protobuf schema: {error}") from None
        raise ValueError("it names a message that its Protobuf schema lacks")

    return read


def _add(pool: Any, file: descriptor_pb2.FileDescriptorProto) -> None:
    """Registries leave Google's own files out of a schema's references."""
    for name in file.dependency:
        if name.startswith(_BUILT_IN):
            module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
            _add(
                pool, descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
            )
    pool.Add(file)


def _classes(pool: Any, scope: str, messages: Any, indexes: tuple[int, ...]) -> Any:
    for index, message in enumerate(messages):
        name, place = scope + message.name, (*indexes, index)
        yield place, message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        yield from _classes(pool, f"{name}.", message.nested_type, place)


def _index_bytes(indexes: tuple[int, ...]) -> bytes:
    """Their count and each of them, as zigzag varints: how a value names its message."""
    encoded = bytearray()
    for number in (len(indexes), *indexes):
        number *= 2
        while number >= 0x80:
            encoded.append(number & 0x7F | 0x80)
            number >>= 7
        encoded.append(number)
    return bytes(encoded)


@lru_cache(maxsize=1 << 12)
def getter(type_: type, step: Step) -> Callable[[Any], Any] | None:
    """Reads a field from messages of this type, giving None where it is not set."""
    if not issubclass(type_, Message):
        return None
    descriptor: Any = type_.DESCRIPTOR
    field = descriptor.fields_by_name.get(step) if isinstance(step, str) else None
    if field is None:
        return lambda _: None
    name, get, convert = field.name, attrgetter(field.name), _converter(field)
    if field.message_type and field.message_type.GetOptions().map_entry:
        convert = _converter(field.message_type.fields_by_name["value"])
        return lambda message: {str(key): convert(it) for key, it in get(message).items()}
    if field.is_repeated:
        return lambda message: list(map(convert, get(message))) or None
    if field.has_presence:
        return lambda message: convert(get(message)) if message.HasField(name) else None
    return get if convert is _itself else lambda message: convert(get(message))


def _converter(field: Any) -> Callable[[Any], Any]:
    if field.enum_type:
        names = {it.number: it.name for it in field.enum_type.values}
        return lambda number: names.get(number, number)
    if field.message_type and field.message_type.file.name.startswith(_BUILT_IN):
        return plain
    return _itself


def _itself(value: Any) -> Any:
    return value


def plain(value: Any) -> Any:
    """What Protobuf's JSON mapping makes of a message; None if it has no such form."""
    try:
        return json_format.MessageToDict(value, preserving_proto_field_name=True)
    except (json_format.Error, ValueError, TypeError, AttributeError):
        return None
