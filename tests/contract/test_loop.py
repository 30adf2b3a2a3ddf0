"""The contract, through the command line, on both back ends."""

import base64
import random

import orjson
import pandas as pd

from banditstream import Client
from tests.support import producers
from tests.support.cli import wait_for
from tests.support.reference import KINDS, attribute, summarise
from tests.support.traffic import CAMPAIGNS, RULES, START, of_kind, traffic


def deliver(engine, events):
    """On Kafka: half through our own producer, the rest through librdkafka, keyed and not."""
    kafka = engine.backend.kafka
    for kind, codec in zip(KINDS, ["lz4", "zstd", "gzip"], strict=True):
        share = of_kind(events, kind)
        engine.send(kind, share[::2] if kafka else share)
        if kafka:
            client = producers.producer(kafka.bootstrap, compression_type=codec)
            producers.produce(client, engine.topics.events[kind].name, share[1::4], keyed=True)
            producers.produce(client, engine.topics.events[kind].name, share[3::4])


def is_unpriceable(event):
    valued = event.get("value") and not event.get("retracted") and event.get("type") != "signup"
    return valued and event.get("currency") == "JPY"


def test_counts_fates_exploration_and_dead_letters_match_the_reference(engine):
    if engine.backend.kafka:
        names = (topic.name for topic in engine.topics.events.values())
        producers.create_topics(
            engine.backend.kafka.bootstrap, dict(zip(names, [5, 3, 1], strict=True))
        )
    engine.apply(**CAMPAIGNS)
    dice = random.Random(4)
    events = [*traffic(dice, 8_000), ("clicks", None), ("clicks", b"\xff\x00")]
    dice.shuffle(events)
    versions = []
    for half in (events[::2], events[1::2]):
        deliver(engine, half)
        status = engine.run()
        versions.append(status["campaigns"]["spring"]["version"])
    assert summarise(status, engine.documents(engine.topics.exploration)) == attribute(
        RULES, events
    )
    assert not any(status["lag"][kind] for kind in KINDS)
    assert versions[0] < versions[1]

    letters = engine.documents(engine.topics.dead_letters)
    originals = [
        base64.b64decode(it["value_base64"])
        if "value_base64" in it
        else it["value"] and it["value"].encode()
        for it in letters.values()
        if "in the campaign" not in it["reason"]  # these say only where the event is
    ]
    bad = [event for _, event in events if not isinstance(event, dict)]
    bad += [orjson.dumps(it) for _, it in events if isinstance(it, dict) and is_unpriceable(it)]
    assert sorted(originals, key=repr) == sorted(bad, key=repr)
    assert all(
        key == "{topic}/{partition}/{offset}".format(**it) and it["reason"]
        for key, it in letters.items()
    )

    policies = engine.call("policy")
    assert engine.run()["campaigns"] == status["campaigns"], "a run with no input changes nothing"
    assert engine.call("policy") == policies
    (engine.folder / "policies.jsonl").write_text(policies)
    with Client.from_file(engine.folder / "policies.jsonl") as client:
        assert client.campaigns == sorted(CAMPAIGNS), "only applied campaigns are served"
        assert client.choose("spring", id="x").version == versions[1]


def test_a_bad_campaign_is_refused_and_the_last_good_one_serves(engine):
    def policy():
        return engine.documents(engine.topics.policies).get("spring")

    def write(value):
        with engine.backend.open() as log:
            log.append(engine.topics.campaigns, [value], [b"spring"])

    def refusal():
        return engine.status()["campaigns"]["spring"].get("refused", "")

    engine.apply(spring={"arms": ["red", "blue"]})
    with engine.running():
        good = wait_for(policy)
        (engine.folder / "bad.yaml").write_text("campaigns: {spring: {arms: [red], explore: 5}}")
        refused = engine.attempt("apply", engine.folder / "bad.yaml")
        assert refused.exit_code == 1
        assert "bad.yaml: spring.explore is '5'; use a share from 0 to 1" in refused.stderr

        write(orjson.dumps({"arms": ["red"], "explore": 5}))
        wait_for(lambda: "spring.explore is 5; use a share" in refusal())
        write(b"{")
        wait_for(lambda: "not JSON" in refusal())
        assert policy() == good

        write(orjson.dumps({"arms": {"red": {"paused": True}, "blue": {}}}))
        wait_for(lambda: not refusal())
        assert Client.from_documents([policy()]).probabilities("spring") == {"blue": 1}
        write(None)
        wait_for(lambda: policy() is None)


def test_a_campaign_starts_from_anothers_rates(engine):
    old = {f"old-{n}": {"arms": ["red", "blue"]} for n in range(4)}
    new = {
        f"new-{n}": {"arms": ["red", "blue"], "prior": {"campaign": f"old-{n}"}} for n in range(4)
    }
    engine.apply(**old, **new)
    shown = [
        {
            "id": f"{name}/{n}",
            "ts": START + n * 1000,
            "campaign": name,
            "arm": ["red", "blue"][n % 2],
        }
        for name in old
        for n in range(4_000)
    ]
    engine.send("impressions", shown)
    engine.send("clicks", shown[::10] + shown[1::100])
    campaigns = engine.run()["campaigns"]
    assert all(campaigns[name]["arms"]["red"]["probability"] > 0.7 for name in new)


def test_the_open_bandit_logs_give_the_counts_that_a_dataframe_gives(engine, shared_data):
    logs = {
        name: pd.read_csv(shared_data / "obd" / f"{name}-men.csv.gz") for name in ("random", "bts")
    }
    engine.apply(**{name: {"arms": list(range(34))} for name in logs})
    for name, log in logs.items():
        events = pd.DataFrame({"id": f"{name}-" + log.index.astype(str), "ts": log.timestamp})
        events.assign(campaign=name, arm=log.item_id, propensity=log.propensity_score).to_csv(
            engine.folder / "impressions.csv", index=False
        )
        events[log.click == 1].to_csv(engine.folder / "clicks.csv", index=False)
        for kind in ("impressions", "clicks"):
            engine.call("send", kind, engine.folder / f"{kind}.csv")
    campaigns = engine.run()["campaigns"]
    for name, log in logs.items():
        expected = log.groupby("item_id").click.agg(impressions="size", clicks="sum")
        arms = campaigns[name]["arms"]
        counted = {int(arm): {key: it[key] for key in expected} for arm, it in arms.items()}
        assert counted == expected.to_dict("index")
