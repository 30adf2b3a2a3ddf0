"""docs/policy-document.md, followed line by line. It shares no code with any client."""

import json
import math
from fractions import Fraction

T = 2**32
M = 1_000_000


def crc32(data):
    crc = T - 1
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc // 2) ^ (0xEDB88320 if crc % 2 else 0)
    return crc ^ (T - 1)


def hashed(campaign, salt, text):
    prefix = f"{campaign}\0{salt}\0".encode()
    x = (crc32(prefix + text.encode()) + crc32(prefix)) % T
    x ^= x >> 16
    x = x * 0x7FEB352D % T
    x ^= x >> 15
    x = x * 0x846CA68B % T
    return x ^ (x >> 16)


def ceil(numerator, denominator):
    return math.ceil(Fraction(numerator, denominator))


def split(total, weights):
    w = [ceil(weight, ceil(sum(weights), 2**20)) for weight in weights]
    parts = []
    for i in range(len(w)):
        assert total * sum(w[: i + 1]) < 2**53
        parts.append(total * sum(w[: i + 1]) // sum(w) - sum(parts))
    return parts


def category(value):
    if isinstance(value, str):
        return value
    if isinstance(value, bool | int):
        return json.dumps(value)
    if isinstance(value, float) and abs(value) <= 2**53 and value == int(value):
        return str(int(value))
    return None


def number(value):
    if isinstance(value, str) and value == value.strip():
        try:
            value = json.loads(value)
        except ValueError:
            return None
    return value if type(value) in (int, float) and math.isfinite(value) else None


def meets(rule, value):
    if "values" in rule:
        return category(value) in rule["values"]
    found = number(value)
    return found is not None and rule.get("min", found) <= found <= rule.get("max", found)


def path_up(node, context):
    """From the leaf to the root."""
    if "weights" in node:
        return [node]
    return [*path_up(node["children"][child_of(node, context)], context), node]


def child_of(node, context):
    value = context.get(node["field"])
    if "edges" not in node:
        return node["values"].get(category(value), node["default"])
    if number(value) is None:
        return node["default"]
    return sum(edge <= number(value) for edge in node["edges"])


def times_seen(arm, request):
    in_context = request.get("context", {}).get("$seen:" + arm["name"])
    return number(request.get("seen", {}).get(arm["name"], in_context)) or 0


def scored_leaf(scores, arms, eligible, request):
    context, n = request.get("context", {}), len(scores["arms"])
    rows = [scores["base"], *(it["rows"][child_of(it, context)] for it in scores.get("terms", []))]

    def score(arm, d):
        k = scores["arms"].index(arm)
        total = sum(row[(d * n + k) % len(row)] for row in rows)
        if wear := scores.get("wear"):
            total += wear["rows"][sum(e <= times_seen(arms[arm], request) for e in wear["edges"])][
                k
            ]
        return total

    draws = range(scores["draws"])
    table = {i: [score(i, d) for d in draws] for i in eligible if i in scores["arms"]}
    weights = [
        sum(i in table and table[i][d] == max(it[d] for it in table.values()) for d in draws)
        for i in range(len(arms))
    ]
    return table and {"weights": weights, "order": sorted(table, key=lambda i: (-sum(table[i]), i))}


def eligible_arms(document, request):
    ts, context, candidates = request["ts"], request.get("context", {}), request.get("candidates")
    return [
        i
        for i, arm in enumerate(document["arms"])
        if (candidates is None or arm["name"] in map(category, candidates))
        and not (arm.get("paused") or document.get("paused"))
        and arm.get("starts", ts) <= ts < arm.get("ends", ts + 1)
        and all(meets(rule, context.get(f)) for f, rule in arm.get("requires", {}).items())
        and arm.get("max_share", M) > 0
        and times_seen(arm, request) < arm.get("frequency_cap", math.inf)
    ]


def group_of(document, request):
    unit = category(request.get("user")) or category(request["id"])
    ticket = hashed(document["campaign"], "group:" + document.get("group_salt", ""), unit)
    shares = 0
    for group in document.get("groups", []):
        shares += group["share"]
        if ticket < T * shares // M:
            return group
    return {"name": "main" if document.get("groups") else None, "tree": document["tree"]}


def count_tickets(arms, eligible, path, explore):
    def split_among(total, weights):
        return dict(zip(eligible, split(total, [weights[i] for i in eligible]), strict=True))

    def hand_down(arm, amount, takers):
        order = next((node["order"] for node in path if "order" in node), [])
        source = next((n for n in path if str(arm) in n.get("rankings", {}) or "order" in n), {})
        rankings = source.get("rankings", {}).get(str(arm), [[]])
        for ranking, part in zip(rankings, split(amount, [1] * len(rankings)), strict=True):
            heirs = [i for i in ranking + order if i in takers][:1] or takers
            for heir, portion in zip(heirs, split(part, [1] * len(heirs)), strict=True):
                tickets[heir] += portion

    n = len(eligible)
    cap = {i: T * arms[i].get("max_share", M) // M for i in eligible}
    if sum(cap.values()) < T:
        cap = split_among(T, cap)
    least = {i: min(cap[i], ceil(T * arms[i].get("min_share", 0), M)) for i in eligible}
    if sum(least.values()) > T:
        least = split_among(T, least)

    x = 0
    for bit in reversed(range(33)):
        tried = x + 2**bit
        fits = sum(max(floor, tried) for floor in least.values()) <= T
        if fits and tried <= min(ceil(T * explore, M * n), *cap.values()):
            x = tried
    least = {i: max(least[i], x) for i in eligible}

    parts = split(T - n * x, path[0]["weights"])
    tickets = {i: parts[i] + x for i in eligible}
    for i, part in enumerate(parts):
        if i not in eligible:
            hand_down(i, part, eligible)
    if any(tickets[i] < least[i] for i in eligible):
        surplus = {i: max(0, tickets[i] - least[i]) for i in eligible}
        extra = split_among(T - sum(least.values()), surplus)
        tickets = {i: least[i] + extra[i] for i in eligible}
    while any(tickets[i] > cap[i] for i in eligible):
        first = min(i for i in eligible if tickets[i] > cap[i])
        excess = tickets[first] - cap[first]
        tickets[first] = cap[first]
        hand_down(first, excess, [i for i in eligible if tickets[i] < cap[i]])
    return x, tickets


def draw(document, request):
    eligible = eligible_arms(document, request)
    if not eligible:
        return None
    group = group_of(document, request)
    path = path_up(group["tree"], request.get("context", {}))
    scores = group["tree"].get("scores")
    if leaf := scores and scored_leaf(scores, document["arms"], eligible, request):
        path = [leaf]
    explore = group.get("explore", document.get("explore", 0))
    x, tickets = count_tickets(document["arms"], eligible, path, explore)
    t = hashed(document["campaign"], "arm", category(request["id"]))
    stretches = [(i, "explore", x) for i in eligible]
    stretches += [(i, "policy", tickets[i] - x) for i in eligible]
    while t >= stretches[0][2]:
        t -= stretches.pop(0)[2]
    arm, slice, _ = stretches[0]
    return {
        "arm": document["arms"][arm]["name"],
        "propensity": tickets[arm] / T,
        "slice": "control" if group["name"] == "control" else slice,
        "group": group["name"],
        "candidates": [document["arms"][i]["name"] for i in eligible],
        "tickets": [tickets[i] for i in eligible],
    }


def rate(document, arm, context):
    index = [each["name"] for each in document["arms"]].index(arm)
    overall = document["arms"][index].get("rate")
    if overall is None:
        return None
    means = [n["rates"][index] for n in path_up(document["tree"], context) if "rates" in n]
    mean = next((mean for mean in means if mean is not None), overall["mean"])
    return {"provisional": False, "horizon": None, **overall, "mean": mean}
