"""Grows one worker from 2 to 20 million pending decisions, then restores it.

Needs Linux, Java and about 10 GB of disk. Exits with 1 if a target is missed.
"""

import shutil
import tempfile
import time
from pathlib import Path

import click

from benchmarks.size.feed import CAMPAIGNS, Feed
from benchmarks.size.probe import Effort, probed_worker
from deploy.kafka.broker import Broker
from engine.backend import DEFAULT_PARTITIONS
from engine.memory import TRIM_SECONDS
from tests.support.cli import Engine

MAX_MEMORY_BYTES = 24
MIN_THROUGHPUT_KEPT = 0.75
MIN_RESTORED_PER_SECOND = 1_000_000


def bytes_in(folder: Path, pattern: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(pattern))


def measure(engine: Engine, broker: Broker, small: int, large: int) -> dict[str, bool]:
    """Prints each figure, and returns whether each target is met."""
    burst, blocks = small // 2, engine.topics.blocks
    total = large + burst
    feed = Feed(engine.backend, total)
    # So that the measured worker has no code to compile.
    feed.send_up_to(small // 20)
    engine.run()
    memory, rates = {}, {}
    with probed_worker(engine) as worker:

        def grow(pending: int) -> Effort:
            feed.send_up_to(pending)
            return worker.work_up_to(pending)

        for size in (small, large):
            backlog = size - burst - feed.sent
            peak = grow(size - burst).peak_bytes
            click.echo(f"a backlog of {backlog:,}: at most {peak / 1e6:,.0f} MB of memory")
            seconds = grow(size).cpu_seconds
            time.sleep(2 * TRIM_SECONDS)
            memory[size] = worker.resident_bytes()
            rates[size] = 2 * burst / (seconds + grow(size + burst).cpu_seconds)
            click.echo(
                f"{size:,} pending: {memory[size] / 1e6:,.0f} MB of memory, "
                f"{rates[size]:,.0f} impressions per CPU-second"
            )
    slope, kept = (memory[large] - memory[small]) / (large - small), rates[large] / rates[small]
    disk = bytes_in(engine.backend.data, f"**/{blocks.name}-*/*.sst")
    changelog = bytes_in(broker.folder, f"data/{engine.topics.changelogs[blocks].name}-*/*.log")
    click.echo(f"memory per pending decision: {slope:.1f} bytes")
    click.echo(f"disk per pending decision: {disk / total:.0f} bytes")
    click.echo(f"changelog per pending decision: {changelog / total:.0f} bytes")
    click.echo(f"throughput kept: {kept:.0%}")

    for state in ("intact", "empty"):
        if state == "empty":
            shutil.rmtree(engine.backend.data)
        with probed_worker(engine) as worker:
            seconds = worker.restore_seconds(blocks.name, blocks.partitions)
            cpu_seconds = worker.cpu_seconds()
            replayed = sum(worker.samples("banditstream_replayed_records_total", blocks.name))
            worker.work_up_to(total)
        click.echo(
            f"restart on an {state} disk: {seconds:.1f} s, {total / seconds:,.0f} decisions a "
            f"second, {replayed:,.0f} changelog records replayed; "
            f"{cpu_seconds:.1f} CPU-seconds since the process began"
        )
    return {
        "memory": slope <= MAX_MEMORY_BYTES,
        "throughput": kept >= MIN_THROUGHPUT_KEPT,
        "restore": total / seconds >= MIN_RESTORED_PER_SECOND,
    }


@click.command(help=__doc__)
@click.option("--small", default=2_000_000, show_default=True, help="Pending decisions at first.")
@click.option("--large", default=20_000_000, show_default=True, help="And at last.")
@click.option("--trial", is_flag=True, help="A fifth of the size, and no verdict.")
def main(small: int, large: int, trial: bool) -> None:
    if large <= 2 * small:
        raise click.UsageError("--large must be over twice --small")
    if trial:
        small, large = small // 5, large // 5
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(Path(folder) / "kafka")
        broker.start()
        try:
            engine = Engine(Path(folder), broker.address, partitions=DEFAULT_PARTITIONS)
            engine.apply(**CAMPAIGNS)
            met = measure(engine, broker, small, large)
        finally:
            broker.kill()
    if not trial and (missed := [name for name in met if not met[name]]):
        raise click.ClickException(f"missed the target for {' and '.join(missed)}")


if __name__ == "__main__":
    main()
