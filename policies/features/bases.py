"""The columns in which an additive model describes contexts and arms, in blocks."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np
from scipy.linalg import helmert
from scipy.spatial.distance import cdist

from policies.arrays import Flags, Floats, Ints
from policies.features.fields import Field, number_of
from policies.features.policy import Features, Structure

CONSTANT, MAIN, DETAIL, PAIR, OWN = "constant", "main", "detail", "pair", "own"
"""Kinds of block. A main one probably matters; the others are believed only on evidence."""

_CURVES = 3
_MAX_FEATURE_VALUES = 60
_MAX_PAIR_COLUMNS = 3_000
_LENGTH_SCALES = (0.8, 0.35, 0.15)
"""As shares of the space's width. Evidence weighs them."""
_MAX_SMOOTH_COLUMNS = 120


@dataclass(frozen=True)
class Block:
    """Its coefficients share one prior variance."""

    name: str
    kind: str
    columns: Floats
    """A row for each code of a field, or for each arm."""
    shared: bool = False
    """Of a context's block: it moves all arms alike."""


def constant(rows: int) -> Block:
    return Block("", CONSTANT, np.ones((rows, 1)))


def levels(shares: Floats) -> Floats:
    """An effect for each code with traffic, about the traffic's mean. The others are average."""
    used = np.flatnonzero(shares > 0)
    columns = np.zeros((len(shares), max(len(used) - 1, 0)))
    if len(used) > 1:
        columns[used] = _uncorrelated(helmert(len(used)).T, shares[used])
    return columns


def _uncorrelated(columns: Floats, shares: Floats) -> Floats:
    """Centring and turning leave an even prior as it was, and let columns be judged one by one."""
    centred = columns - shares @ columns / shares.sum()
    return centred @ np.linalg.eigh(centred.T @ (shares[:, None] * centred))[1]


def field_blocks(field: Field) -> list[Block]:
    name, shares, centres = field.dimension.name, field.shares, field.centres
    if centres is None or np.count_nonzero(shares[1:]) < 3:
        return [Block(name, MAIN, levels(shares))]
    present = shares[1:] / shares[1:].sum()
    ranks = np.cumsum(present) - present / 2
    waves = np.arange(2, min(len(ranks), 2 + _CURVES))
    line, curves = np.zeros((len(shares), 1)), np.zeros((len(shares), len(waves) + 1))
    line[1:] = _standardised(centres[1:, None], present).clip(-3, 3)
    curves[1:, :-1] = np.cos(np.pi * np.outer(ranks, waves)) * 2 / waves
    curves[0, -1] = 1
    curves = curves if shares[0] else curves[:, :-1]
    curves[shares > 0] -= shares @ curves
    return [Block(name, MAIN, line), Block(name, DETAIL, curves)]


def wear_blocks(field: Field) -> list[Block]:
    """A decline with the logarithm of exposure, and a step at each bin. Both are 0 at first."""
    least = np.array([0, 0, *field.dimension.edges])
    steps = 0.5 * (least[:, None] >= np.array(field.dimension.edges))
    name = field.dimension.name
    return [Block(name, MAIN, np.log1p(least)[:, None]), Block(name, DETAIL, steps)]


def part_blocks(names: Sequence[str], sizes: Sequence[int], chosen: Ints) -> list[Block]:
    """`chosen` is arms × parts. Effects sum to 0 over a part's options."""
    mains = [helmert(size).T[chosen[:, part]] for part, size in enumerate(sizes)]
    blocks = [Block(name, MAIN, it) for name, it in zip(names, mains, strict=True)]
    for first, second in paired(sizes):
        columns = (mains[first][:, :, None] * mains[second][:, None, :]).reshape(
            len(chosen), (sizes[first] - 1) * (sizes[second] - 1)
        )
        blocks.append(Block(f"{names[first]} × {names[second]}", PAIR, columns))
    return blocks


