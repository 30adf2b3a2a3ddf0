import json
import random
import subprocess
import sys
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from banditstream import BadDocument, Client, NoChoice, Rate
from engine.events.decode import decode
from tests.client.cases import NOW, document, random_document, random_request, served
from tests.client.write_vectors import EXAMPLE, ROOT


def chances(weights, candidates=None, **fields):
    client = Client.from_documents([document(weights, **fields)])
    return pytest.approx(client.probabilities("spring", candidates=candidates), abs=3e-6)


def test_the_second_best_takes_the_traffic_of_an_ineligible_best():
    weights = {"best": 9999, "second": 0, "noise": 1}
    got = chances(weights, ["second", "noise"], leaf={"rankings": {"0": [[1, 2]]}})
    assert got == {"second": 0.9999, "noise": 0.0001}


def test_an_exhausted_ranking_is_spread_evenly():
    got = chances(
        {"a": 1, "b": 0, "c": 0, "d": 0}, ["c", "d"], leaf={"rankings": {"0": [[1], [2]]}}
    )
    assert got == {"c": 0.75, "d": 0.25}


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"a": {"max_share": 500_000}}, [0.5, 0.1, 0.4]),
        ({"b": {"min_share": 300_000}}, [0.6, 0.3, 0.1]),
        ({"b": {"max_share": 10_000}}, [0.98, 0.01, 0.01]),
        ({"a": {"min_share": 900_000}}, [0.9, 0.05, 0.05]),
        ({arm: {"max_share": 100_000 * n} for n, arm in enumerate("abc", 1)}, [1 / 6, 1 / 3, 0.5]),
        ({"a": {"min_share": 500_000}, "b": {"min_share": 750_000}}, [0.4, 0.6, 0]),
    ],
)
def test_share_limits(limits, expected):
    got = chances({"a": 1, "b": 0, "c": 0}, arms=limits, explore=300_000, leaf={"order": [0, 2, 1]})
    assert got == dict(zip("abc", expected, strict=True))


def test_limits_that_can_be_met_are_met_under_any_candidates():
    rng = random.Random(4)
    feasible = 0
    for number in range(300):
        policy = random_document(rng, number)
        client = Client.from_documents([policy])
        limits = {
            arm["name"]: (arm.get("min_share", 0), arm.get("max_share", 10**6))
            for arm in policy["arms"]
        }
        for request in (random_request(rng, policy) for _ in range(10)):
            if client.choose(policy["campaign"], **request, default="x").slice == "fallback":
                continue
            got = client.probabilities(policy["campaign"], **request)
            assert sum(got.values()) == 1
            lows, highs = zip(*(limits[arm] for arm in got), strict=True)
            if sum(lows) < 10**6 < sum(highs) and all(map(int.__lt__, lows, highs)):
                feasible += any(lows)
                assert all(limits[a][0] <= p * 10**6 <= limits[a][1] for a, p in got.items())
    assert feasible > 50


@pytest.mark.parametrize(
    ("fields", "request_", "reason"),
    [
        ({"campaign": "autumn"}, {}, "no policy for campaign 'spring'"),
        ({"paused": True}, {}, "'spring' is paused"),
        ({"arms": {"red": {"paused": True}}}, {}, "'red' is paused"),
        ({"arms": {"red": {"ends": NOW}}}, {"ts": NOW}, "'red' has ended"),
        ({"arms": {"red": {"starts": 2**52}}}, {}, "'red' has not started"),
        ({"arms": {"red": {"requires": {"age": {"min": 18}}}}}, {}, "requires another age"),
        ({}, {"candidates": []}, "none of the candidates"),
    ],
)
def test_with_no_eligible_arm_it_never_guesses(fields, request_, reason):
    client = Client.from_documents([document({"red": 1}, **fields)])
    with pytest.raises(NoChoice, match=reason):
        client.choose("spring", id="1", **request_)
    event = client.choose("spring", id="1", default="house", **request_).impression(ts=NOW)
    assert event == {"id": "1", "ts": NOW, "campaign": "spring", "arm": "house", "context": {}} | {
        "propensity": 1.0,
        "slice": "fallback",
    }


