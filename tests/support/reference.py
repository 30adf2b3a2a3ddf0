"""The attribution rules, one event at a time, in the plainest code. It shares none with the engine.

Nothing expires here, so an outcome with no impression stays `waiting`.
"""

import json
from collections import Counter, defaultdict
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import blake2b
from typing import NamedTuple

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
SKEW = 5 * MINUTE
KINDS = ("impressions", "clicks", "conversions")
FATES = ("received", "counted", "duplicate", "late", "orphan", "waiting", "invalid")
COUNTS = ("impressions", "clicks", "conversions", "click_conversions", "view_conversions", "value")
SLICES = (None, "explore", "policy", "control", "fallback")


@dataclass(frozen=True)
class Rules:
    impression: int = DAY
    conversion: int = 7 * DAY
    view: int = DAY
    lateness: int = DAY
    fields: tuple = ()
    advertiser: str | None = None
    types: dict = field(default_factory=dict)
    rates: dict = field(default_factory=dict)  # into dollars

    def spec(self, arms):
        names = ("impression", "conversion", "view", "lateness")
        return {
            "arms": list(arms),
            "goal": "conversions",
            "context": dict.fromkeys(self.fields, "category"),
            "windows": {name: f"{getattr(self, name)}ms" for name in names},
            "advertiser": self.advertiser,
            "conversions": {"types": self.types, "currency": "USD", "rates": self.rates},
        }

    @property
    def refund(self):
        return max(4 * self.conversion, self.view)


class Copy(NamedTuple):
    """One statement of a conversion. Of two with the same revision, the smaller counts."""

    ts: int
    micros: int
    currency: str
    type_hash: int
    type: str


def text_hash(text):
    state = 0xCBF29CE484222325
    for byte in text.encode():
        state = (state ^ byte) * 0x100000001B3 % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = (state ^ state >> shift) * factor % 2**64
    return (state + 2**63) % 2**64 - 2**63


def keep_first(revisions, revision, copy):
    """True if it had that revision already."""
    seen = revision in revisions
    revisions[revision] = min(copy, revisions.get(revision, copy))
    return seen


def compact(value):
    return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)


