"""One version of one campaign's policy: finds the lottery that a request enters."""

import math
from collections.abc import Iterable
from dataclasses import replace

from banditstream.errors import NoChoice
from banditstream.hashing import salted_hash
from banditstream.lottery import Lottery
from banditstream.model import MILLION, Document, Group, Inheritance, Leaf
from banditstream.results import Rate, now_ms
from banditstream.scores import Scores
from banditstream.values import Context, Name, as_name

# Each cache is emptied when it is full. That needs no lock, and nothing is kept up on a hit.
MAX_CACHE_ENTRIES = 20_000
MAX_CACHED_NAMES = 500_000


class Policy:
    """Safe across threads. A set of arms is an integer here, with one bit for each."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.ticket = salted_hash(document.campaign, "arm")
        self._group_ticket = salted_hash(document.campaign, f"group:{document.group_salt}")
        self._main = document.groups[-1]
        self.only_group = self._main if self._main.name is None else None
        self._indexes = {arm.name: index for index, arm in enumerate(document.arms)}
        self._running = sum(
            1 << index
            for index, arm in enumerate(document.arms)
            if arm.max_share and not (arm.paused or document.paused)
        )
        self._conditional = [
            (1 << index, arm)
            for index, arm in enumerate(document.arms)
            if arm.requires
            or arm.starts_ms > -math.inf
            or arm.ends_ms < math.inf
            or arm.frequency_cap is not None
        ]
        self._limited = any(arm.max_share < MILLION for arm in document.arms)
        self.parts = {arm.name: arm.parts for arm in document.arms if arm.parts}
        self._capacity = min(MAX_CACHE_ENTRIES, MAX_CACHED_NAMES // len(document.arms))
        self._lotteries: dict[object, Lottery] = {}
        self._offers: dict[tuple[Name, ...], int] = {}

    def group_of(self, user_or_id: str | None) -> Group:
        if self.only_group or user_or_id is None:
            return self._main
        ticket = self._group_ticket(user_or_id)
        return next(group for group in self.document.groups if ticket < group.ticket_end)

    def group_named(self, name: str) -> Group:
        for group in self.document.groups:
            if (group.name or "main") == name:
                return group
        raise NoChoice(f"campaign {self.document.campaign!r} has no group {name!r}")

    def lottery(
        self, group: Group, context: Context, candidates: Iterable[Name] | None, ts: float | None
    ) -> Lottery:
        """`ts` is by default now."""
        if candidates is None:
            offered, eligible = -1, self._running
        else:
            offered = self._offered(candidates)
            eligible = offered & self._running
        if self._conditional or not eligible:
            ts = now_ms() if ts is None else ts
            for bit, arm in self._conditional:
                if eligible & bit and arm.obstacle(context, ts):
                    eligible ^= bit
            if not eligible:
                raise NoChoice(self._why_none(offered, context, ts))
        if group.scores and (lottery := self._scored(group, group.scores, context, eligible)):
            return lottery
        leaf = group.leaf(context)
        key = leaf if eligible == self._running else (leaf, eligible)
        return self._lotteries.get(key) or self._keep(
            key, Lottery(self.document, group, leaf, self._members(eligible))
        )

    def _scored(
        self, group: Group, scores: Scores, context: Context, eligible: int
    ) -> Lottery | None:
        """None if no eligible arm has scores."""
        reading = scores.read(context)
        if lottery := self._lotteries.get((scores, reading, eligible)):
            return lottery
        won, order = scores.contest(reading, eligible)
        if not won:
            return None
        # Many contexts end alike, and the order matters only to an arm at its maximum.
        key = (scores, frozenset(won.items()), tuple(order if self._limited else ()), eligible)
        if not (lottery := self._lotteries.get(key)):
            weights = [won.get(arm, 0) for arm in range(len(self._indexes))]
            leaf = Leaf(weights, Inheritance({}, order, ()))
            lottery = self._keep(key, Lottery(self.document, group, leaf, self._members(eligible)))
        return self._keep((scores, reading, eligible), lottery)

    def _keep(self, key: object, lottery: Lottery) -> Lottery:
        if len(self._lotteries) >= self._capacity:
            self._lotteries.clear()
        self._lotteries[key] = lottery
        return lottery

    def rate(self, arm: str, context: Context) -> Rate:
        index = self._indexes.get(arm)
        if index is None:
            raise NoChoice(f"campaign {self.document.campaign!r} has no arm {arm!r}")
        overall = self.document.arms[index].rate
        if overall is None:
            raise NoChoice(f"campaign {self.document.campaign!r} has no rate for {arm!r} yet")
        mean = self._main.leaf(context).inherited.rates[index]
        return overall if mean is None else replace(overall, mean=mean)

    def _offered(self, candidates: Iterable[Name]) -> int:
        if isinstance(candidates, str):
            raise ValueError(f"candidates is {candidates!r}; use a list, such as [{candidates!r}]")
        names = tuple(candidates)
        offered = self._offers.get(names)
        if offered is None:
            offered = 0
            for name in names:
                text = name if type(name) is str else as_name(name, "a candidate")
                if (index := self._indexes.get(text)) is not None:
                    offered |= 1 << index
            if len(self._offers) >= self._capacity:
                self._offers.clear()
            if len(names) <= 2 * len(self._indexes):
                self._offers[names] = offered
        return offered

    def _members(self, arms: int) -> list[int]:
        return [index for index in range(len(self._indexes)) if arms >> index & 1]

    def _why_none(self, offered: int, context: Context, ts: float) -> str:
        campaign = f"campaign {self.document.campaign!r}"
        if self.document.paused:
            return f"{campaign} is paused"
        if not offered:
            return f"none of the candidates is an arm of {campaign}"
        arms = [self.document.arms[index] for index in self._members(offered)]
        causes = ", ".join(f"{arm.name!r} {arm.obstacle(context, ts)}" for arm in arms[:5])
        return f"{campaign} has no eligible arm: {causes}{', …' if len(arms) > 5 else ''}"
