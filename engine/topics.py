"""The engine's topics."""

from engine.events.kinds import KINDS
from streams.topics import DAY_MS, Topic

WEEK_MS = 7 * DAY_MS


class Topics:
    def __init__(self, prefix: str, partitions: int) -> None:
        self._prefix = prefix
        self._partitions = partitions

        def compacted(name: str, count: int = partitions) -> Topic:
            return Topic(f"{prefix}.{name}", count, compacted=True)

        def kept_a_week(name: str, count: int = partitions) -> Topic:
            return Topic(f"{prefix}.{name}", count, retention_ms=WEEK_MS)

        self.events = {kind: kept_a_week(kind) for kind in KINDS}
        self.campaigns = compacted("campaigns", 1)
        self.policies = compacted("policies", 1)
        self.status = compacted("status", 1)
        self.exploration = Topic(f"{prefix}.exploration", partitions, True, 90 * DAY_MS)
        self.archive = Topic(f"{prefix}.archive", partitions, True, 90 * DAY_MS)
        self.history = Topic(f"{prefix}.history", 1, retention_ms=365 * DAY_MS)
        self.dead_letters = kept_a_week("dead-letters", 1)

        self.accepted = compacted("internal.accepted", 1)
        self.blocks = kept_a_week("internal.blocks")
        self.touches = kept_a_week("internal.touches")
        self.tallies = kept_a_week("internal.tallies")
        self.totals = compacted("internal.totals", 1)
        self.notices = compacted("internal.notices", 1)
        self.secret = compacted("internal.secret", 1)
        # The changelog of the stage that reads each topic.
        self.changelogs = {
            self.campaigns: compacted("state.campaigns", 1),
            **{self.events[kind]: compacted(f"state.{kind}") for kind in KINDS},
            self.blocks: compacted("state.attribute"),
            self.touches: compacted("state.match"),
            self.tallies: compacted("state.learn"),
        }

    def source_changelog(self, source: Topic) -> Topic:
        return Topic(f"{self._prefix}.state.source.{source.name}", self._partitions, compacted=True)

    def all(self) -> list[Topic]:
        single = [topic for topic in vars(self).values() if isinstance(topic, Topic)]
        return [*self.events.values(), *single, *self.changelogs.values()]
