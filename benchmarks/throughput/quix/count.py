"""Quix Streams, exactly once: deduplicates events and counts impressions. It joins nothing.

Each partition keeps partial counts, which spares `group_by` its trip through the broker. The
changelog is the output.
"""

import sys

from quixstreams import Application
from quixstreams.state.rocksdb import RocksDBOptions

address, prefix, name, folder, _, events = sys.argv[1:]
app = Application(
    address,
    consumer_group=name,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=10,
    state_dir=folder,
    rocksdb_options=RocksDBOptions(bloom_filter_bits_per_key=10),
    producer_extra_config={"linger.ms": 100, "compression.type": "lz4"},
    loglevel="WARNING",
)
read = 0


def is_new(event, state):
    """State is kept by the record's key, which is the id."""
    global read
    read += 1
    if read % 10_000 == 0:
        print("progress", read, flush=True)
    if read == int(events):
        app.stop()
    if state.exists("seen"):
        return False
    state.set_bytes("seen", b"1")
    return True


def by_cell(event, key, timestamp, headers):
    context = event["context"]
    cell = f"{event['campaign']}|{event['arm']}|{context['device']}|{context['site']}"
    return event, cell.encode(), timestamp, headers


def count(event, state):
    state.set_bytes("count", (int.from_bytes(state.get_bytes("count", b"")) + 1).to_bytes(8))


def distinct(kind):
    return app.dataframe(app.topic(f"{prefix}.{kind}")).filter(is_new, stateful=True)


impressions = distinct("impressions")
impressions.__dataframe_clone__(stream=impressions.stream.add_transform(by_cell)).update(
    count, stateful=True
)
distinct("clicks")
distinct("conversions")
app.run()
print("all committed", flush=True)
