"""Banditstream's own worker, run as users run it, with every default."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import orjson

from benchmarks.throughput.cluster import PARTITIONS, Cluster, Dataset
from benchmarks.throughput.events import ARMS, Traffic
from benchmarks.throughput.meter import Measurement, RunError, children, measure
from benchmarks.throughput.scenarios import Scenario
from benchmarks.throughput.shapes import registry_url
from engine.events.kinds import KINDS
from tests.support.cli import Engine


def install(cluster: Cluster, dataset: Dataset, scenario: Scenario, folder: Path) -> Engine:
    # A source cannot be one of the engine's own topics.
    prefix = dataset.prefix + ("-engine" if "sources" in scenario.config else "")
    engine = Engine(folder, cluster.address, prefix, PARTITIONS)
    if scenario.config:
        config, text = folder / "config.json", orjson.dumps(scenario.config).decode()
        config.write_text(
            text.replace("PREFIX", dataset.prefix).replace("REGISTRY", registry_url())
        )
        engine.flags += ["--config", str(config)]
    engine.apply(**scenario.campaigns())
    return engine


def command(engine: Engine, *flags: str, python: Sequence[str] = ()) -> list[str]:
    start = "from engine.cli.main import main; main()"
    script = engine.folder / "start.py"
    script.write_text(start)
    return [*(python or [sys.executable]), str(script), "run", *flags, *engine.flags]


def run_worker(
    cluster: Cluster,
    dataset: Dataset,
    scenario: Scenario,
    folder: Path,
    warm_up: float,
    python: Sequence[str] = (),
) -> Measurement:
    engine = install(cluster, dataset, scenario, folder)
    commands = [command(engine, "--until-idle", python=python)] * scenario.workers
    watch = cluster.watch(engine.backend.group, dataset.topics)
    with watch as committed, children(commands, folder) as running:
        # Progress is that of ingest, so what the later stages still owe counts against the worker.
        measurement = measure(
            running,
            cluster.process,
            committed,
            "Up to date.",
            dataset.traffic.events,
            warm_up,
        )
        for child in running:
            child.wait()
    check_status(engine.status(), dataset.traffic)
    return measurement


def check_status(status: dict, traffic: Traffic) -> None:
    counts = np.zeros_like(traffic.counts)
    for place, name in enumerate(traffic.workload.campaign_names):
        arms = status["campaigns"][name]["arms"]
        counts[:, place] = [[arms[arm][kind] for arm in ARMS] for kind in KINDS]
    check_counts(counts, traffic)
    fates = status["events"].values()
    received, invalid = (sum(it[fate] for it in fates) for fate in ("received", "invalid"))
    if (received, invalid) != (traffic.events, traffic.bad):
        raise RunError(
            f"{received:,} events received and {invalid:,} invalid, "
            f"where {traffic.events:,} were sent and {traffic.bad:,} are bad"
        )


def check_counts(counts: np.ndarray, traffic: Traffic) -> None:
    """`counts` is kinds × campaigns × arms, and may stop after the first kinds."""
    expected = traffic.counts[: len(counts)]
    if wrong := int((counts != expected).sum()):
        totals = f"{counts.sum((1, 2)).tolist()}, not {expected.sum((1, 2)).tolist()}"
        raise RunError(f"{wrong} counts are wrong; the totals of each kind are {totals}")
