"""A policy document, once it has been checked."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import final

from banditstream.results import Rate
from banditstream.scores import Scores
from banditstream.values import Context, as_category, as_number

TICKETS = 2**32
MILLION = 1_000_000


@dataclass(frozen=True, slots=True)
class Condition:
    field: str
    categories: frozenset[str] | None
    low: float
    high: float

    def holds(self, context: Context) -> bool:
        value = context.get(self.field)
        if self.categories is not None:
            return as_category(value) in self.categories
        number = as_number(value)
        return number is not None and self.low <= number <= self.high


@dataclass(frozen=True, slots=True)
class Arm:
    name: str
    paused: bool
    starts_ms: float
    ends_ms: float
    requires: tuple[Condition, ...]
    min_share: int
    max_share: int
    rate: Rate | None
    frequency_cap: int | None
    seen_field: str
    parts: Mapping[str, str] | None

    def obstacle(self, context: Context, ts: float) -> str | None:
        """Why this arm is not eligible for a request, or None if it is."""
        if self.paused:
            return "is paused"
        if self.max_share == 0:
            return "has a maximum share of 0"
        if ts < self.starts_ms:
            return "has not started"
        if ts >= self.ends_ms:
            return "has ended"
        cap = self.frequency_cap
        if cap is not None and (as_number(context.get(self.seen_field)) or 0) >= cap:
            return "has reached its frequency cap"
        for condition in self.requires:
            if not condition.holds(context):
                return f"requires another {condition.field}"
        return None


@dataclass(frozen=True, slots=True)
class Inheritance:
    """What a node has, or takes from its ancestors."""

    rankings: Mapping[int, Sequence[Sequence[int]]]
    order: Sequence[int]
    rates: Sequence[float | None]


@dataclass(frozen=True, slots=True, eq=False)
class Leaf:
    weights: Sequence[int]
    inherited: Inheritance


@final
@dataclass(frozen=True, slots=True)
class Branch:
    field: str
    by_category: Mapping[str | None, "Leaf | Branch"] | None
    edges: Sequence[float]
    children: Sequence["Leaf | Branch"]
    default: "Leaf | Branch"


@dataclass(frozen=True, slots=True)
class Group:
    name: str | None  # None in a campaign with no experiment
    ticket_end: int
    explore: int
    tree: Leaf | Branch
    scores: Scores | None

    def leaf(self, context: Context) -> Leaf:
        node = self.tree
        while type(node) is Branch:
            value, children = context.get(node.field), node.by_category
            if children is not None:
                node = children.get(
                    value if type(value) is str else as_category(value), node.default
                )
            elif (number := as_number(value)) is None:
                node = node.default
            else:
                node = node.children[bisect_right(node.edges, number)]
        return node


@dataclass(frozen=True, slots=True)
class Document:
    campaign: str
    version: int
    paused: bool
    arms: Sequence[Arm]
    groups: Sequence[Group]  # the main group is last
    group_salt: str
