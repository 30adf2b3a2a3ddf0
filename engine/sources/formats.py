"""What a format gives the mapping."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from engine.events.parse import Parsed
from engine.sources.paths import Step


class Format(Protocol):
    def parse(self, values: Sequence[bytes | None]) -> Iterator[Parsed]:
        """Raises `Postponed` if some value cannot be judged yet."""

    def children(self, parents: list[Any], step: Step) -> list[Any]: ...

    def plain(self, values: list[Any]) -> list[Any]:
        """The values in JSON's types."""
