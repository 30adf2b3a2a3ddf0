"""The campaigns in effect, as every worker holds them."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from engine.campaigns import Campaign, parse_campaign
from engine.operations.answers import Answer
from engine.topics import Topics
from streams.topics import Chunk, Topic

# Commands read the campaigns too, and need not load what these do.
if TYPE_CHECKING:
    from engine.attribution.waits import Waits
    from engine.events.admission import Admission

# Keys on the accepted topic: one for each campaign, and how far the campaigns topic is answered.
CAMPAIGN = b"campaign/"
CURSOR = b"cursor"


class Accepted:
    def __init__(self, topics: Topics) -> None:
        self.topics: Sequence[Topic] = (topics.campaigns, topics.accepted)
        self.campaigns: dict[str, Campaign] = {}
        self.answers: dict[str, Answer] = {}
        # Rises with each change; a campaign's entry says when it last changed.
        self.revision = 0
        self.revisions: dict[str, int] = {}
        self._asked = self._answered = -1

    @cached_property
    def admission(self) -> "Admission":
        from engine.events.admission import Admission

        return Admission(self.campaigns.values())

    @cached_property
    def waits(self) -> "Waits":
        from engine.attribution.waits import longest_waits

        return longest_waits(self.campaigns.values())

    def ready(self) -> bool:
        """Events wait while any campaign is unanswered, so none is read under old settings."""
        return self._answered > self._asked

    def receive(self, topic: str, chunk: Chunk) -> None:
        if topic == self.topics[0].name:
            self._asked = max([self._asked, *chunk.offsets()])
            return
        for key, value in zip(chunk.keys, chunk.values, strict=True):
            if key == CURSOR:
                self._answered = int(value or 0)
            elif key:
                answer = msgspec.json.decode(value or b"{}", type=Answer)
                self._take(key.removeprefix(CAMPAIGN).decode(), answer)

    def _take(self, name: str, answer: Answer) -> None:
        self.campaigns.pop(name, None)
        self.answers[name] = answer
        if answer.spec is not None:
            self.campaigns[name] = parse_campaign(name, answer.spec)
        for derived in ("admission", "waits"):
            vars(self).pop(derived, None)
        self.revision += 1
        self.revisions[name] = self.revision
