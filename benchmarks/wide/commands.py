"""Commands, each as a whole process on the embedded back end."""

import gzip
import io
from collections.abc import Callable
from pathlib import Path

import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from benchmarks.throughput.events import ARMS, Traffic, Workload
from benchmarks.wide.inputs import CAMPAIGNS, backfilled, crowded, events, write_json
from benchmarks.wide.timing import SCALES, Cost, command_cost, show

SEND_ROWS = 50_000


def start_up(root: Path) -> None:
    show("--help", command_cost("", "--help", repeats=3))
    for words in ("status campaign-7", "status", "status --json", "policy campaign-7", "policy"):
        flags = {scale: crowded(root, scale).flags for scale in SCALES}
        costs = [
            command_cost(
                f"{CAMPAIGNS * scale:,} campaigns", *words.split(), *flags[scale], repeats=2
            )
            for scale in SCALES
        ]
        show(words.replace("campaign-7", "CAMPAIGN"), *costs)


def send(root: Path) -> None:
    costs: dict[str, list[Cost]] = {}
    for scale in SCALES:
        values = events(Traffic(Workload()), SEND_ROWS * scale)["impressions"].values
        for suffix, path in _write_formats(root, b"\n".join(values)).items():
            data = root / f"send-{scale}-{suffix}"
            cost = command_cost(
                f"{len(values):,} rows", "send", "impressions", path, "--data", data
            )
            costs.setdefault(suffix, []).append(cost)
    for suffix, pair in costs.items():
        show(f"send .{suffix}", *pair)


def _write_formats(root: Path, lines: bytes) -> dict[str, Path]:
    paths = {it: root / f"events.{it}" for it in ("jsonl", "jsonl.gz", "csv", "parquet")}
    paths["jsonl"].write_bytes(lines)
    paths["jsonl.gz"].write_bytes(gzip.compress(lines, 1))
    table = pyarrow.json.read_json(io.BytesIO(lines))
    pyarrow.parquet.write_table(table, paths["parquet"])
    pyarrow.csv.write_csv(table.drop_columns("candidates").flatten(), paths["csv"])
    return paths


def backfill(root: Path) -> None:
    show("run --until-idle", *(backfilled(root, scale)[1] for scale in SCALES))


def offline(root: Path) -> None:
    def on_engine(name: str, words: Callable[[int], list[object]]) -> None:
        costs = []
        for scale in SCALES:
            engine, backfill = backfilled(root, scale)
            costs.append(command_cost(backfill.size, *words(scale), *engine.flags))
        show(name, *costs)

    def log(scale: int) -> Path:
        return root / f"log-{scale}.parquet"

    target, one = root / "target.csv", ["--campaign", "campaign-0", "--horizon", "1m"]
    target.write_text("arm,probability\n" + "".join(f"{arm},0.1\n" for arm in ARMS))
    learner = write_json(root / "learner.json", {"campaigns": {"new": {"arms": ARMS}}})
    on_engine("export", lambda scale: ["export", log(scale)])
    on_engine("report", lambda _: ["report", *one])
    on_engine("evaluate the topic", lambda _: ["evaluate", *one, "--target", target])
    on_engine("evaluate a learner", lambda _: ["evaluate", *one, "--target", learner])
    on_engine("evaluate Parquet", lambda scale: ["evaluate", log(scale), *one, "--target", target])


def simulate(root: Path) -> None:
    campaign = {"arms": ARMS, "context": {"device": "category"}}
    campaigns = write_json(root / "simulated.json", {"campaigns": {"learner": campaign}})
    arms = {arm: {"click_rate": 0.02 + 0.002 * at} for at, arm in enumerate(ARMS)}
    costs = []
    for scale in SCALES:
        world = {"duration": f"{2 * scale}d", "update": "3h", "requests": 2000, "arms": arms}
        world["context"] = {"device": {"ios": 1, "android": 2}}
        path = write_json(root / "world.json", {"world": world})
        words = ["simulate", campaigns, "--world", path, "--runs", 2]
        costs.append(command_cost(f"{32 * scale} updates", *words))
    show("simulate", *costs)
