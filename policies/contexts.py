"""Turns the tallies' cells into the contexts that a campaign declares now."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import orjson

from policies.arrays import Floats, Ints, ratio, sum_by, sum_rows_by
from policies.settings import ContextField

MISSING = 0

MAX_CONTEXT_ARMS = 200_000
"""Contexts × arms in one fit. Beyond it, the rarest contexts lose their widest field."""

_MAX_FOUND_EDGES = 12
_EDGE_EVIDENCE = 4.5
"""Standard deviations by which the best of all possible edges must beat noise."""


@dataclass(frozen=True)
class Dimension:
    """A field's values. Code 0 is missing; then come its categories, or its bins in order."""

    name: str
    numeric: bool
    categories: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        return 1 + (len(self.edges) + 1 if self.numeric else len(self.categories))

    def example(self, code: int) -> str | float:
        """A value that has this code."""
        if not self.numeric:
            return self.categories[code - 1]
        if code > 1 or not self.edges:
            return self.edges[code - 2] if self.edges else 0.0
        return math.nextafter(self.edges[0], -math.inf)

    def label(self, code: int) -> str:
        if not self.numeric:
            return self.categories[code - 1]
        bounds = (-math.inf, *self.edges, math.inf)
        return f"[{bounds[code - 1]:g}, {bounds[code]:g})"


@dataclass(frozen=True)
class Contexts:
    dimensions: tuple[Dimension, ...]
    codes: Ints
    """Contexts × fields. There is always at least one context."""
    of_cell: Ints
    folded_fields: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.codes)

    def known(self, context: int) -> list[tuple[Dimension, int]]:
        pairs = zip(self.dimensions, self.codes[context].tolist(), strict=True)
        return [(dimension, code) for dimension, code in pairs if code != MISSING]


def find_contexts(
    cells: tuple[str, ...], fields: tuple[ContextField, ...], impressions: Floats, outcomes: Floats
) -> Contexts:
    """`impressions` and `outcomes` are cells × arms."""
    if not cells or not fields:
        return Contexts((), np.zeros((1, 0), np.int64), np.zeros(len(cells), np.int64))
    dimensions, columns = [], []
    for field in fields:
        if field.numeric:
            numbers = _numbers(cells, field.name)
            edges = field.edges or find_edges(numbers, impressions, outcomes)
            dimensions.append(Dimension(field.name, True, edges=edges))
            bins = np.searchsorted(edges, numbers, side="right")
            columns.append(np.where(np.isnan(numbers), MISSING, bins + 1))
        else:
            categories, codes = _categories(cells, field.name)
            dimensions.append(Dimension(field.name, False, categories))
            columns.append(codes)
    by_cell = np.stack(columns, axis=1)
    first, of_cell = _distinct_rows(by_cell)
    limit, folded = MAX_CONTEXT_ARMS // impressions.shape[1], []
    for index in sorted(range(len(fields)), key=lambda index: -dimensions[index].size):
        if len(first) <= limit:
            break
        traffic = sum_by(of_cell, impressions.sum(1), len(first))
        rare = np.argsort(-traffic, kind="stable")[limit // 2 :]
        by_cell[np.isin(of_cell, rare), index] = MISSING
        first, of_cell = _distinct_rows(by_cell)
        folded.append(fields[index].name)
    return Contexts(tuple(dimensions), by_cell[first], of_cell, tuple(folded))


def find_edges(numbers: Floats, impressions: Floats, outcomes: Floats) -> tuple[float, ...]:
    """The quartiles of traffic, and the places where the arms' rates clearly change."""
    present = ~np.isnan(numbers)
    values, index = np.unique(numbers[present], return_inverse=True)
    if len(values) < 2:
        return ()
    tried = np.maximum(sum_rows_by(index, impressions[present], len(values)), 0)
    won = np.maximum(sum_rows_by(index, outcomes[present], len(values)), 0)
    reached = np.cumsum(tried.sum(1))
    quartiles = np.searchsorted(reached, reached[-1] * np.array([0.25, 0.5, 0.75])) + 1
    cuts = set(np.minimum(quartiles, len(values) - 1).tolist())
    spans = [(0, len(values))]
    while spans and len(cuts) < _MAX_FOUND_EDGES:
        start, end = spans.pop(0)
        if offset := _best_cut(tried[start:end], won[start:end]):
            cuts.add(start + offset)
            spans += [(start, start + offset), (start + offset, end)]
    return tuple(float(f"{values[cut - 1] / 2 + values[cut] / 2:.6g}") for cut in sorted(cuts))


def _best_cut(tried: Floats, won: Floats) -> int:
    """How many rows lie below the best cut, by a chi-square test over the arms; 0 if none."""
    share = ratio(np.cumsum(tried, 0)[:-1], tried.sum(0))
    total = won.sum(0)
    variance = total * share * (1 - share)
    # The 1 keeps a lone outcome in a thin tail from passing for a signal.
    chi_square = ((np.cumsum(won, 0)[:-1] - total * share) ** 2 / (variance + 1)).sum(1)
    arms = np.count_nonzero(total)
    bar = arms + _EDGE_EVIDENCE * math.sqrt(2 * arms) + _EDGE_EVIDENCE
    return int(chi_square.argmax()) + 1 if len(chi_square) and chi_square.max() > bar else 0


def _distinct_rows(codes: Ints) -> tuple[Ints, Ints]:
    """The first of each distinct row, and which of those each row equals."""
    index = np.zeros(len(codes), np.int64)
    for column in codes.T:
        combined = index * (column.max() + 1) + column
        _, first, index = np.unique(combined, return_index=True, return_inverse=True)
    return first, index


def category_of(value: object) -> str | None:
    """A cell's value as a category: a whole number equals its text."""
    if isinstance(value, int | float):
        return str(int(value)) if value == int(value) else None
    return value if isinstance(value, str) else None


def _raw_values(cells: tuple[str, ...], name: str) -> list[object]:
    return [context.get(name) for context in orjson.loads(f"[{','.join(cells)}]")]


# A field may have been declared as the other kind when a cell was stored, so both convert.
@lru_cache(maxsize=256)
def _categories(cells: tuple[str, ...], name: str) -> tuple[tuple[str, ...], Ints]:
    texts = [category_of(value) for value in _raw_values(cells, name)]
    categories = tuple(sorted({text for text in texts if text is not None}))
    codes: dict[object, int] = {text: code for code, text in enumerate(categories, 1)}
    return categories, np.array([codes.get(text, MISSING) for text in texts])


@lru_cache(maxsize=256)
def _numbers(cells: tuple[str, ...], name: str) -> Floats:
    numbers = np.full(len(cells), np.nan)
    for index, value in enumerate(_raw_values(cells, name)):
        try:
            number = orjson.loads(value) if isinstance(value, str) else value
        except orjson.JSONDecodeError:
            continue
        if type(number) in (int, float):
            numbers[index] = number
    return numbers