class Reference:
    def __init__(self, rules):
        self.applied = rules
        self.impressions = {}
        self.clicks = defaultdict(set)
        self.conversions = defaultdict(dict)  # by id, then order, then revision
        self.without_id = {}  # by advertiser and order: its revisions, and each user's first time
        self.fates = {kind: Counter() for kind in KINDS}

    def rules(self, impression):
        return self.applied.get(impression["campaign"], Rules())

    def add(self, kind, event):
        """`event` is a dict, or bytes that stand for an invalid one."""
        self.fates[kind]["received"] += 1
        if not isinstance(event, dict) or self._no_campaign_could_take(event):
            self.fates[kind]["invalid"] += 1
            return
        event = event | {key: str(event[key]) for key in ("id", "user") if key in event}
        if isinstance(event["ts"], str):
            event["ts"] = round(datetime.fromisoformat(event["ts"]).timestamp() * 1000)
        seen_before = getattr(self, f"_add_{kind[:-1]}")(event)
        self.fates[kind]["duplicate"] += seen_before

    def _no_campaign_could_take(self, event):
        campaigns = self.applied.values()
        known = {"", "USD", *(code for it in campaigns for code in it.rates)}
        fixed = any("value" in it.types.get(event.get("type"), {}) for it in campaigns)
        valued = event.get("value") and not event.get("retracted") and not fixed
        return valued and event.get("currency", "") not in known

    def _add_impression(self, event):
        event["arm"] = str(event["arm"])
        other = self.impressions.get(event["id"])
        if other is None or self._rank(event) < self._rank(other):
            self.impressions[event["id"]] = event
        return other is not None

    def _rank(self, event):
        fields, context = self.rules(event).fields, event.get("context") or {}
        cell = compact({name: str(context[name]) for name in fields if name in context})
        slice_, group = SLICES.index(event.get("slice")), event.get("group", "")
        content = compact([event["campaign"], event["arm"], slice_, group, cell])
        return event["ts"], blake2b(content.encode()).digest()

    def _add_click(self, event):
        seen = event["ts"] in self.clicks[event["id"]]
        self.clicks[event["id"]].add(event["ts"])
        return seen

    def _add_conversion(self, event):
        type_, micros = event.get("type", ""), round(event.get("value", 0) * 1e6)
        copy = Copy(event["ts"], micros, event.get("currency", ""), text_hash(type_), type_)
        revision = event.get("revision", 0), event.get("retracted", False)
        named = "conversion_id" in event
        order = str(event["conversion_id"]) if named else (event["ts"], type_)
        if "id" in event:
            return keep_first(self.conversions[event["id"]].setdefault(order, {}), revision, copy)
        place = event["advertiser"], order, None if named else event["user"]
        revisions, users = self.without_id.setdefault(place, ({}, {}))
        if "user" in event:
            users[event["user"]] = min(event["ts"], users.get(event["user"], event["ts"]))
        return keep_first(revisions, revision, copy)

    def results(self):
        """What `summarise` gives for the engine."""
        fates = {kind: Counter(counts) for kind, counts in self.fates.items()}
        clicked = {id_: self._click(it, fates["clicks"]) for id_, it in self.impressions.items()}
        conversions = self._with_those_by_user(clicked, fates["conversions"])
        arms, exploration = defaultdict(Counter), {}
        for id_, impression in self.impressions.items():
            fates["impressions"]["counted"] += 1
            click_ts, orders = clicked[id_], conversions.get(id_, {}).values()
            settled = [
                self._settle(impression, click_ts, it, fates["conversions"]) for it in orders
            ]
            earning = list(filter(None, settled))
            value = sum(micros for _, micros in earning)
            counts = arms[impression["campaign"], impression["arm"]]
            counts.update(impressions=1, clicks=click_ts is not None, value=value)
            if earning:
                counts.update(
                    ["conversions", f"{'view' if click_ts is None else 'click'}_conversions"]
                )
            if impression.get("slice") == "explore":
                first = min((ts for ts, _ in earning), default=None)
                exploration[id_] = [impression["ts"], impression["arm"], click_ts, first, value]
        for id_ in self.clicks.keys() - self.impressions.keys():
            fates["clicks"]["waiting"] += len(self.clicks[id_])
        for id_ in conversions.keys() - self.impressions.keys():
            fates["conversions"]["waiting"] += sum(map(len, conversions[id_].values()))
        return {
            "arms": {key: {name: it[name] for name in COUNTS} for key, it in arms.items()},
            "events": {kind: {name: it[name] for name in FATES} for kind, it in fates.items()},
            "exploration": exploration,
        }

    def _click(self, impression, fates):
        start, click_ts = impression["ts"], None
        for ts in sorted(self.clicks.get(impression["id"], ())):
            if not start - SKEW <= ts <= start + self.rules(impression).impression:
                fates["late"] += 1
            elif click_ts is None:
                click_ts = ts
                fates["counted"] += 1
            else:
                fates["duplicate"] += 1
        return click_ts

    def _with_those_by_user(self, clicked, fates):
        shown, claims = defaultdict(list), defaultdict(list)
        for id_, impression in self.impressions.items():
            advertiser = self.rules(impression).advertiser
            shown[advertiser, impression.get("user")].append(impression)
            for order in self.conversions.get(id_, ()):
                claims[advertiser, order].append(id_)
        conversions = deepcopy(self.conversions)
        for (advertiser, order, unnamed), (revisions, users) in self.without_id.items():
            ts = min(users.values(), default=None)
            theirs = [it for user in users if users[user] == ts for it in shown[advertiser, user]]
            touches = [touch for it in theirs for touch in self._touches(it, clicked, ts)]
            if not unnamed and claims[advertiser, order]:
                id_ = min(claims[advertiser, order])
            elif touches:
                id_ = max(touches)[2]
            else:
                fates["waiting"] += len(revisions)
                continue
            held = conversions[id_].setdefault(order, {})
            fates["duplicate"] += sum(keep_first(held, *it) for it in revisions.items())
        return conversions

    def _touches(self, impression, clicked, ts):
        id_, start, rules = impression["id"], impression["ts"], self.rules(impression)
        if rules.view and start <= ts <= start + rules.view:
            yield False, start, id_
        if clicked[id_] is not None and clicked[id_] <= ts <= start + rules.conversion:
            yield True, clicked[id_], id_

    def _settle(self, impression, click_ts, revisions, fates):
        """When one order happened and what it is worth, if it earns."""
        rules, start = self.rules(impression), impression["ts"]
        worths = {key: self._worth(impression, copy, key[1]) for key, copy in revisions.items()}
        usable = {key: copy for key, copy in revisions.items() if worths[key] != "refused"}
        fates["invalid"] += len(revisions) - len(usable)
        if not usable:
            return None
        happened = min(copy.ts for copy in usable.values())
        window = rules.view if click_ts is None else rules.conversion
        in_window = (click_ts is not None or window) and start - SKEW <= happened <= start + window
        timely = [key for key, it in usable.items() if in_window and it.ts <= start + rules.refund]
        fates["late"] += len(usable) - len(timely)
        if not timely:
            return None
        fates.update(counted=1, duplicate=len(timely) - 1)
        return None if worths[max(timely)] is None else (happened, worths[max(timely)])

    def _worth(self, impression, copy, retracted):
        rules = self.rules(impression)
        if retracted or (rules.types and copy.type not in rules.types):
            return None
        worth = rules.types.get(copy.type, {})
        if "value" in worth:
            return round(worth["value"] * 1e6)
        rates = {"": 1} | ({"USD": 1} if impression["campaign"] in self.applied else {})
        rates |= rules.rates
        if copy.micros and copy.currency not in rates:
            return "refused"
        return round(copy.micros * (rates.get(copy.currency, 0) * worth.get("weight", 1)))


def attribute(rules, events):
    reference = Reference(rules)
    for kind, event in events:
        reference.add(kind, event)
    return reference.results()


def summarise(status, exploration):
    """The engine's status and exploration topic, in the reference's terms."""
    return {
        "arms": {
            (campaign, name): {key: arm[key] for key in COUNTS}
            | {"value": round(arm["value"] * 1e6)}
            for campaign, entry in status["campaigns"].items()
            for name, arm in entry["arms"].items()
            if any(arm[key] for key in COUNTS)
        },
        "events": status["events"],
        "exploration": {
            id_: [
                it["ts"],
                it["arm"],
                it["click_ts"],
                it["conversion_ts"],
                round(it["value"] * 1e6),
            ]
            for id_, it in exploration.items()
        },
    }


def across_expiry(results):
    """After expiry, which fate an uncounted event has depends on when it came."""
    events = {
        kind: {
            "counted": fates["counted"],
            "invalid": fates["invalid"],
            "uncounted": sum(fates[name] for name in ("duplicate", "late", "orphan", "waiting")),
        }
        for kind, fates in results["events"].items()
    }
    return results | {"events": events}
