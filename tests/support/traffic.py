"""Seeded, untidy traffic: repeats, reused ids, strays, bad events and outcomes on every edge."""

from tests.support.reference import DAY, HOUR, MINUTE, SKEW, Rules

START = 1_735_689_600_000  # 2025-01-01
ARMS = ("red", "blue", "7")
TYPES = {"purchase": {"weight": 0.5}, "signup": {"value": 3}}
RULES = {
    "spring": Rules(fields=("device",), advertiser="acme", rates={"EUR": 1.08}),
    "flash": Rules(10 * MINUTE, 2 * HOUR, view=0, lateness=HOUR, advertiser="acme", types=TYPES),
    "brand": Rules(HOUR, 3 * DAY, 6 * HOUR, 2 * HOUR, ("device", "site"), advertiser="zenith"),
}
CAMPAIGNS = {name: rules.spec(ARMS) for name, rules in RULES.items()}
BAD = (b"{", b"[]", b'{"id":"x"}', b'{"id":"x","ts":1735689600,"campaign":"spring","arm":"red"}')


def edges(rules, *, refunds=False):
    bounds = (-SKEW, 0, rules.impression, rules.view, rules.conversion, refunds * rules.refund)
    return sorted({bound + nudge for bound in bounds for nudge in (-1, 0, 1)})


def decision(random, id_, ts):
    """The events of one id."""
    campaign = random.choice([*RULES, "unapplied"])
    rules = RULES.get(campaign, Rules())
    impression = {
        "id": id_,
        "ts": ts,
        "campaign": campaign,
        "arm": random.choice([*ARMS, 7]),
        "context": {"device": random.choice(["ios", "android"]), "site": random.randrange(3)},
        "slice": random.choice(["explore", "policy", "policy", "policy"]),
    }
    # Neighbours share a user, and now and then an order.
    user = f"user-{id_[:-1]}-{random.randrange(2)}"
    impression |= {"user": user} if random.random() < 0.9 else {}
    events = [] if random.random() < 0.02 else [("impressions", impression)]
    if random.random() < 0.02:
        rival = {"ts": ts + random.choice([0, 1]), "arm": "blue", "slice": "policy"}
        rival |= {"ts": ts - 1, "user": "another"} if random.random() < 0.3 else {}
        events.append(("impressions", impression | rival))

    def outcome():
        usual = random.randrange(rules.impression)
        return {"id": id_, "ts": ts + random.choice([usual, random.choice(edges(rules))])}

    while random.random() < 0.25:
        events.append(("clicks", outcome()))
    while random.random() < 0.2:
        named = {"conversion_id": random.randrange(2)} if random.random() < 0.5 else {}
        events.append(("conversions", outcome() | named | {"value": random.randrange(9999) / 100}))
    if random.random() < 0.15:
        order = f"order-{id_ if random.random() < 0.9 else id_[:-1]}"
        ways = [{"id": id_}, *[{"user": user, "advertiser": rules.advertiser or "acme"}] * 2]
        ordered = ts + random.randrange(rules.impression)
        events += [("conversions", it) for it in revisions(random, order, ordered, ways)]
    events += [event for event in events if random.random() < 0.05]
    if random.random() < 0.005:
        events.append((random.choice(["impressions", "clicks", "conversions"]), random.choice(BAD)))
    return events


def revisions(random, order, ts, ways):
    """An order and its restatements, each of which comes by id, by user or both ways."""
    for revision in range(random.choice([1, 1, 2, 3])):
        event = {"conversion_id": order, "ts": ts + revision * MINUTE, "revision": revision}
        event["value"] = random.randrange(9999) / 100
        event["type"] = random.choice(["purchase", "purchase", "signup", "visit"])
        event["currency"] = random.choice(["USD", "USD", "USD", "USD", "EUR", "JPY"])
        event["retracted"] = revision > 0 and random.random() < 0.5
        yield from (event | way for way in random.sample(ways, random.choice([1, 1, 2])))


def traffic(random, count, *, span=HOUR, start=START, label="id"):
    return [
        event
        for number in range(count)
        for event in decision(random, f"{label}-{number}", start + span * number // count)
    ]


def in_time_order(events):
    return sorted(events, key=lambda it: it[1]["ts"] if isinstance(it[1], dict) else 0)


def of_kind(events, kind):
    return [event for found, event in events if found == kind]
