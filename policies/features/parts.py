"""Arms that are combinations of parts. Standard library only, so it is quick to import."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, product
from random import Random

MAX_LISTED = 1_000

Combination = tuple[int, ...]
"""The index of an option for each part."""


@dataclass(frozen=True)
class Parts:
    options: Mapping[str, tuple[str, ...]]
    excluded: tuple[Mapping[str, tuple[str, ...]], ...] = ()
    """Each rules out the combinations that have one of its options for every part that it names."""

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.options.values()))

    @property
    def listed(self) -> bool:
        """If not, a policy document holds a shortlist."""
        return math.prod(self.sizes) <= MAX_LISTED

    @cached_property
    def first(self) -> Combination:
        """An allowed combination. Raises LookupError if a fair search finds none."""
        rng = Random(0)
        guesses = (tuple(map(rng.randrange, self.sizes)) for _ in range(20 * MAX_LISTED))
        for combination in filter(self.allows, self.everything() if self.listed else guesses):
            return combination
        raise LookupError

    def everything(self) -> Iterator[Combination]:
        return product(*map(range, self.sizes))

    def chosen(self, combination: Sequence[int]) -> dict[str, str]:
        pairs = zip(self.options.items(), combination, strict=True)
        return {part: options[index] for (part, options), index in pairs}

    def name(self, combination: Sequence[int]) -> str:
        return "|".join(f"{part}={option}" for part, option in self.chosen(combination).items())

    def combination(self, name: str) -> Combination | None:
        """None for a name that is not one of today's combinations."""
        pieces = name.split("|")
        found = tuple(
            known[piece]
            for known, piece in zip(self._pieces, pieces, strict=False)
            if piece in known
        )
        return found if len(found) == len(pieces) == len(self.options) else None

    def allows(self, combination: Sequence[int]) -> bool:
        chosen = self.chosen(combination)
        return not any(
            all(chosen[part] in options for part, options in rule.items()) for rule in self.excluded
        )

    def design(self, most: int) -> list[Combination]:
        """An orthogonal array (Bose's), in which each pair of parts is independent.

        A part with fewer options than the array has levels repeats some, which keeps that so
        (Addelman, 1962). Exclusions, and a `most` that cuts it short, leave it nearly so.
        """
        least = max(*self.sizes, len(self.sizes), 2)
        levels = next(n for n in count(least) if all(n % factor for factor in range(2, n)))
        rows = (
            tuple(
                (start + (step + start**2) * place) % levels % size
                for place, size in enumerate(self.sizes)
            )
            for step in range(levels)
            for start in range(levels)
        )
        return [row for row in rows if self.allows(row)][:most]

    @cached_property
    def _pieces(self) -> list[dict[str, int]]:
        return [
            {f"{part}={option}": index for index, option in enumerate(options)}
            for part, options in self.options.items()
        ]
