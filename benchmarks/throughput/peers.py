"""The applications that the worker is measured against.

Each takes `ADDRESS PREFIX NAME FOLDER PARTITIONS EVENTS`, prints `progress N` as it reads and
`all committed` at the end, and leaves its counts on a topic: the key is
`campaign|arm|device|site`, and the value a big-endian 64-bit count of each kind of event. The last
record of a key on each partition stands, and partitions add up.
"""

import re
import secrets
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.throughput.cluster import PARTITIONS, Cluster, Dataset
from benchmarks.throughput.events import ARMS, Traffic
from benchmarks.throughput.meter import Measurement, RunError, children, measure
from benchmarks.throughput.worker import check_counts
from deploy.kafka.broker import BUILD

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Peer:
    command: Callable[[], list[object]]  # builds what it needs
    counts_topic: str | None = "{name}-counts"
    kinds: int = 3  # how many kinds of event it counts


@cache
def _classpath(project: str) -> str:
    source, built = HERE / "jvm", BUILD / f"bench-{project}"
    pom, jars = source / project / "pom.xml", built / "jars"
    if not (jars / "pom.xml").exists() or (jars / "pom.xml").read_text() != pom.read_text():
        for old in jars.glob("*.jar"):
            old.unlink()
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
        subprocess.run(["mvn", "-q", "-B", "-f", pom, *goal], check=True)
        (jars / "pom.xml").write_text(pom.read_text())
    sources = [*(source / "common").glob("*.java"), *(source / project).glob("*.java")]
    subprocess.run(["javac", "-proc:none", "-cp", f"{jars}/*", "-d", built, *sources], check=True)
    return f"{built}:{jars}/*"


def _java(project: str, main: str, heap: str, *flags: str) -> Callable[[], list[object]]:
    # The parallel collector costs the least CPU, and its pauses do no harm to a backlog.
    tuning = [f"-Xms{heap}", f"-Xmx{heap}", "-XX:+UseParallelGC", *flags]
    tuning.append("-XX:+UseTransparentHugePages")
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    return lambda: ["java", *tuning, quiet, "-cp", _classpath(project), main]


def _quix() -> list[object]:
    python = BUILD.parent / ".venv-quix/bin/python"
    if not python.exists():
        raise RunError("Quix Streams is not installed; run `make .venv-quix/.ready`")
    return [python, HERE / "quix/count.py"]


# What outlives one collection is state, so copying it between survivor spaces is waste.
_STATE_LIVES_ON = ("-Xmn1g", "-XX:+AlwaysTenure")

PEERS = {
    "floor": Peer(lambda: [sys.executable, "-m", "benchmarks.throughput.floor"], None),
    "quix": Peer(_quix, "changelog__{name}--{prefix}.impressions--default", kinds=1),
    "kafka-streams": Peer(_java("kafka-streams", "StreamsJob", "1g"), "{name}-counts-changelog"),
    "flink-rocksdb": Peer(_java("flink", "FlinkJob", "1g", "-Dstate=rocksdb")),
    "flink-heap": Peer(_java("flink", "FlinkJob", "8g", "-Dstate=hashmap", *_STATE_LIVES_ON)),
}


def run_peer(
    peer: Peer, cluster: Cluster, dataset: Dataset, folder: Path, warm_up: float
) -> Measurement:
    name, traffic = f"peer-{secrets.token_hex(4)}", dataset.traffic
    cluster.create([f"{name}-counts"])
    words = [cluster.address, dataset.prefix, name, folder, PARTITIONS, traffic.events]
    with children([[*peer.command(), *words]], folder) as running:

        def progress() -> int:
            return int(["0", *re.findall(r"progress (\d+)\n", running[0].output)][-1])

        measurement = measure(
            running, cluster.process, progress, "all committed", traffic.events, warm_up
        )
    if peer.counts_topic:
        topic = peer.counts_topic.format(name=name, prefix=dataset.prefix)
        check_counts(_read_counts(cluster, topic, peer.kinds, traffic), traffic)
    return measurement


def _read_counts(cluster: Cluster, topic: str, kinds: int, traffic: Traffic) -> np.ndarray:
    counts = np.zeros_like(traffic.counts[:kinds])
    campaigns = traffic.workload.campaign_names
    records = (it for it in cluster.read(topic) if it[1].startswith(b"campaign-"))
    latest = {(partition, key): value for partition, key, value in records}
    for (_, key), value in latest.items():
        campaign, arm, *_ = key.decode().split("|")
        counts[:, campaigns.index(campaign), ARMS.index(arm)] += np.frombuffer(value, ">i8", kinds)
    return counts
