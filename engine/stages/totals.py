"""What each partition of a stage has seen in its life. `status` adds these up."""

import msgspec

from policies.settings import Progress


class Incident(msgspec.Struct):
    """Something that deserves a warning."""

    count: int = 0
    example: str = ""  # the latest
    at_ms: int = 0


class Totals(msgspec.Struct):
    # By kind and fate, with `received`. Duplicates are the remainder.
    events: dict[str, dict[str, int]] = {}
    incidents: dict[str, Incident] = {}
    pending: int = 0
    clock_ts: int | None = None
    progress: Progress | None = None
    # Of a team's own topic: its name, the records that no rule took, and why it waits.
    source: str | None = None
    skipped: int = 0
    paused: str | None = None

    def count(self, kind: str, fate: str, events: int) -> None:
        if events:
            fates = self.events.setdefault(kind, {})
            fates[fate] = fates.get(fate, 0) + events

    def note(self, name: str, count: int, example: str, now_ms: int) -> None:
        if count:
            earlier = self.incidents.get(name, Incident())
            self.incidents[name] = Incident(earlier.count + count, example, now_ms)
