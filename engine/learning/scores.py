"""Compiles an additive model to the `scores` of a policy document, within a byte budget."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from banditstream.parsing import MAX_SCORE
from policies.arrays import Floats, Ints
from policies.contexts import MISSING, Dimension
from policies.features.personal import Scores

_STEP = 0.001
"""On the scale of the link: a thousandth of the rate."""
_SUMS = 1_024
"""Draws × arms, which a client adds up for each field of each request."""
_MIN_DRAWS, _MAX_DRAWS = 4, 32
_NUMBERS_FOR_DRAWS = 20_000
"""Up to this many, each field's rows hold every draw. Beyond it they hold the mean."""


def scores_node(scores: Scores, arms: Ints, room: int) -> dict[str, Any] | None:
    """Gives up the fields' own draws, then the least important fields. None if nothing fits."""
    for node in _ever_smaller(scores, arms):
        if len(orjson.dumps(node)) <= room:
            return node
    return None


def _ever_smaller(scores: Scores, arms: Ints) -> Iterator[dict[str, Any]]:
    draws = min(len(scores.base), int(np.clip(_SUMS // len(arms), _MIN_DRAWS, _MAX_DRAWS)) // 2 * 2)
    head = {
        "arms": arms.tolist(),
        "draws": draws,
        "base": _rows(scores.base[None, :draws, arms])[0],
    }
    if scores.wear:
        dimension, table = scores.wear
        rows = _whole(table[1:, arms] - table[1:, arms].min()).tolist()
        head["wear"] = {"edges": list(dimension.edges), "rows": rows}
    tables = [(dimension, table[:, :draws, arms]) for dimension, table in scores.terms]
    if sum(table.size for _, table in tables) <= _NUMBERS_FOR_DRAWS:
        yield head | {"terms": [it for pair in tables if (it := _term(*pair))]}
    means = [(dimension, table.mean(1, keepdims=True)) for dimension, table in tables]
    means.sort(key=lambda pair: -float(pair[1].var(2).mean()))
    terms = [it for pair in means if (it := _term(*pair))]
    for count in range(len(terms), -1, -1):
        yield head | {"terms": terms[:count]}


def _term(dimension: Dimension, table: Floats) -> dict[str, Any] | None:
    rows = _rows(table)
    if not any(map(any, rows)):
        return None
    if dimension.numeric:
        branch: dict[str, Any] = {"edges": list(dimension.edges)}
    else:
        branch = {"values": {name: at for at, name in enumerate(dimension.categories)}}
    ordered = [*rows[1:], rows[MISSING]]
    return {"field": dimension.name, **branch, "rows": ordered, "default": len(rows) - 1}


def _rows(table: Floats) -> list[list[int]]:
    """Rows × draws × arms. What a draw gives to all arms changes no choice, and is dropped."""
    return _whole(table - table.min(2, keepdims=True)).reshape(len(table), -1).tolist()


def _whole(scores: Floats) -> Ints:
    return np.rint(scores / _STEP).clip(0, MAX_SCORE).astype(np.int64)
