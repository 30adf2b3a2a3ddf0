"""What is kept of an event that was refused."""

import base64

import orjson

from streams.topics import Record

# Above the limit on events, and small enough that escaping it stays within a record.
MAX_KEPT_BYTES = 128 << 10


def dead_letter(
    topic: str, partition: int, offset: int, value: bytes | None, reason: str
) -> Record:
    letter: dict[str, object] = {
        "topic": topic,
        "partition": partition,
        "offset": offset,
        "reason": reason,
    }
    if value and len(value) > MAX_KEPT_BYTES:
        letter["truncated_from"], value = len(value), value[:MAX_KEPT_BYTES]
    try:
        letter["value"] = None if value is None else value.decode()
    except UnicodeDecodeError:
        letter["value_base64"] = base64.b64encode(value or b"").decode()
    return f"{topic}/{partition}/{offset}".encode(), orjson.dumps(letter)
