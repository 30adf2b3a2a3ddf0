"""What a feature model hands to the compiler."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from policies.allocation import Allocation
from policies.arrays import Floats, Ints, sum_by
from policies.contexts import Contexts, Dimension
from policies.model import Model
from policies.rates import Rates

_RANKED_SCORES = 100_000


@dataclass(frozen=True)
class Scores:
    """A policy as sums. In each draw, the eligible arm with the highest sum wins."""

    base: Floats
    """Draws × arms."""
    terms: tuple[tuple[Dimension, Floats], ...]
    """For each field, codes × draws × arms."""
    wear: tuple[Dimension, Floats] | None
    """Codes × arms, for each arm's own exposure."""

    def first(self, draws: int) -> "Scores":
        terms = tuple((dimension, table[:, :draws]) for dimension, table in self.terms)
        return Scores(self.base[:draws], terms, self.wear)

    def of(self, codes: Ints, exposure: Ints | None = None) -> Floats:
        """Requests × draws × arms."""
        scores = np.tile(self.base, (len(codes), 1, 1))
        for (_, table), column in zip(self.terms, codes.T, strict=True):
            scores += table[column]
        if self.wear and exposure is not None:
            scores += np.take_along_axis(self.wear[1], exposure, 0)[:, None]
        return scores


@dataclass(frozen=True)
class Probes:
    """Requests like the campaign's own, on which to compare a document with its model."""

    codes: Ints
    traffic: Floats
    exposure: Ints | None
    """Requests × arms, as codes."""
    rates: Floats
    """Requests × arms."""
    scores: Floats
    """Requests × draws × arms."""


@dataclass(frozen=True)
class Personal:
    model: Model
    """With this model's rates, in some typical contexts, if it serves."""
    report: Mapping[str, Any] = field(default_factory=dict)
    absent_fields: tuple[str, ...] = ()
    draws: Floats | None = None
    """Those contexts × draws × arms. Without them, or `start`, the default policy serves."""
    start: Floats | None = None
    """The arms' weights until there is enough to go on."""
    scores: Scores | None = None
    probes: Probes | None = None

    @property
    def serves(self) -> bool:
        return self.draws is not None or self.start is not None

    def allocate(self, arms: Ints, rng: np.random.Generator) -> Allocation:
        if self.draws is None:
            assert self.start is not None
            logs = np.log(self.start[arms] + 1e-300)
            return Allocation.proportional(np.tile(logs, (len(self.model.traffic), 1)), rng)
        draws = self.draws[:, :, arms]
        if draws.shape[1] == 1:
            return Allocation.greedy(draws[:, 0].astype(float), rng)
        ranked = max(16, _RANKED_SCORES // (len(draws) * len(arms) ** 2) * 4)
        return Allocation(wins(draws), draws.mean(1), draws[:, : min(ranked, 128)])


def wins(scores: Floats) -> Floats:
    """Requests × draws × arms to each arm's share of each request. Arms that tie all win."""
    won = (scores == scores.max(2, keepdims=True)).sum(1)
    return won / won.sum(1, keepdims=True)


def typical(
    codes: Ints, traffic: Floats, most: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """The distinct contexts and their shares; where they are too many, a sample by traffic."""
    if not traffic.any():
        return np.zeros((1, codes.shape[1]), np.int64), np.ones(1)
    distinct, index = distinct_rows(codes)
    shares = sum_by(index, traffic / traffic.sum(), len(distinct))
    if np.count_nonzero(shares) > most:
        shares = rng.multinomial(most, shares / shares.sum()) / most
    return distinct[shares > 0], shares[shares > 0]


def distinct_rows(codes: Ints) -> tuple[Ints, Ints]:
    """Told apart by a hash, which is many times quicker than sorting whole rows."""
    mixers = np.random.default_rng(0).integers(2**62, size=codes.shape[1])
    _, first, index = np.unique(codes @ mixers, return_index=True, return_inverse=True)
    return codes[first], index


def in_contexts(
    model: Model, dimensions: tuple[Dimension, ...], codes: Ints, traffic: Floats, rates: Rates
) -> Model:
    """`model` with other contexts and rates. Its counts keep only their totals."""
    shares = np.outer(traffic, np.full(len(rates.mean), 1 / len(rates.mean)))
    return replace(
        model,
        contexts=Contexts(dimensions, codes, np.zeros(0, np.int64)),
        traffic=traffic,
        rates=rates,
        impressions=shares * model.impressions.sum(),
        trials=shares * model.trials.sum(),
        successes=shares * model.successes.sum(),
    )
