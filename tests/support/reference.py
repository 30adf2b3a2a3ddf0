"""The attribution rules, one event at a time, in the plainest code. It shares none with the engine.

Nothing expires here, so an outcome with no impression stays `waiting`.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b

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

    def spec(self, arms):
        names = ("impression", "conversion", "view", "lateness")
        return {
            "arms": list(arms),
            "goal": "conversions",
            "context": dict.fromkeys(self.fields, "category"),
            "windows": {name: f"{getattr(self, name)}ms" for name in names},
        }


def compact(value):
    return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)


class Reference:
    def __init__(self, rules):
        self.rules = defaultdict(Rules, rules)
        self.impressions = {}
        self.clicks = defaultdict(set)
        self.conversions = defaultdict(dict)
        self.fates = {kind: Counter() for kind in KINDS}

    def add(self, kind, event):
        """`event` is a dict, or bytes that stand for an invalid one."""
        self.fates[kind]["received"] += 1
        if not isinstance(event, dict):
            self.fates[kind]["invalid"] += 1
            return
        event = event | {"id": str(event["id"])}
        if isinstance(event["ts"], str):
            event["ts"] = round(datetime.fromisoformat(event["ts"]).timestamp() * 1000)
        seen_before = getattr(self, f"_add_{kind[:-1]}")(event)
        self.fates[kind]["duplicate"] += seen_before

    def _add_impression(self, event):
        event["arm"] = str(event["arm"])
        other = self.impressions.get(event["id"])
        if other is None or self._rank(event) < self._rank(other):
            self.impressions[event["id"]] = event
        return other is not None

    def _rank(self, event):
        fields, context = self.rules[event["campaign"]].fields, event.get("context") or {}
        cell = compact({name: str(context[name]) for name in fields if name in context})
        slice_, group = SLICES.index(event.get("slice")), event.get("group", "")
        content = compact([event["campaign"], event["arm"], slice_, group, cell])
        return event["ts"], blake2b(content.encode()).digest()

    def _add_click(self, event):
        seen = event["ts"] in self.clicks[event["id"]]
        self.clicks[event["id"]].add(event["ts"])
        return seen

    def _add_conversion(self, event):
        copies = self.conversions[event["id"]]
        key = str(event["conversion_id"]) if "conversion_id" in event else event["ts"]
        seen = key in copies
        copy = event["ts"], round(event.get("value", 0) * 1e6)
        copies[key] = min(copy, copies.get(key, copy))
        return seen

    def results(self):
        """What `summarise` gives for the engine."""
        fates = {kind: Counter(counts) for kind, counts in self.fates.items()}
        arms, exploration = defaultdict(Counter), {}
        for id_, impression in self.impressions.items():
            click_ts, conversions = self._settle(impression, fates)
            value = sum(micros for _, micros in conversions)
            counts = arms[impression["campaign"], impression["arm"]]
            counts.update(impressions=1, clicks=click_ts is not None, value=value)
            if conversions:
                counts.update(
                    ["conversions", f"{'view' if click_ts is None else 'click'}_conversions"]
                )
            if impression.get("slice") == "explore":
                first = min((ts for ts, _ in conversions), default=None)
                exploration[id_] = [impression["ts"], impression["arm"], click_ts, first, value]
        for kind in ("clicks", "conversions"):
            for id_, outcomes in getattr(self, kind).items():
                fates[kind]["waiting"] += 0 if id_ in self.impressions else len(outcomes)
        return {
            "arms": {key: {name: it[name] for name in COUNTS} for key, it in arms.items()},
            "events": {kind: {name: it[name] for name in FATES} for kind, it in fates.items()},
            "exploration": exploration,
        }

    def _settle(self, impression, fates):
        rules, start = self.rules[impression["campaign"]], impression["ts"]
        fates["impressions"]["counted"] += 1
        click_ts = None
        for ts in sorted(self.clicks.get(impression["id"], ())):
            if not start - SKEW <= ts <= start + rules.impression:
                fates["clicks"]["late"] += 1
            elif click_ts is None:
                click_ts = ts
                fates["clicks"]["counted"] += 1
            else:
                fates["clicks"]["duplicate"] += 1
        window = rules.view if click_ts is None else rules.conversion
        allowed = click_ts is not None or rules.view > 0
        counted = []
        for ts, micros in self.conversions.get(impression["id"], {}).values():
            if allowed and start - SKEW <= ts <= start + window:
                counted.append((ts, micros))
                fates["conversions"]["counted"] += 1
            else:
                fates["conversions"]["late"] += 1
        return click_ts, counted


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
