"""Keeps the number of cells, arms and groups bounded, by folding the rarest."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

import orjson

from policies.tallies.summary import OTHERS

MAX_FIELD_VALUES = 2_000
MAX_CELLS = 20_000
MAX_UNAPPLIED_ARMS = 5_000
MAX_GROUPS = 100

# A value seen less often than this, in a field over its limit, is probably an id.
_MIN_IMPRESSIONS_TO_STAY = 3


def fold_names(traffic: Mapping[str, float], limit: int, keep: Collection[str]) -> dict[str, str]:
    """New names for the least seen of those not in `keep`, where they exceed the limit."""
    kept = {OTHERS, *keep}
    others = sorted((name for name in traffic if name not in kept), key=lambda n: (-traffic[n], n))
    return dict.fromkeys(others[limit:], OTHERS)


def fold_cells(traffic: Mapping[str, float]) -> tuple[dict[str, str], set[str]]:
    """New names for cells that lose a field to meet the limits, and the fields concerned."""
    if len(traffic) <= MAX_FIELD_VALUES:
        return {}, set()
    contexts = {name: orjson.loads(name) for name in traffic}
    seen: dict[str, Counter[object]] = defaultdict(Counter)
    for name, context in contexts.items():
        count = int(traffic[name])
        for field, value in context.items():
            seen[field][value] += count
    renamed: dict[str, str] = {}
    crowded: set[str] = set()

    def drop(name: str, field: str) -> None:
        del contexts[name][field]
        renamed[name] = orjson.dumps(contexts[name], option=orjson.OPT_SORT_KEYS).decode()
        crowded.add(field)

    # Both folds go down to half of the limit, which leaves room for newcomers to prove busy.
    for field, values in seen.items():
        if len(values) > MAX_FIELD_VALUES:
            busiest = values.most_common(MAX_FIELD_VALUES // 2)
            stay = {value for value, count in busiest if count >= _MIN_IMPRESSIONS_TO_STAY}
            seen[field] = Counter(stay)
            for name, context in contexts.items():
                if field in context and context[field] not in stay:
                    drop(name, field)
    for field in sorted(seen, key=lambda field: (-len(seen[field]), field)):
        folded: Counter[str] = Counter()
        for name, impressions in traffic.items():
            folded[renamed.get(name, name)] += int(impressions)
        if len(folded) <= MAX_CELLS:
            break
        busy = {name for name, _ in folded.most_common(MAX_CELLS // 2)}
        for name, context in contexts.items():
            if field in context and renamed.get(name, name) not in busy:
                drop(name, field)
    return renamed, crowded
