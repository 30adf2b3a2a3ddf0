"""Times a pause, from its record being written until a client stops serving the arm.

    python -m benchmarks.pause [--kafka HOST:PORT]

Exits with 1 if any pause takes over two seconds, or if the backlog runs out first.
"""

import secrets
import statistics
import tempfile
import time
from pathlib import Path

import click
import orjson

from banditstream import Client
from deploy.kafka.broker import free_port
from streams.log import Log
from tests.support.cli import Engine, wait_for

TARGET_SECONDS = 2.0
BATCH = 100_000
EVENT = b'{"id":"%d","ts":%d,"campaign":"spring","arm":"red","context":{"site":"s%d"}}'


def write_backlog(engine: Engine, log: Log, events: int) -> None:
    start_ms = time.time_ns() // 1_000_000 - events
    for first in range(0, events, BATCH):
        values = [EVENT % (n, start_ms + n, n % 200) for n in range(first, first + BATCH)]
        log.append(engine.topics.events["impressions"], values)


def time_change(engine: Engine, log: Log, client: Client, paused: bool) -> float:
    record = {"arms": {"red": {"paused": paused}, "blue": {}}, "context": {"site": "category"}}
    started = time.monotonic()
    log.append(engine.topics.campaigns, [orjson.dumps(record)], [b"spring"])
    while ("red" in client.probabilities("spring")) == paused:
        if time.monotonic() - started > 60:
            raise click.ClickException("a change took over a minute")
        time.sleep(0.005)
    return time.monotonic() - started


@click.command(help=__doc__)
@click.option("--kafka", metavar="HOST:PORT", help="By default, the embedded back end.")
@click.option("--events", default=10_000_000, show_default=True, help="The size of the backlog.")
@click.option("--changes", default=10, show_default=True, help="Pauses and resumptions, in turn.")
def main(kafka: str | None, events: int, changes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        engine = Engine(Path(folder), kafka, f"pause-{secrets.token_hex(4)}", partitions=4)
        engine.apply(spring={"arms": ["red", "blue"], "context": {"site": "category"}})
        port, impressions = free_port(), engine.topics.events["impressions"]
        with engine.backend.open() as log, engine.running("--port", port, command="serve"):
            write_backlog(engine, log, events)
            with (
                engine.running(),
                Client.from_http(f"http://127.0.0.1:{port}", timeout=60) as client,
            ):
                wait_for(lambda: client.campaigns, 120, "the first policy")
                wait_for(lambda: log.lag([impressions])[impressions.name] < events, 120, "counting")
                seconds = []
                for number in range(changes):
                    took = time_change(engine, log, client, paused=number % 2 == 0)
                    backlog = log.lag([impressions])[impressions.name]
                    click.echo(f"{took:.2f} s, with {backlog:,} impressions still waiting")
                    if not backlog:
                        raise click.ClickException("the backlog ran out; raise --events")
                    seconds.append(took)
    click.echo(f"median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s")
    if max(seconds) > TARGET_SECONDS:
        raise click.ClickException(f"over the target of {TARGET_SECONDS:g} seconds")


if __name__ == "__main__":
    main()
