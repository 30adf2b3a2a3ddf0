"""Makes a partition's totals known, to `status` and to Prometheus."""

from engine import metrics
from engine.stages.stored import Stored
from engine.stages.totals import Totals
from engine.topics import Topics
from streams.stage import Outbox


def publish_totals(totals: Stored[Totals], key: str, topics: Topics, out: Outbox) -> None:
    if changed := totals.save():
        out.send(topics.totals.name, 0, [(key.encode(), changed)])
    metrics.observe_totals(key, totals.value)
