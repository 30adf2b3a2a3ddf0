import random
import subprocess
import sys
from collections import Counter

import pytest

from banditstream import Client
from tests.support import producers
from tests.support.cli import wait_for

RATES = {
    "phone": {"red": 0.10, "blue": 0.04, "green": 0.04},
    "tablet": {"red": 0.04, "blue": 0.10, "green": 0.04},
    "desktop": {"red": 0.04, "blue": 0.04, "green": 0.10},
}

# The campaign's name and the visits' ids decide every draw, and --seed fixes neither.
SEEDED_DEMO = """
from types import SimpleNamespace

import engine.cli.demo, engine.cli.main, engine.demo

engine.cli.demo.time = SimpleNamespace(strftime=lambda _: "demo-1")
engine.demo.secrets = SimpleNamespace(token_hex=lambda _: "run")
engine.cli.main.main(["demo"])
"""


@pytest.mark.kafka
def test_traffic_moves_to_the_best_arm_of_each_context(kafka_engine, kafka, prefix):
    engine, dice = kafka_engine, random.Random(5)
    engine.apply(spring={"arms": ["red", "blue", "green"], "context": {"device": "category"}})
    producer = producers.producer(kafka.address)
    sent = Counter()

    def client_has_all_that_was_sent():
        # A newer version alone may rest on a round's impressions, and not yet on its clicks.
        status = engine.status()["campaigns"]["spring"]
        counted = {kind: sum(arm[kind] for arm in status["arms"].values()) for kind in sent}
        return counted == sent and client.health("spring").version >= status["version"]

    with engine.running("--linger", "100ms"), Client.from_kafka(kafka.address, prefix) as client:
        wait_for(lambda: client.campaigns)
        for round_ in range(8):
            devices = [*RATES] * 500
            choices = [
                client.choose("spring", id=f"{round_}-{n}", context={"device": device})
                for n, device in enumerate(devices)
            ]
            shown = [choice.impression() for choice in choices]
            clicked = [
                it for it in shown if dice.random() < RATES[it["context"]["device"]][it["arm"]]
            ]
            producers.produce(producer, f"{prefix}.impressions", shown)
            producers.produce(producer, f"{prefix}.clicks", clicked)
            sent.update(impressions=len(shown), clicks=len(clicked))
            wait_for(client_has_all_that_was_sent)
    for device, rates in RATES.items():
        served = [it["arm"] for it in shown if it["context"]["device"] == device]
        assert served.count(max(rates, key=rates.get)) > 0.85 * len(served)


def test_the_demo_beats_an_even_split_and_leaves_nothing_behind(tmp_path):
    words = [sys.executable, "-c", SEEDED_DEMO]
    result = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout.split("a gain of ")[1].split("%")[0]) > 20
    assert not list(tmp_path.iterdir())
