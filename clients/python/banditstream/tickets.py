"""Shares out the 2**32 tickets of a draw: steps 4 to 8 of docs/policy-document.md."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from itertools import accumulate, chain
from operator import sub

from banditstream.model import MILLION, TICKETS, Arm, Leaf


def share_out(
    arms: Sequence[Arm], eligible: Sequence[int], leaf: Leaf, explore: int
) -> tuple[int, list[int]]:
    """The explore tickets that each eligible arm gets, and each one's tickets in all."""
    if not [arm for arm in eligible if arms[arm].min_share or arms[arm].max_share < MILLION]:
        count = len(eligible)
        explore_each = min(_divide_up(TICKETS * explore, MILLION * count), TICKETS // count)
        return explore_each, list(_deal(eligible, leaf, explore_each).values())

    caps = [TICKETS * arms[arm].max_share // MILLION for arm in eligible]
    if sum(caps) < TICKETS:
        caps = _split(TICKETS, caps)
    least = [
        min(cap, _divide_up(TICKETS * arms[arm].min_share, MILLION))
        for arm, cap in zip(eligible, caps, strict=True)
    ]
    if sum(least) > TICKETS:
        least = _split(TICKETS, least)
    explore_each = _explore_tickets(explore, least, caps)
    tickets = _deal(eligible, leaf, explore_each)
    if any(least):
        _raise_to(tickets, [max(floor, explore_each) for floor in least])
    if min(caps) < TICKETS:
        _cut_to(tickets, dict(zip(eligible, caps, strict=True)), leaf)
    return explore_each, list(tickets.values())


def _deal(eligible: Sequence[int], leaf: Leaf, explore_each: int) -> dict[int, int]:
    tickets = dict.fromkeys(eligible, explore_each)
    for arm, part in enumerate(_split(TICKETS - len(eligible) * explore_each, leaf.weights)):
        if arm in tickets:
            tickets[arm] += part
        elif part:
            _hand_down(arm, part, leaf, tickets, tickets)
    return tickets


def _divide_up(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def _split(total: int, weights: Sequence[int]) -> list[int]:
    # Python needs no scaling, but JavaScript does, and every client must round alike.
    scale = _divide_up(sum(weights), 2**20)
    if scale > 1:
        weights = [_divide_up(weight, scale) for weight in weights]
    whole = sum(weights)
    ends = [total * running // whole for running in accumulate(weights)]
    return list(map(sub, ends, [0, *ends]))


def _explore_tickets(explore: int, least: Sequence[int], caps: Sequence[int]) -> int:
    def needed(each: int) -> int:
        return sum(floor if floor > each else each for floor in least)

    wanted = min(_divide_up(TICKETS * explore, MILLION * len(caps)), min(caps))
    if needed(wanted) <= TICKETS:
        return wanted
    return bisect_right(range(wanted), TICKETS, key=needed) - 1


def _hand_down(
    giver: int, amount: int, leaf: Leaf, tickets: dict[int, int], takers: Collection[int]
) -> None:
    rankings = leaf.inherited.rankings.get(giver, ((),))
    order, count, given = leaf.inherited.order, len(rankings), 0
    for place, ranking in enumerate(rankings, 1):
        part = amount * place // count - given  # as `_split` gives for even weights
        given += part
        for heir in chain(ranking, order):
            if heir in takers:
                tickets[heir] += part
                break
        else:
            for heir, portion in zip(takers, _split(part, [1] * len(takers)), strict=True):
                tickets[heir] += portion


def _raise_to(tickets: dict[int, int], least: Sequence[int]) -> None:
    surplus = [held - floor for held, floor in zip(tickets.values(), least, strict=True)]
    if min(surplus) < 0:
        extras = _split(TICKETS - sum(least), [max(0, extra) for extra in surplus])
        for arm, floor, extra in zip(tickets, least, extras, strict=True):
            tickets[arm] = floor + extra


def _cut_to(tickets: dict[int, int], caps: dict[int, int], leaf: Leaf) -> None:
    # An arm at its cap takes no more, so each round settles one arm for good.
    while over := [arm for arm, cap in caps.items() if tickets[arm] > cap]:
        giver = over[0]
        excess, tickets[giver] = tickets[giver] - caps[giver], caps[giver]
        takers = {arm: cap for arm, cap in caps.items() if tickets[arm] < cap}
        _hand_down(giver, excess, leaf, tickets, takers)
