"""A policy as sums of scores, from which each request gets its own weights."""

import sys
from array import array
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from banditstream.values import Context, as_category, as_number

Reading = tuple[tuple[int, ...], tuple[int, ...]]
"""A request's row of each term, and of the wear for each scored arm."""


def packed(row: Sequence[int]) -> int:
    """One long integer, so that adding two rows is one addition. No sum outgrows its 32 bits."""
    return int.from_bytes(array("I", row).tobytes(), sys.byteorder)


@dataclass(frozen=True, slots=True)
class Term:
    field: str
    by_category: Mapping[str | None, int] | None
    edges: Sequence[float]
    rows: Sequence[int]
    default: int

    def row(self, context: Context) -> int:
        value = context.get(self.field)
        if self.by_category is not None:
            return self.by_category.get(as_category(value), self.default)
        number = as_number(value)
        return self.default if number is None else bisect_right(self.edges, number)


@dataclass(frozen=True, slots=True, eq=False)
class Scores:
    arms: Sequence[int]
    draws: int
    base: int
    terms: Sequence[Term]
    wear_edges: Sequence[float]
    wear_rows: Sequence[Sequence[int]]
    seen_fields: Sequence[str]  # for each scored arm; empty with no wear

    def read(self, context: Context) -> Reading:
        counts = [as_number(context[it]) or 0 if it in context else 0 for it in self.seen_fields]
        worn = [bisect_right(self.wear_edges, count) for count in counts]
        return tuple([term.row(context) for term in self.terms]), tuple(worn)

    def contest(self, reading: Reading, eligible: int) -> tuple[dict[int, int], list[int]]:
        """The draws that each eligible arm wins, if any; and those arms by their total score."""
        rows, worn = reading
        total = sum([term.rows[row] for term, row in zip(self.terms, rows, strict=True)], self.base)
        count = len(self.arms)
        sums = array("I", total.to_bytes(4 * count * self.draws, sys.byteorder)).tolist()
        by_arm = {arm: sums[at::count] for at, arm in enumerate(self.arms) if eligible >> arm & 1}
        for at, row in enumerate(worn):
            if (arm := self.arms[at]) in by_arm:
                wear = self.wear_rows[row][at]
                by_arm[arm] = [score + wear for score in by_arm[arm]]
        arms, won = list(by_arm), dict[int, int]()
        for scores in zip(*by_arm.values(), strict=True):
            best, at = max(scores), -1
            for _ in range(scores.count(best)):
                at = scores.index(best, at + 1)
                won[arms[at]] = won.get(arms[at], 0) + 1
        return won, sorted(arms, key=lambda arm: -sum(by_arm[arm]))
