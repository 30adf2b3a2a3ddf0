"""What the timings share, each made when it is first needed."""

import time
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from benchmarks.regret.worlds import WINDOWS, Trial, campaign_for
from benchmarks.throughput.events import Records, Traffic, Workload
from benchmarks.throughput.scenarios import Scenario
from benchmarks.throughput.worker import check_status
from benchmarks.wide.timing import Cost, command_cost
from engine.simulation.player import CampaignPlayer
from evaluation.worlds import World, play
from policies.settings import DAY_MS, HOUR_MS
from tests.gateway.support import publish
from tests.support.cli import Engine

BACKFILL_EVENTS = 100_000
CAMPAIGNS = 100


def events(traffic: Traffic, count: int) -> dict[str, Records]:
    """Spread over the last two days."""
    end_ms = time.time() * 1000 - HOUR_MS
    return traffic.next(traffic.impressions_for(count), end_ms - 2 * DAY_MS, end_ms)


@cache
def backfilled(root: Path, scale: int) -> tuple[Engine, Cost]:
    """An embedded engine with two archived campaigns, and what its backfill cost."""
    (folder := root / f"backfill-{scale}").mkdir()
    engine, workload = Engine(folder), Workload(campaigns=2)
    engine.apply(**Scenario(workload, campaign={"archive": True}).campaigns())
    traffic = Traffic(workload)
    for kind, records in events(traffic, BACKFILL_EVENTS * scale).items():
        engine.send(kind, records.values)
    cost = command_cost(f"{traffic.events:,} events", "run", "--until-idle", *engine.flags)
    check_status(engine.status(), traffic)
    return engine, cost


@cache
def crowded(root: Path, scale: int) -> Engine:
    """An engine with many copies of the status and policy that a backfill ended in."""
    source, _ = backfilled(root, 1)
    engine = Engine(root / f"crowded-{scale}")
    names = [f"campaign-{number}" for number in range(CAMPAIGNS * scale)]
    for topic in (engine.topics.policies, engine.topics.status):
        document = source.documents(topic)["campaign-0"]
        renamed = [{"campaign": it} if "campaign" in document else {} for it in names]
        publish(
            engine, topic, **{it: document | new for it, new in zip(names, renamed, strict=True)}
        )
    return engine


@cache
def played(scale: int) -> CampaignPlayer:
    """Ten arms after two days of traffic, in a world where the winner varies by context."""
    contexts, random = 200 * scale, np.random.default_rng(0)
    world = World(
        tuple(f"arm-{arm}" for arm in range(10)),
        steps=4,
        requests=100 * contexts,
        step_ms=12 * HOUR_MS,
        click_rates=0.1 * np.exp(0.5 * random.standard_normal((contexts, 10))).clip(max=5),
        contexts=tuple({"device": f"d{at % 5}", "site": f"s{at // 5}"} for at in range(contexts)),
    )
    player = CampaignPlayer(campaign_for(Trial(world)), world, seed=0)
    play(world, player, "clicks", WINDOWS, seed=0)
    return player


def write_json(path: Path, document: Any) -> Path:
    path.write_bytes(orjson.dumps(document))
    return path
