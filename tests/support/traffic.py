"""Seeded, untidy traffic: repeats, reused ids, strays, bad events and outcomes on every edge."""

from tests.support.reference import DAY, HOUR, MINUTE, SKEW, Rules

START = 1_735_689_600_000  # 2025-01-01
ARMS = ("red", "blue", "7")
RULES = {
    "spring": Rules(fields=("device",)),
    "flash": Rules(impression=10 * MINUTE, conversion=2 * HOUR, view=0, lateness=HOUR),
    "brand": Rules(HOUR, 3 * DAY, view=6 * HOUR, lateness=2 * HOUR, fields=("device", "site")),
}
CAMPAIGNS = {name: rules.spec(ARMS) for name, rules in RULES.items()}
BAD = (b"{", b"[]", b'{"id":"x"}', b'{"id":"x","ts":1735689600,"campaign":"spring","arm":"red"}')


def edges(rules):
    bounds = (-SKEW, 0, rules.impression, rules.view, rules.conversion)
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
    events = [] if random.random() < 0.02 else [("impressions", impression)]
    if random.random() < 0.02:
        rival = {"ts": ts + random.choice([0, 1]), "arm": "blue", "slice": "policy"}
        events.append(("impressions", impression | rival))

    def outcome():
        usual = random.randrange(rules.impression)
        return {"id": id_, "ts": ts + random.choice([usual, random.choice(edges(rules))])}

    while random.random() < 0.25:
        events.append(("clicks", outcome()))
    while random.random() < 0.2:
        named = {"conversion_id": random.randrange(2)} if random.random() < 0.5 else {}
        events.append(("conversions", outcome() | named | {"value": random.randrange(9999) / 100}))
    events += [event for event in events if random.random() < 0.05]
    if random.random() < 0.005:
        events.append((random.choice(["impressions", "clicks", "conversions"]), random.choice(BAD)))
    return events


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
