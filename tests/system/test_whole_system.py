"""A Go bidder and a JavaScript client, through a gateway and two workers, on real Kafka."""

import json
import shutil
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from confluent_kafka import Producer

from tests.gateway.support import compile_js, request, require, wait_until_ready
from tests.support.cli import reserved_port, wait_for

HERE = Path(__file__).parent
# Generous, for a busy machine. benchmarks/pause.py holds the engine to the real bound.
PAUSE_MS = 15_000


@pytest.fixture
def programs(tmp_path):
    subprocess.run([require("go"), "build", "-o", tmp_path / "go"], cwd=HERE / "bidder", check=True)
    js = shutil.copytree(HERE.parents[1] / "clients/js", tmp_path / "js")
    compile_js(js)
    edge = [require("node"), HERE / "edge.mjs", js / "dist/index.js"]
    return {"go": [tmp_path / "go"], "js": edge}


def now_ms():
    return time.time_ns() // 1_000_000


@pytest.mark.kafka
def test_a_pause_holds_and_no_choice_fails_while_processes_die(kafka_engine, kafka, programs):
    engine, port = kafka_engine, reserved_port()
    url = f"http://127.0.0.1:{port}"
    outputs = [engine.folder / f"{name}.jsonl" for name in programs]

    def reported(output, kind="impressions"):
        whole_lines = output.read_text().split("\n")[:-1]
        return [event for line in whole_lines for event in json.loads(line)[kind] or ()]

    def each_reports(condition):
        return all(any(map(condition, reported(output))) for output in outputs)

    def status():
        return request(url, "/v1/campaign?name=spring").json()

    def counts(kind):
        return Counter({name: arm[kind] for name, arm in status()["arms"].items()})

    engine.apply(spring={"arms": ["red", "blue", "green"]})
    with ExitStack() as stack:

        def start_worker():
            return stack.enter_context(engine.running("--session-timeout", "6s"))

        def start_gateway():
            process = stack.enter_context(engine.running("--port", port, command="serve"))
            wait_until_ready(url)
            return process

        worker, _, gateway = start_worker(), start_worker(), start_gateway()
        wait_for(lambda: status().get("version"), what="the first policy")
        clients = []
        for words, output in zip(programs.values(), outputs, strict=True):
            out = stack.enter_context(output.open("wb"))
            clients.append(subprocess.Popen([*words, url], stdin=subprocess.PIPE, stdout=out))
            stack.callback(clients[-1].kill)
        wait_for(
            lambda: each_reports(lambda it: it["arm"] == "red" and it["propensity"] > 0.9),
            what="both clients to favour the best arm",
        )

        producer = Producer({"bootstrap.servers": kafka.address})
        record = {"arms": {"red": {"paused": True}, "blue": {}, "green": {}}}
        producer.produce(engine.topics.campaigns.name, json.dumps(record), "spring")
        assert producer.flush(30) == 0
        asked_ms = now_ms()
        wait_for(lambda: each_reports(lambda it: "red" not in it["candidates"]), what="the pause")
        paused_ms = now_ms()
        assert paused_ms - asked_ms < PAUSE_MS

        for process in (gateway, worker):
            process.kill()
            process.wait()
        killed_ms = now_ms()
        start_worker()
        start_gateway()
        back_ms, version = now_ms(), status()["version"]
        wait_for(lambda: each_reports(lambda it: it["version"] > version), what="a newer policy")

        for client in clients:
            client.stdin.close()
        assert [client.wait(60) for client in clients] == [0, 0]  # a failed choice ends a client
        for output in outputs:
            shown = reported(output)
            assert any(killed_ms < it["ts"] < back_ms for it in shown)
            assert not any(it["arm"] == "red" and it["ts"] > paused_ms for it in shown)
            assert [it["version"] for it in shown] == sorted(it["version"] for it in shown)

        arms = {it["id"]: it["arm"] for output in outputs for it in reported(output)}
        for kind in ("impressions", "clicks"):
            sent = Counter(arms[it["id"]] for output in outputs for it in reported(output, kind))
            wait_for(lambda kind=kind, sent=sent: counts(kind) == sent, what=f"exact {kind}")