def paired(sizes: Sequence[int]) -> list[tuple[int, int]]:
    """The pairs of parts whose interactions there is room for, the smallest first."""
    widths = {
        (a, b): (sizes[a] - 1) * (sizes[b] - 1) for a, b in combinations(range(len(sizes)), 2)
    }
    pairs = sorted(widths, key=widths.__getitem__)
    return pairs[: np.count_nonzero(np.cumsum([widths[it] for it in pairs]) <= _MAX_PAIR_COLUMNS)]


def arm_blocks(features: Sequence[Features], structure: Structure) -> list[Block]:
    """What arms share through their features, and what each has of its own."""
    blocks: list[Block] = []
    axes = []
    for name in sorted({name for arm in features for name in arm}):
        values = [arm.get(name) for arm in features]
        points = None if structure == "factorial" else _points(values)
        if points is None:
            blocks.append(Block(name, MAIN, _one_hot(values)))
        elif structure == "smooth":
            axes.append(points)
        else:
            blocks.append(Block(name, MAIN, _standardised(points, np.ones(len(points)))))
    if structure == "factorial":
        for a, b in paired([it.columns.shape[1] + 1 for it in blocks]):
            both = blocks[a].columns[:, :, None] * blocks[b].columns[:, None, :]
            name = f"{blocks[a].name} × {blocks[b].name}"
            blocks.append(Block(name, PAIR, both.reshape(len(features), -1)))
    if axes:
        blocks += _smooth_blocks(axes)
    loose: Flags = np.array([structure == "linear" or not arm for arm in features])
    own = np.eye(len(features))
    return [*blocks, Block("arm", OWN, own[:, loose]), Block("arm", DETAIL, own[:, ~loose])]


def _points(values: Sequence[str | tuple[float, ...] | None]) -> Floats | None:
    """Arms × coordinates, for numbers, vectors and colours. An arm with none is at the centre."""

    def point(value: str | tuple[float, ...]) -> tuple[float, ...]:
        if isinstance(value, tuple):
            return value
        colour = re.fullmatch("#([0-9a-fA-F]{6})", value)
        return tuple(bytes.fromhex(colour[1])) if colour else (number_of(value),)

    given = [point(it) for it in values if it is not None]
    if len({len(it) for it in given}) > 1 or np.isnan(given).any():
        return None
    known = np.clip(given, -1e100, 1e100)
    points = np.tile(known.mean(0), (len(values), 1))
    points[[it is not None for it in values]] = known
    return points


def _one_hot(values: Sequence[object]) -> Floats:
    common = [value for value, _ in Counter(values).most_common(_MAX_FEATURE_VALUES)]
    codes = [common.index(it) if it in common else len(common) for it in values]
    return levels(np.bincount(codes).astype(float))[codes]


def _standardised(points: Floats, shares: Floats) -> Floats:
    """The columns keep their proportions, as those of an embedding must."""
    shares = shares / shares.sum()
    centred = points - shares @ points
    return centred / (np.sqrt(2 * (shares @ centred**2).sum()) + 1e-300)


def _smooth_blocks(axes: list[Floats]) -> Iterator[Block]:
    # Spread evenly over a width of 1, a coordinate has a variance of 1/12.
    points = np.hstack([_standardised(it, np.ones(len(it))) for it in axes])
    points /= np.sqrt(6 * max(len(axes) / 2, 1))
    for scale in _LENGTH_SCALES:
        columns = _kernel_root(points.tobytes(), len(points), scale)
        yield Block(f"smooth over {scale:.0%}", MAIN, columns)


@lru_cache(maxsize=24)
def _kernel_root(packed: bytes, count: int, scale: float) -> Floats:
    """Columns whose products are the squared-exponential kernel, less a thousandth of it."""
    points = np.frombuffer(packed).reshape(count, -1)
    kernel = np.exp(-cdist(points, points, "sqeuclidean") / (2 * scale**2))
    kernel -= kernel.mean(0) + kernel.mean(1)[:, None] - kernel.mean()
    sizes, directions = np.linalg.eigh(kernel)
    kept = np.flatnonzero(np.cumsum(sizes) > 1e-3 * sizes.sum() + 1e-9)[-_MAX_SMOOTH_COLUMNS:]
    return directions[:, kept] * np.sqrt(sizes[kept] / (sizes.mean() + 1e-300))