@pytest.mark.parametrize("request_", [{"id": ""}, {"id": 1.5}, {"id": None}, {"candidates": "red"}])
def test_a_default_hides_no_mistake_of_the_caller(request_):
    with pytest.raises(ValueError, match=next(iter(request_))):
        Client.from_documents([EXAMPLE]).choose("spring", **{"id": 1} | request_, default="house")


def test_an_impression_is_json_that_the_engine_takes():
    context = {"device": np.str_("ios"), "age": np.int64(30), "score": float("nan"), "raw": b"x"}
    choice = Client.from_documents([EXAMPLE]).choose("spring", np.int64(7), context, ts=NOW, user=9)
    context["device"] = "changed later"
    decoded = decode("impressions", [json.dumps(choice.impression()).encode()], NOW)
    (event,) = pa.table(decoded.columns).to_pylist()
    assert (event["id"], event["ts"], event["user"], event["version"]) == ("7", NOW, "9", 17)
    assert (event["arm"], event["propensity"]) == (choice.arm, choice.propensity)
    assert json.loads(event["candidates"]) == ["red", "blue", "green"]
    assert json.loads(event["context"]) == {"device": "ios", "age": 30}


def test_a_rate_falls_back_to_the_campaigns():
    client = Client.from_documents([EXAMPLE])
    assert client.rate("spring", "red", context={"device": "ios"}) == Rate(0.03, True, 86_400_000)
    assert float(client.rate("spring", "red")) == 0.021
    with pytest.raises(NoChoice, match="no rate"):
        client.rate("spring", "green")


def test_update_refuses_an_older_version():
    client = Client.from_documents([document({"red": 1}, version=2)])
    with pytest.raises(BadDocument, match="older"):
        client.update(document({"blue": 1}, version=1))
    assert served(client) == "red"
    client.update(document({"blue": 1}, version=3))
    assert served(client) == "blue"


def test_batches_equal_single_calls():
    rng = random.Random(5)
    for number in range(40):
        policy = random_document(rng, number)
        client, name = Client.from_documents([policy]), policy["campaign"]
        requests = [random_request(rng, policy) for _ in range(40)]
        keys = {"ids": "id", "contexts": "context", "users": "user", "ts": "ts", "seen": "seen"}
        columns = {plural: [r.get(key) for r in requests] for plural, key in keys.items()}
        columns["candidates"] = [request.get("candidates") for request in requests]
        many = client.choose_many(name, **columns, default="house")
        table = client.probabilities_many(name, **columns)
        for i, request in enumerate(requests):
            one = client.choose(name, **request, default="house")
            assert (one.arm, one.propensity, one.slice, one.group, one.candidates) == (
                many.arms[i],
                many.propensities[i],
                many.slices[i],
                many.groups[i],
                many.candidates[i],
            )
            row = dict(zip(table.arms, table.rows[table.row_of[i]], strict=True))
            single = client.probabilities(name, **request) if one.candidates else {}
            assert row == dict.fromkeys(table.arms, 0) | single


def test_batches_take_columns_of_one_length():
    client = Client.from_documents([EXAMPLE])
    columns = {"device": pa.array(["ios", None]), "age": np.array([30, 3])}
    rows = [{"device": "ios", "age": 30}, {"age": 3}]
    by_column = client.choose_many("spring", np.arange(2), columns, ts=np.int64(NOW))
    assert by_column == client.choose_many("spring", ["0", "1"], rows, ts=NOW)
    with pytest.raises(ValueError, match="one length"):
        client.choose_many("spring", range(3), columns)


def test_ever_new_candidate_sets_take_bounded_memory(monkeypatch):
    monkeypatch.setattr("banditstream.policy.MAX_CACHE_ENTRIES", 50)
    arms = [f"arm-{i}" for i in range(20)]
    client, rng = Client.from_documents([document(dict.fromkeys(arms, 1))]), random.Random(6)
    tracemalloc.start()
    for _ in range(1000):
        client.choose("spring", id=1, candidates=rng.sample(arms, 17))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 250_000  # each set that was kept would take about 1 KB


def test_the_client_needs_only_the_standard_library():
    script = f"import banditstream as b; b.Client.from_documents([{EXAMPLE}]).choose('spring', 1)"
    subprocess.run([sys.executable, "-S", "-c", script], cwd=ROOT / "clients/python", check=True)
