"""The tickets of one leaf and one set of eligible arms, ready to be drawn."""

from array import array
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from banditstream.model import TICKETS, Document, Group, Leaf
from banditstream.tickets import share_out


class Lottery:
    __slots__ = ("_ends", "_explore_each", "_slices", "arms", "group", "propensities", "version")

    def __init__(self, document: Document, group: Group, leaf: Leaf, eligible: Sequence[int]):
        each, tickets = share_out(document.arms, eligible, leaf, group.explore)
        self.version = document.version
        self.group = group.name
        self.arms = tuple([document.arms[arm].name for arm in eligible])
        # An array, since a client may keep thousands of these. A tuple is quicker to search.
        self.propensities = array("d", [held / TICKETS for held in tickets])
        self._explore_each = each
        self._ends = tuple(accumulate([t - each for t in tickets], initial=each * len(tickets)))
        self._slices = ("control", "control") if group.name == "control" else ("explore", "policy")

    def draw(self, ticket: int) -> tuple[str, float, str]:
        """The arm that holds this ticket, its propensity, and the ticket's slice."""
        if stretch := bisect_right(self._ends, ticket):
            return self.arms[stretch - 1], self.propensities[stretch - 1], self._slices[1]
        winner = ticket // self._explore_each
        return self.arms[winner], self.propensities[winner], self._slices[0]

    def probabilities(self) -> dict[str, float]:
        return dict(zip(self.arms, self.propensities, strict=True))
