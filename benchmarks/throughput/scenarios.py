"""What the worker is measured on. A new scenario is one more line in `SCENARIOS`."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.throughput import shapes
from benchmarks.throughput.events import ARMS, Workload


@dataclass(frozen=True)
class Scenario:
    workload: Workload = field(default_factory=Workload)
    workers: int = 1
    campaign: dict[str, Any] = field(default_factory=dict)  # beyond the usual settings
    # For --config. PREFIX and REGISTRY are filled in.
    config: dict[str, Any] = field(default_factory=dict)

    def campaigns(self) -> dict[str, Any]:
        context = {"device": "category", "site": "category"}
        usual = {"arms": ARMS, "goal": "conversions", "context": context}
        return dict.fromkeys(self.workload.campaign_names, usual | self.campaign)


USUAL = "usual"
SCENARIOS = {
    USUAL: Scenario(),
    "1000-campaigns": Scenario(Workload(campaigns=1000)),
    "hot-campaign": Scenario(Workload(campaigns=1)),
    "four-workers": Scenario(workers=4),
    "four-workers-hot": Scenario(Workload(campaigns=1), workers=4),
    "mapped-json": Scenario(Workload(encode=shapes.as_nested_json), config=shapes.sources("json")),
    "avro": Scenario(Workload(encode=shapes.as_avro), config=shapes.sources("avro")),
    "protobuf": Scenario(Workload(encode=shapes.as_protobuf), config=shapes.sources("protobuf")),
    "by-user": Scenario(Workload(by_user=True), campaign={"advertiser": "acme"}),
    "half-bad": Scenario(Workload(bad_share=0.5)),
    "wide-events": Scenario(Workload(unknown_fields=70)),
    "candidates": Scenario(Workload(all_list_candidates=True)),
    "long-ids": Scenario(Workload(id_length=320)),
    "small-batches": Scenario(Workload(producer_batch=10)),
    "uncompressed": Scenario(Workload(codec="none")),
    "gzip": Scenario(Workload(codec="gzip")),
    "snappy": Scenario(Workload(codec="snappy")),
    "zstd": Scenario(Workload(codec="zstd")),
    "30%-clicks": Scenario(Workload(click_rate=0.3)),
}
