"""A survey's sums as cells × arms."""

from collections.abc import Sequence

import numpy as np

from evaluation.batch import Batch
from policies.arrays import Floats, Ints, sum_by

MAX_TABLE_SIZE = 1_000_000


class Cells:
    """A cell is a combination of `columns`."""

    def __init__(self, groups: Batch, columns: Sequence[str], arms: Sequence[str]) -> None:
        self.columns = [it for it in columns if it in groups]
        examples, self.of_group = groups.distinct(self.columns)
        self.shape = (len(examples), len(arms))
        self.size = len(examples) * len(arms)
        self._places = self.of_group * len(arms) + groups.arm_indexes(arms)
        self._index = {key: index for index, key in enumerate(examples.keys(self.columns))}

    def table(self, amounts: Floats) -> Floats:
        """The total of an amount that each group has."""
        return sum_by(self._places, amounts, self.size).reshape(self.shape)

    def find(self, batch: Batch) -> Ints:
        examples, like = batch.distinct(self.columns)
        return np.array([self._index[key] for key in examples.keys(self.columns)])[like]
