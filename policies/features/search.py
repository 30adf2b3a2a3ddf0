"""Finds the best combination of parts under each of many posterior draws, without listing them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import helmert

from policies.arrays import Flags, Floats, Ints
from policies.features.bases import paired
from policies.features.parts import Parts

_FORBIDDEN = 1e6
_STARTS = 32
_SWEEPS = 4


@dataclass(frozen=True)
class Landscapes:
    parts: Parts
    mains: Sequence[Floats]
    """For each part, draws × options."""
    pairs: dict[tuple[int, int], Floats]
    """Draws × the first part's options × the second's."""

    @classmethod
    def of(cls, parts: Parts, coefficients: Floats) -> "Landscapes":
        """Takes draws × the columns of `part_blocks`."""
        contrasts, pairs = [helmert(size) for size in parts.sizes], paired(parts.sizes)
        widths = [size - 1 for size in parts.sizes]
        ends = np.cumsum(widths + [widths[a] * widths[b] for a, b in pairs])
        pieces = np.split(coefficients, ends, axis=1)
        tables = {
            (a, b): contrasts[a].T @ piece.reshape(len(piece), widths[a], widths[b]) @ contrasts[b]
            for (a, b), piece in zip(pairs, pieces[len(widths) :], strict=False)
        }
        return cls(parts, [it @ by for it, by in zip(pieces, contrasts, strict=False)], tables)

    def heights(self, chosen: Ints) -> Floats:
        """Draws × chains × parts to draws × chains."""
        draw = np.arange(len(chosen))[:, None]
        total = sum(main[draw, chosen[..., part]] for part, main in enumerate(self.mains))
        for (a, b), table in self.pairs.items():
            total += table[draw, chosen[..., a], chosen[..., b]]
        for rule in self._rules:
            total -= _FORBIDDEN * np.all([it[chosen[..., part]] for part, it in rule.items()], 0)
        return np.asarray(total)

    def options(self, chosen: Ints, part: int) -> Floats:
        """Draws × chains × options: each option's worth beside the other parts chosen."""
        draw = np.arange(len(chosen))[:, None]
        worth = np.repeat(self.mains[part][:, None], chosen.shape[1], 1)
        for (a, b), table in self.pairs.items():
            if part in (a, b):
                worth += (
                    table[draw, :, chosen[..., b]] if part == a else table[draw, chosen[..., a]]
                )
        for rule in (it for it in self._rules if part in it):
            met = np.ones(chosen.shape[:2], bool)
            for other in rule.keys() - {part}:
                met &= rule[other][chosen[..., other]]
            worth -= _FORBIDDEN * (met[..., None] & rule[part])
        return worth

    @cached_property
    def _rules(self) -> list[dict[int, Flags]]:
        options = self.parts.options
        return [
            {
                at: np.isin(options[part], rule[part])
                for at, part in enumerate(options)
                if part in rule
            }
            for rule in self.parts.excluded
        ]


def climb(land: Landscapes, rng: np.random.Generator) -> Ints:
    """Draws × parts. From random starts, takes the best option of each part in turn."""
    sizes, draws = land.parts.sizes, len(land.mains[0])
    chosen = rng.integers(sizes, size=(draws, _STARTS, len(sizes)))
    for part in list(range(len(sizes))) * _SWEEPS:
        chosen[..., part] = land.options(chosen, part).argmax(2)
    return chosen[np.arange(draws), land.heights(chosen).argmax(1)]
