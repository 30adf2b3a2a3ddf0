"""Feature policies through the worker and the commands."""

import numpy as np
import orjson
import pytest
from click.testing import CliRunner

from banditstream import Client
from engine.cli.main import main
from tests.support.cli import Engine
from tests.support.rig import Rig
from tests.support.traffic import START

PARTS = {"image": ["sea", "city"], "button": ["buy", "look"]}


def served(document, size, rate, request=lambda rng: {}, first=0):
    """Impressions from the real client, and their clicks."""
    client, rng, events = Client.from_documents([document]), np.random.default_rng(first), []
    for number in range(first, first + size):
        choice = client.choose("spring", number, ts=START + 1000 * number, **request(rng))
        events.append(("impressions", choice.impression()))
        if rng.random() < rate(choice):
            events.append(("clicks", {"id": number, "ts": choice.ts + 500}))
    return events


def document(rig):
    return rig.documents(rig.topics.policies)["spring"]


def unversioned(rig):
    return document(rig) | {"version": 0}


def test_fatigue_is_learned_from_impressions_and_survives_a_restart(tmp_path):
    def seen(rng):
        return {"seen": dict(zip("ab", rng.integers(4, size=2).tolist(), strict=True))}

    with Rig(tmp_path, {"spring": {"arms": ["a", "b"], "fatigue": True}}) as rig:
        rig.feed()
        rig.feed(
            served(document(rig), 3000, lambda it: 0.4 * 0.5 ** it.context[f"$seen:{it.arm}"], seen)
        )
        before = unversioned(rig)
        rig.restart()
        rig.feed()
        assert unversioned(rig) == before
    client = Client.from_documents([before])
    assert client.probabilities("spring", seen={"a": 2})["b"] > 0.9
    assert client.probabilities("spring", seen={"b": 2})["a"] > 0.9


def test_a_live_campaign_changes_policy_and_keeps_what_it_has_learned(tmp_path):
    def rate(choice):
        return 0.3 if (choice.arm == "a") == (choice.context["os"] == 1) else 0.1

    def request(rng):
        return {"context": {"os": int(rng.integers(2))}}

    spec = {"arms": ["a", "b"], "context": {"os": "category"}}
    with Rig(tmp_path, {"spring": spec}) as rig:
        rig.feed()
        rig.feed(served(document(rig), 1000, rate, request))
        challenger = {"challenger": {"share": 0.5, "policy": "linucb"}}
        rig.apply({"spring": spec | {"policy": "forest", "explore": 0.5, "experiment": challenger}})
        rig.feed()
        client = Client.from_documents([document(rig)])
        for group in ("main", "challenger"):
            assert client.probabilities("spring", {"os": 1}, group=group)["a"] > 0.7
        events = served(document(rig), 600, rate, request, first=2000)
        rig.feed(events + events)
        explored = sum(
            (it.get("slice"), it.get("group")) == ("explore", "main") for _, it in events
        )
        assert rig.status()["campaigns"]["spring"]["model"]["explored"] == explored


def operated(tmp_path, spec):
    engine = Engine(tmp_path)
    engine.apply(spring=spec)
    return engine, Rig(tmp_path / "data")


def test_parts_are_reported_and_a_combination_stays_paused(tmp_path):
    engine, rig = operated(tmp_path, {"parts": PARTS})
    with rig:
        rig.feed()
        rig.feed(served(document(rig), 3000, lambda it: 0.3 if it.parts["image"] == "sea" else 0.1))
        assert "Lift by image: sea +" in engine.call("status", "spring")
        images = orjson.loads(engine.call("report", "--json"))["parts"]["options"]["image"]
        assert images["city"]["high"] < 0 < images["sea"]["low"]
        assert "sea" in engine.call("report").partition("Parts")[2]
        engine.call("pause", "spring", "button=buy|image=sea")
        engine.apply(spring={"parts": PARTS, "explore": 0.1})
        rig.feed()
        shares = Client.from_documents([document(rig)]).probabilities("spring")
    assert shares["button=look|image=sea"] > 0.9 and "button=buy|image=sea" not in shares


def test_a_shortlist_moves_to_the_best_of_many_combinations_and_can_be_frozen(tmp_path):
    def rate(choice):
        return 0.03 * 2 ** list(choice.parts.values()).count("3")

    spec = {"parts": {part: list(range(6)) for part in "abcd"}}
    engine, rig = operated(tmp_path, spec)
    with rig:
        rig.feed()
        for first in (0, 4000):
            rig.feed(served(document(rig), 4000, rate, first=first))
        before = Client.from_documents([document(rig)]).probabilities("spring")
        assert before["a=3|b=3|c=3|d=3"] > 0.8
        assert rig.status()["campaigns"]["spring"]["warnings"] == []
        engine.call("freeze", "spring")
        rig.feed(served(document(rig), 500, rate, first=8000))
        assert Client.from_documents([document(rig)]).probabilities("spring") == before
        engine.apply(spring=spec | {"exclude_parts": [{"a": 3, "b": 3}]})
        rig.feed()
        after = Client.from_documents([document(rig)]).probabilities("spring")
    assert after and not any("a=3|b=3" in arm for arm in after)


def run(folder, *words, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_bytes(orjson.dumps(content))
    paths = [str(folder / it) if "." in it else it for it in words]
    result = CliRunner().invoke(main, [*paths, "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return orjson.loads(result.stdout)


def test_simulate_has_parts_and_wear(tmp_path):
    campaigns = {"blind": {"parts": PARTS}, "rotating": {"parts": PARTS, "fatigue": True}}
    world = {"duration": "8h", "requests": 24_000, "visits": 6}
    world |= {"other_arms": {"click_rate": 0.2, "wear": 0.4}}
    world |= {"effects": [{"features": {"image": "sea"}, "times": 1.5}]}
    words = ("simulate", "c.json", "--world", "w.json", "--runs", "2")
    found = run(tmp_path, *words, c={"campaigns": campaigns}, w={"world": world})["campaigns"]
    assert found["rotating"]["gain"]["mean"] > 0.1 * found["blind"]["earned"]["mean"]


@pytest.mark.parametrize("policy", ["linear-thompson", "linucb"])
def test_evaluate_replays_a_policy_that_reads_exposure(tmp_path, policy):
    rng, lines = np.random.default_rng(3), []
    for seen, arm in zip(
        rng.integers(3, size=(5000, 2)).tolist(), rng.integers(2, size=5000), strict=True
    ):
        context = {"$seen:a": seen[0], "$seen:b": seen[1]}
        reward = int(rng.random() < 0.6 * 0.3 ** seen[arm])
        lines.append({"arm": "ab"[arm], "reward": reward, "propensity": 0.5, "context": context})
    (tmp_path / "log.jsonl").write_bytes(b"\n".join(map(orjson.dumps, lines)))
    target = {"campaigns": {"spring": {"arms": ["a", "b"], "fatigue": True, "policy": policy}}}
    found = run(tmp_path, "evaluate", "log.jsonl", "--target", "c.json", c=target)["estimates"]
    # An even split earns 0.278, and the least seen arm 0.399.
    assert 0.33 < found["ipw"]["low"] < 0.399
