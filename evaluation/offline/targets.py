"""The policies that can be evaluated."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from banditstream import Client
from banditstream.model import Branch, Leaf
from banditstream.parsing import RawDocument, parse
from evaluation.batch import CONTEXT, Batch
from evaluation.errors import Unanswerable
from policies.arrays import Floats, ratio


class Target(Protocol):
    @property
    def arms(self) -> Sequence[str]: ...

    @property
    def fields(self) -> Sequence[str]:
        """The context fields that it reads."""

    @property
    def scheduled(self) -> bool:
        """Whether it reads `ts`."""

    def probabilities(self, batch: Batch) -> Floats:
        """Rows × its arms. A row of zeros shows nothing."""


@runtime_checkable
class Learner(Target, Protocol):
    def learn(self, before: Batch, after: Batch, now_ms: int) -> None:
        """Forgets the decisions `before`, and counts those `after`: new ones and changed ones."""


@runtime_checkable
class Explorer(Protocol):
    def marked(self, served: Batch, rng: np.random.Generator) -> Batch:
        """Says which of the rows that it has just served were in its own explore slice."""


class TableTarget:
    """Probabilities by the values of `fields`. A key of all None serves the other values."""

    scheduled = False

    def __init__(
        self, fields: Sequence[str], chances: Mapping[tuple[str | None, ...], Mapping[str, float]]
    ) -> None:
        self.fields = fields
        self.arms = sorted({arm for row in chances.values() for arm in row})
        self.values = {
            field: {value for key in chances if (value := key[at])}
            for at, field in enumerate(fields)
        }
        self._rows = {key: index for index, key in enumerate(chances)}
        self._table = np.array(
            [[row.get(arm, 0.0) for arm in self.arms] for row in chances.values()]
        )

    def probabilities(self, batch: Batch) -> Floats:
        keys = batch.keys([CONTEXT + field for field in self.fields])
        eligible = batch.eligible(self.arms)
        chances = self._table[[self._row(key) for key in keys]] * eligible
        chances = np.where(chances.any(1, keepdims=True), chances, eligible)
        return ratio(chances, chances.sum(1, keepdims=True))

    def _row(self, key: tuple[str | None, ...]) -> int:
        row = self._rows.get(key, self._rows.get((None,) * len(key)))
        if row is None:
            where = ", ".join(f"{name}={it!r}" for name, it in zip(self.fields, key, strict=True))
            raise Unanswerable(
                f"no probabilities for {where}, which the log has; add them, "
                f"or rows with {' and '.join(self.fields)} left empty to serve all other values"
            )
        return row


class DocumentTarget:
    """A policy document, read by the client that would serve it."""

    def __init__(self, document: RawDocument) -> None:
        parsed = parse(document)
        self.campaign = parsed.campaign
        self.arms = [arm.name for arm in parsed.arms]
        required = {condition.field for arm in parsed.arms for condition in arm.requires}
        required |= {arm.seen_field for arm in parsed.arms if arm.frequency_cap is not None}
        if scores := parsed.groups[-1].scores:
            required |= {*scores.seen_fields, *(term.field for term in scores.terms)}
        self.fields = sorted(required | _fields(parsed.groups[-1].tree))
        self.scheduled = any(np.isfinite([it.starts_ms, it.ends_ms]).any() for it in parsed.arms)
        self._client = Client.from_documents([document])

    def probabilities(self, batch: Batch) -> Floats:
        codes, offers = batch.offers()
        table = self._client.probabilities_many(
            self.campaign,
            {field: batch.table[CONTEXT + field] for field in self.fields},
            [offers[code] for code in codes.tolist()],
            ts=batch.get("ts"),
        )
        return np.array(table.rows)[table.row_of]


def _fields(node: Leaf | Branch) -> set[str]:
    if isinstance(node, Leaf):
        return set()
    return {node.field}.union(*map(_fields, node.children))
