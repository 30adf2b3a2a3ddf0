"""Contexts as numbers, for the models that generalise."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from banditstream.values import as_number
from evaluation.batch import Batch
from policies.arrays import Floats

MAX_CATEGORIES = 250  # boosted trees take 255
_FEW_NUMBERS = 12


@dataclass(frozen=True)
class Features:
    categories: dict[str, dict[str | None, int] | None]
    """By column: the codes of its commonest values, or None if it holds many numbers."""

    @classmethod
    def of(cls, sample: Batch) -> "Features":
        categories: dict[str, dict[str | None, int] | None] = {}
        for column in sample.context_columns:
            codes, values = sample.labels(column)
            numbers = all(it is None or as_number(it) is not None for it in values)
            counts = Counter(dict(zip(values, np.bincount(codes).tolist(), strict=True)))
            common = {it: at for at, (it, _) in enumerate(counts.most_common(MAX_CATEGORIES))}
            categories[column] = None if numbers and len(values) > _FEW_NUMBERS else common
        return cls(categories)

    @property
    def categorical(self) -> list[bool]:
        return [it is not None for it in self.categories.values()]

    def matrix(self, batch: Batch) -> Floats:
        """Rows × columns, with NaN for what is missing or rare."""
        matrix = np.empty((len(batch), len(self.categories)))
        for index, (column, known) in enumerate(self.categories.items()):
            codes, values = batch.labels(column)
            numbers = list(map(as_number if known is None else known.get, values))
            matrix[:, index] = np.array(numbers, float)[codes]
        return matrix
