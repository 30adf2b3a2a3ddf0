"""What the back ends measure. Labels are topic names, so they are few."""

from prometheus_client import Counter, Gauge, Histogram

RECORDS = Counter("banditstream_records", "Input records committed.", ["topic"])
COMMIT_SECONDS = Histogram("banditstream_commit_seconds", "From a step to its commit.", ["topic"])
RESTORE_SECONDS = Histogram(
    "banditstream_restore_seconds",
    "From taking a partition to being ready for its input.",
    ["topic"],
    buckets=(0.1, 1, 10, 60, 600),
)
REPLAYED = Counter("banditstream_replayed_records", "Changelog records replayed.", ["topic"])
RESTARTS = Counter("banditstream_partition_restarts", "Recoveries from a fault.", ["topic"])
LAG = Gauge("banditstream_lag_offsets", "Offsets yet to be committed.", ["topic", "partition"])
