"""Requests served by the real client from the engine's own document, with known rates."""

import numpy as np

from banditstream import Client
from tests.support.cli import Engine
from tests.support.reference import HOUR
from tests.support.traffic import START

DEVICES = ({"device": "ios"}, {"device": "android"})


class Shoppers:
    """`rates` gives each arm's click rate, or a pair of them for the two devices."""

    def __init__(self, rates, seed=0, campaign="spring"):
        self.rates, self.campaign, self.now_ms = rates, campaign, START
        self.rng, self.served = np.random.default_rng(seed), 0

    def visit(self, document, count, *, span=HOUR, users=None, ios=0.5, times=1.0, offers=None):
        client, rng, events = Client.from_documents([document]), self.rng, []
        devices, luck = (rng.random(count) >= ios).astype(int), rng.random(count)
        people = rng.integers(users or 1, size=count).tolist()
        picks = rng.integers(len(offers or [0]), size=count).tolist()
        for at, device in enumerate(devices.tolist()):
            ts = self.now_ms + span * at // count
            choice = client.choose(
                self.campaign,
                id=f"{self.campaign}-{self.served + at}",
                context=DEVICES[device],
                user=users and f"u{people[at]}",
                candidates=offers and offers[picks[at]],
            )
            events.append(("impressions", choice.impression() | {"ts": ts}))
            rate = self.rates[choice.arm]
            if luck[at] < times * (rate[device] if isinstance(rate, tuple) else rate):
                events.append(("clicks", {"id": events[-1][1]["id"], "ts": ts + 2000}))
        self.now_ms, self.served = self.now_ms + span, self.served + count
        return events

    def play(self, rig, rounds, count, keep=lambda event: True, **options):
        """Returns the campaign's status."""
        for _ in range(rounds):
            rig.feed()
            events = self.visit(self.document(rig), count, **options)
            rig.feed([it for it in events if keep(it[1])])
        return rig.status()["campaigns"][self.campaign]

    def document(self, rig):
        return rig.documents(rig.topics.policies)[self.campaign]


def commands(folder):
    """The command line, on what a rig has left in this folder."""
    engine = Engine(folder)
    engine.flags = ["--data", str(folder)]
    return engine
