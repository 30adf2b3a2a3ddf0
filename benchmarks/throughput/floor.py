"""The floor: fetches every event with the worker's consumer, parses it with Arrow, and no more."""

import asyncio
import sys
from contextlib import aclosing

import pyarrow as pa
import pyarrow.json
from aiokafka import TopicPartition

from engine.events.kinds import KINDS
from streams.kafka import reader
from streams.kafka.connection import Connection

_EVENT = [("id", pa.string()), ("ts", pa.int64())]
_FIELDS = {
    "impressions": [
        *_EVENT,
        *((name, pa.string()) for name in ("campaign", "arm", "slice")),
        ("context", pa.struct([("device", pa.string()), ("site", pa.string())])),
        ("propensity", pa.float64()),
        ("version", pa.int64()),
        ("candidates", pa.list_(pa.string())),
    ],
    "clicks": _EVENT,
    "conversions": [*_EVENT, ("value", pa.float64()), ("conversion_id", pa.string())],
}


def parse(kind: str, values: list[bytes]) -> pa.Table:
    lines = b"\n".join(values)
    return pyarrow.json.read_json(
        pa.BufferReader(lines),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
        pyarrow.json.ParseOptions(pa.schema(_FIELDS[kind]), unexpected_field_behavior="ignore"),
    )


async def main(address: str, prefix: str, partitions: int, events: int) -> None:
    starts = {TopicPartition(f"{prefix}.{it}", at): 0 for it in KINDS for at in range(partitions)}
    parsed = 0
    async with aclosing(reader.follow(Connection(address), starts)) as fetches:
        async for chunks in fetches:
            for partition, chunk in chunks.items():
                parsed += len(parse(partition.topic.rpartition(".")[2], chunk.values))
            print("progress", parsed, flush=True)
            if parsed == events:
                print("all committed", flush=True)
                return


if __name__ == "__main__":
    address, prefix, _, _, partitions, events = sys.argv[1:]
    asyncio.run(main(address, prefix, int(partitions), int(events)))
