"""Documents and requests for the tests."""

import time

from banditstream import NoChoice

NOW = 1_767_225_600_000
NAMES = ["red", "blue", "7", "no", "grün", "青", "🙂", "__proto__", "constructor", "a b"]
CATEGORIES = ["ios", "3", "-2", "0", "true", "", "é", "toString", "9007199254740992"]
EDGES = [-1.5, 0, 0.1, 3, 6, 1e20]
VALUES = [
    *CATEGORIES,
    *EDGES,
    *[3.0, -0.0, -2, 2.0**53, 2.0**54, 2.9999999999999996, True, False, None, [3], {"a": 1}],
    *["3.0", "6", "1e-1", "-1.5", "1E20", " 3", "3\n", "+3", "03", ".1", "3.", "0x3", "٣"],
    *["NaN", "Infinity", "1e999"],
]
FIELDS = ["device", "hour", "größe", "valueOf"]
SHARES = [0, 1, 10_000, 200_000, 333_333, 500_000, 700_000, 999_999, 1_000_000]


def document(weights, *, version=1, campaign="spring", leaf=None, arms=None, **fields):
    """A document with one leaf. `weights` and `arms` are by the arm's name."""
    return {
        "format": 1,
        "campaign": campaign,
        "version": version,
        "arms": [{"name": name, **(arms or {}).get(name, {})} for name in weights],
        "tree": {"weights": list(weights.values()), **(leaf or {})},
        **fields,
    }


def served(client, campaign="spring"):
    return client.choose(campaign, id="1", default="nothing").arm


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def drawn(client, campaign, request):
    """A client's answer, in the form of a vector's `expect`."""
    try:
        choice = client.choose(campaign, **request)
    except NoChoice:
        return None
    chances = client.probabilities(campaign, **request)
    return {
        "arm": choice.arm,
        "propensity": choice.propensity,
        "slice": choice.slice,
        "group": choice.group,
        "candidates": list(choice.candidates),
        "tickets": [int(chance * 2**32) for chance in chances.values()],
    }


def _sometimes(rng, chance, **fields):
    return {key: value for key, value in fields.items() if rng.random() < chance}


def _random_arm(rng, name, limit_chance):
    rule = rng.choice([{"values": rng.sample(CATEGORIES, 5)}, {"min": 0}, {"min": 0.1, "max": 6}])
    rate = {"mean": rng.randrange(100) / 1000, **_sometimes(rng, 0.5, provisional=True, horizon=9)}
    return {
        "name": name,
        **_sometimes(rng, 0.08, paused=True, starts=NOW, ends=NOW + 1),
        **_sometimes(rng, 0.15, requires={rng.choice(FIELDS): rule}),
        **_sometimes(rng, limit_chance, min_share=rng.choice(SHARES), max_share=rng.choice(SHARES)),
        **_sometimes(rng, 0.8, rate=rate),
        **_sometimes(rng, 0.15, frequency_cap=rng.randint(1, 4), parts={"image": name}),
    }


def _random_node(rng, count, depth):
    def ranking():
        return rng.sample(range(count), rng.randint(0, min(count, 4)))

    ranked = rng.sample(range(count), rng.randint(0, min(count, 3)))
    node = _sometimes(
        rng,
        0.4,
        order=ranking(),
        rankings={str(arm): [ranking() for _ in range(rng.randint(1, 3))] for arm in ranked},
        rates=[rng.choice([None, 0, rng.randrange(100) / 1000]) for _ in range(count)],
    )
    if depth == 0 or rng.random() < 0.25:
        most = rng.choice([1, 1000, 2**20, 2**32])
        weights = [rng.choice([0, rng.randint(0, most)]) for _ in range(count)]
        weights[rng.randrange(count)] = most
        return {**node, "weights": weights}
    children = [_random_node(rng, count, depth - 1) for _ in range(rng.randint(2, 3))]
    if rng.random() < 0.5:
        node["edges"] = sorted(rng.sample(EDGES, rng.randint(1, len(children) - 1)))
    else:
        node["values"] = {c: rng.randrange(len(children)) for c in rng.sample(CATEGORIES, 6)}
    default = rng.randrange(len(children))
    return {**node, "field": rng.choice(FIELDS), "children": children, "default": default}


def _random_scores(rng, count):
    arms = sorted(rng.sample(range(count), rng.randint((count + 1) // 2, count)))
    draws, most = rng.randint(1, 4), rng.choice([2, 100, 2**20])

    def rows(number, repeats):
        lengths = [len(arms) * rng.choice([1, repeats]) for _ in range(number)]
        return [[rng.randint(0, most) for _ in range(length)] for length in lengths]

    forks = [
        {"edges": [0, 3]},
        {"values": {c: rng.randrange(3) for c in rng.sample(CATEGORIES, 6)}},
    ]
    terms = [
        {"field": field, **rng.choice(forks), "rows": rows(3, draws), "default": rng.randrange(3)}
        for field in rng.sample(FIELDS, rng.randint(0, 3))
    ]
    optional = _sometimes(rng, 0.7, terms=terms, wear={"edges": [1, 3], "rows": rows(3, 1)})
    return {"arms": arms, "draws": draws, "base": rows(1, draws)[0], **optional}


def _random_tree(rng, count, depth):
    return _random_node(rng, count, depth) | _sometimes(
        rng, 0.35, scores=_random_scores(rng, count)
    )


def random_document(rng, number):
    count = 70 if number % 50 == 11 else rng.randint(1, len(NAMES))
    names = [*rng.sample(NAMES, len(NAMES)), *(f"arm-{i}" for i in range(count))][:count]
    limit_chance = rng.choice([0, 0.3, 0.9])
    groups = [
        {"name": name, "share": rng.randint(0, 500_000), "tree": _random_tree(rng, count, 1)}
        | _sometimes(rng, 0.5, explore=rng.choice(SHARES))
        for name in ("control", "challenger")
    ]
    return {
        "format": 2,
        "campaign": f"{rng.choice(NAMES)}-{number}",
        "version": number,
        "arms": [_random_arm(rng, name, limit_chance) for name in names],
        "tree": _random_tree(rng, count, 2),
        **_sometimes(rng, 0.9, explore=rng.choice(SHARES)),
        **_sometimes(rng, 0.4, groups=groups, group_salt="ß", unknown_key=[1]),
        **({"paused": True} if number % 100 == 7 else {}),
    }


def random_request(rng, policy):
    names = [7 if arm["name"] == "7" else arm["name"] for arm in policy["arms"]]
    serial = rng.randrange(10**9)
    fields = [*FIELDS, f"$seen:{rng.choice(names)}"]
    return {
        "id": rng.choice([serial, f"req-{serial}", f"{rng.choice(NAMES)}{serial}é"]),
        "ts": NOW + rng.randint(-1, 1),
        "context": {field: rng.choice(VALUES) for field in fields if rng.random() < 0.8},
        **_sometimes(
            rng,
            0.6,
            candidates=rng.choices([*names, "stranger"], k=rng.randint(0, len(names) + 1)),
            seen={str(name): rng.randint(0, 4) for name in rng.choices(names, k=3)},
            user=rng.choice(["", serial % 1000, f"ユーザー{serial % 1000}"]),
        ),
    }
