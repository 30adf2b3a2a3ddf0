"""Runs many requests, given as columns, through one version of a policy."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import repeat
from typing import Any

from banditstream.errors import NoChoice
from banditstream.lottery import Lottery
from banditstream.policy import Policy
from banditstream.results import Choices, ProbabilityTable, now_ms
from banditstream.values import Context, Name, as_name, as_user, with_seen

Contexts = Collection[Context | None] | Mapping[str, Collection[Any]]
Exposures = Collection[Mapping[Any, int] | None]
# Id, context, candidates, user and time. A named tuple would add a fifth to the cost of a choice.
Request = tuple[str | None, Context, Iterable[Name] | None, str | None, float]


def requests(
    ids: Collection[Name] | None,
    contexts: Contexts | None,
    candidates: Collection[Iterable[Name] | None] | None,
    users: Collection[Name | None] | None,
    ts: Collection[int] | int | None,
    seen: Exposures | None,
) -> Iterator[Request]:
    if isinstance(ids, str):
        raise ValueError(f"ids is {ids!r}; use a list, such as [{ids!r}]")
    times = ts if isinstance(ts, Collection) else None
    named = {"ids": ids, "candidates": candidates, "users": users, "ts": times, "seen": seen}
    each_context: Iterable[Context]
    contexts = _by_column(contexts)
    if isinstance(contexts, Mapping):
        named |= {f"contexts[{field!r}]": column for field, column in contexts.items()}
        rows = zip(*map(_listed, contexts.values()), strict=True)
        each_context = (dict(zip(contexts, row, strict=False)) for row in rows)
        each_context = each_context if contexts else repeat({})
    else:
        named["contexts"] = contexts
        each_context = (context or {} for context in _listed(contexts))
    lengths = {name: len(column) for name, column in named.items() if column is not None}
    if len(set(lengths.values())) != 1:
        raise ValueError(f"give columns of one length, with an entry for each request: {lengths}")
    count = max(lengths.values())
    moment: Any = now_ms() if ts is None else ts
    return zip(
        repeat(None, count) if ids is None else _ids(_listed(ids)),
        each_context if seen is None else map(with_seen, each_context, _listed(seen)),
        _listed(candidates),
        repeat(None) if users is None else map(as_user, _listed(users)),
        repeat(moment) if times is None else _listed(times),
        strict=False,
    )


def _by_column(contexts: Any) -> Contexts | None:
    """A pandas frame is no mapping, yet iterating over it gives its columns' names, not rows."""
    is_frame = hasattr(contexts, "columns") and hasattr(contexts, "items")
    return dict(contexts.items()) if is_frame else contexts


def _ids(ids: Iterable[Name]) -> list[str]:
    return [id if type(id) is str and id else as_name(id, "id") for id in ids]


def _listed(column: Any) -> Iterable[Any]:
    """NumPy, pandas and Arrow columns turn into Python's values much faster whole."""
    if column is None:
        return repeat(None)
    convert = getattr(column, "to_pylist", None) or getattr(column, "tolist", None)
    return convert() if convert else column


def choose_each(policy: Policy | None, batch: Iterable[Request], default: str | None) -> Choices:
    choices = Choices(policy.document.version if policy else None)
    for id, context, candidates, user, ts in batch:
        assert id is not None
        try:
            if policy is None:
                raise NoChoice
            lottery = policy.lottery(
                policy.only_group or policy.group_of(user or id), context, candidates, ts
            )
            arm, propensity, slice = lottery.draw(policy.ticket(id))
            group, eligible = lottery.group, lottery.arms
        except NoChoice as refusal:
            if default is None:
                raise NoChoice(f"request {id!r}: {refusal}") from None
            arm, propensity, slice, group, eligible = default, 1.0, "fallback", None, ()
        choices.arms.append(arm)
        choices.propensities.append(propensity)
        choices.slices.append(slice)
        choices.groups.append(group)
        choices.candidates.append(eligible or None)
    return choices


def tabulate(policy: Policy, batch: Iterable[Request], group: str | None) -> ProbabilityTable:
    table = ProbabilityTable(tuple(arm.name for arm in policy.document.arms), [], [])
    fixed_group = None if group is None else policy.group_named(group)
    seen: dict[Lottery | None, int] = {}
    for id, context, candidates, user, ts in batch:
        lottery: Lottery | None
        try:
            lottery = policy.lottery(
                fixed_group or policy.group_of(user or id), context, candidates, ts
            )
        except NoChoice:
            lottery = None
        row = seen.get(lottery)
        if row is None:
            row = seen[lottery] = len(table.rows)
            chances = lottery.probabilities() if lottery else {}
            table.rows.append(tuple([chances.get(arm, 0.0) for arm in table.arms]))
        table.row_of.append(row)
    return table
