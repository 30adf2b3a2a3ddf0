"""Wall time and peak memory of whole processes, on one Parquet log."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

HERE = Path(__file__).parent
PEER_PYTHON = HERE.parents[1] / ".venv-obp" / "bin" / "python"  # from `make bench-evaluate`
ARMS = 34  # as in the Open Bandit Dataset's men's campaign
ROW_GROUP = 1_000_000
RESAMPLES = 100  # the default of OffPolicyEvaluation; its estimators alone default to 10,000


def write_log(folder: Path, rows: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    logging, target = rng.dirichlet(np.full(ARMS, 5.0), 2)
    rates = rng.uniform(0.005, 0.03, ARMS)
    schema = pa.schema({"arm": pa.int64(), "reward": pa.int64(), "propensity": pa.float64()})
    with pq.ParquetWriter(folder / "log.parquet", schema) as writer:
        for start in range(0, rows, ROW_GROUP):
            arms = rng.choice(ARMS, min(ROW_GROUP, rows - start), p=logging)
            rewards = (rng.random(len(arms)) < rates[arms]).astype(np.int64)
            writer.write_table(pa.table([arms, rewards, logging[arms]], schema=schema))
    lines = "".join(f"{arm},{chance!r}\n" for arm, chance in enumerate(target.tolist()))
    (folder / "target.csv").write_text("arm,probability\n" + lines)


def measured(title: str, command: list, runs: int) -> tuple[float, float, dict]:
    """The run of median time, so that neither side pays for filling a cache."""
    return sorted((_run(title, command) for _ in range(runs)), key=lambda it: it[0])[runs // 2]


def _run(title: str, command: list) -> tuple[float, float, dict]:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed")
    seconds = time.perf_counter() - started
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{title:44}{seconds:8.2f} s{cpu:8.2f} s of CPU{megabytes:8.0f} MB", flush=True)
    return seconds, megabytes, json.loads(output)


def report(rows: int, resamples: int | None = None) -> None:
    """Without `resamples`, obp is not run."""
    with tempfile.TemporaryDirectory() as name:
        log, target = Path(name, "log.parquet"), Path(name, "target.csv")
        # Elsewhere, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(write_log, Path(name), rows).result()
        print(f"{rows:,} rows of Parquet, {ARMS} arms")
        command = [Path(sys.executable).with_name("banditstream"), "evaluate", log, "--json"]
        runs = 1 if resamples is None else 3
        seconds, memory, ours = measured(
            "banditstream, every estimator", [*command, "--target", target], runs
        )
        if resamples is None:
            return
        peer = [PEER_PYTHON, HERE / "peer.py", log, target, str(resamples)]
        title = f"obp, three estimators, {resamples:,} resamples"
        peer_seconds, peer_memory, theirs = measured(title, peer, runs)
    for estimator, tolerance in {"ipw": 1e-9, "snipw": 1e-9, "dr": 1e-3}.items():
        values = [it["estimates"][estimator]["value"] for it in (ours, theirs)]
        if abs(values[0] - values[1]) > tolerance:  # only our dr is cross-fitted
            sys.exit(f"{estimator} differs: {values}")
    print(f"obp took {theirs['seconds']:.2f} s of that after its imports")
    print(
        f"{peer_seconds / seconds:.1f} times as fast, in {memory / peer_memory:.0%} of the memory"
    )
