"""Reads cells as codes: a category's busiest values, or a number's bins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import orjson

from policies.arrays import Floats, Ints, ratio, sum_by
from policies.contexts import MISSING, Dimension, category_of
from policies.settings import EXPOSURE_FIELDS, ContextField

_CELLS_AT_ONCE = 2_000
"""Parsing holds the interpreter's lock, which the event loop is waiting for."""


@dataclass(frozen=True)
class Field:
    dimension: Dimension
    shares: Floats
    """Of traffic, by code."""
    centres: Floats | None = None
    """The mean number in each bin, if the bins were found and not declared."""


def read_fields(
    cells: Sequence[str],
    declared: Sequence[ContextField],
    traffic: Floats,
    most_categories: int,
    most_bins: int,
) -> tuple[list[Field], Ints]:
    """The fields, and cells × fields codes. A rare category counts as missing."""
    places: list[dict[object, int]] = [{} for _ in declared]
    indexes = np.zeros((len(declared), len(cells)), np.int32)
    for start in range(0, len(cells) if declared else 0, _CELLS_AT_ONCE):
        contexts = orjson.loads(f"[{','.join(cells[start : start + _CELLS_AT_ONCE])}]")
        for field, place, row in zip(declared, places, indexes, strict=True):
            name, number = field.name, place.setdefault
            row[start : start + len(contexts)] = [
                number(it.get(name), len(place)) for it in contexts
            ]
    found = []
    for field, place, row in zip(declared, places, indexes, strict=True):
        shares = ratio(sum_by(row, traffic, len(place)), float(traffic.sum()))
        if field.numeric:
            read, codes = _binned(
                field, np.array([number_of(it) for it in place]), shares, most_bins
            )
        else:
            read, codes = _listed(field, [category_of(it) for it in place], shares, most_categories)
        found.append(read)
        row[:] = codes[row]
    return found, indexes.T


def number_of(value: object) -> float:
    """NaN for anything that is no finite number."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return math.nan
    return number if math.isfinite(number) else math.nan


def _listed(
    field: ContextField, texts: list[str | None], shares: Floats, most: int
) -> tuple[Field, Ints]:
    ranked = sorted(
        (-share, text) for share, text in zip(shares, texts, strict=True) if text is not None
    )
    categories = tuple(sorted({text for _, text in ranked[:most]}))
    code_of: dict[str | None, int] = {text: code for code, text in enumerate(categories, 1)}
    codes = np.array([code_of.get(text, MISSING) for text in texts], np.int64)
    dimension = Dimension(field.name, False, categories)
    return Field(dimension, sum_by(codes, shares, dimension.size)), codes


def _binned(field: ContextField, numbers: Floats, shares: Floats, most: int) -> tuple[Field, Ints]:
    if field in EXPOSURE_FIELDS and not np.isnan(numbers).all():
        numbers = np.nan_to_num(numbers)  # an impression that tells of none had none
    present = ~np.isnan(numbers)
    edges = field.edges or _quantiles(numbers[present], shares[present], most)
    codes = np.where(present, np.searchsorted(edges, numbers, side="right") + 1, MISSING)
    dimension = Dimension(field.name, True, edges=edges)
    by_code = sum_by(codes, shares, dimension.size)
    sums = sum_by(codes, shares * np.nan_to_num(numbers).clip(-1e100, 1e100), dimension.size)
    return Field(dimension, by_code, None if field.edges else ratio(sums, by_code)), codes


def _quantiles(numbers: Floats, shares: Floats, most: int) -> tuple[float, ...]:
    """Edges lie on tallied values, which are rounded down, so a client bins as the model does."""
    order = np.argsort(numbers)
    numbers, reached = numbers[order], np.cumsum(shares[order])
    if len(numbers) > most:
        cuts = np.searchsorted(reached, reached[-1] * np.arange(1, most) / most) + 1
        numbers = numbers[np.append(0, cuts.clip(max=len(numbers) - 1))]
    return tuple(np.unique(numbers)[1:].tolist())
