"""Fits the additive model to a campaign's observations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from policies.arrays import Floats, Ints, sum_by
from policies.change import memories
from policies.features.bases import MAIN, Block, constant, field_blocks, levels, wear_blocks
from policies.features.fields import Field, read_fields
from policies.features.links import Link
from policies.features.observations import Observations, for_arms
from policies.features.regression import Data, Regression, regress
from policies.model import Model
from policies.periods import fit_periods
from policies.settings import SEEN, SEEN_ANY, VALUED_GOALS, ContextField

_MAX_CONTEXT_COLUMNS = 200
_MAX_GRAM_ENTRIES = 12_000_000
_MAX_BINS = 16
_MAX_PERIODS = 20
_FOLLOWED_ARMS = 30


@dataclass(frozen=True)
class Linear:
    regression: Regression
    link: Link
    fields: list[Field]
    """The declared ones, then those of exposure."""
    blocks: list[tuple[int, Block]]
    """The context's blocks after the constant, each with its field; the periods' is left out."""
    codes: Ints
    traffic: Floats
    """With `codes`, for each cell."""
    weights: Floats
    """For each period."""
    table: Floats
    """The posterior mean, less any costs: context columns × arm columns."""

    @property
    def width(self) -> int:
        return 1 + sum(block.columns.shape[1] for _, block in self.blocks)

    def basis(self, field: int) -> Floats:
        """The field's codes × all context columns."""
        size = self.fields[field].dimension.size
        return np.hstack(
            [np.zeros((size, 1))]
            + [
                it.columns if at == field else np.zeros((size, it.columns.shape[1]))
                for at, it in self.blocks
            ]
        )

    def columns(self, codes: Ints) -> Floats:
        """Contexts × all context columns. Fields beyond those of `codes` add nothing."""
        columns = np.tile(np.eye(1, self.width), (len(codes), 1))
        for field, column in enumerate(codes.T):
            columns += self.basis(field)[column]
        return columns


def choose_link(name: str, base: Model, seen: Observations, typical: float | None) -> Link:
    trials, weights = seen.trials(base), seen.weights(base)
    total = max(float(weights @ (seen.totals + base.rewards.shift * trials)), 0)
    level = (total + 0.5) / (weights @ trials + 0.5 / (typical or 0.01))
    if base.settings.goal in VALUED_GOALS:
        # Only on a linear scale is value less cost still a sum over fields.
        summed = name == "linear" or base.costs is not None
        return Link("linear" if summed else "log", float(level))
    return Link("linear" if name == "linear" else "logistic", min(float(level), 0.99))


def fit_linear(
    cells: Sequence[str],
    seen: Observations,
    declared: Sequence[ContextField],
    arm_blocks: Sequence[Block],
    offsets: Floats,
    link: Link,
    base: Model,
    follows_change: bool,
) -> Linear:
    """`base` gives the delays, the rewards' dispersion and any fading."""
    seen = seen[np.argsort(seen.arms, kind="stable")]
    weights = seen.weights(base)
    traffic = sum_by(
        seen.cells, seen.impressions * base.stories[0].weights[seen.periods], len(cells)
    )
    room = min(_MAX_CONTEXT_COLUMNS, int(np.sqrt(_MAX_GRAM_ENTRIES / len(offsets))))
    fields, codes = read_fields(
        cells, declared, traffic, max(room // max(len(declared), 1), 6), _MAX_BINS
    )
    blocks = [(at, it) for at, field in enumerate(fields) for it in _blocks(field)]
    periods = _periods(
        sum_by(seen.periods, seen.impressions * weights, len(base.stories[0].weights))
    )
    pieces = [block.columns.astype(np.float32)[codes[seen.cells, at]] for at, block in blocks]
    pieces.append(periods.columns.astype(np.float32)[seen.periods])
    contexts = np.hstack([np.ones((len(seen), 1), np.float32), *pieces])

    trials = seen.trials(base)
    totals = seen.totals + base.rewards.shift * trials
    if link.kind == "logistic":
        # A lone outcome may outweigh its young impression; a crowd of them may not.
        trials = np.maximum(trials, totals - 1)
    else:
        weights = weights / for_arms(base.rewards.dispersion, seen.arms).clip(0.01 * link.level)
    outcomes, shown = seen.outcomes.sum(), seen.impressions.sum() + 1e-9
    weights = weights / (1 + outcomes * seen.thinning.sum() / shown**2)
    context_blocks = [constant(1), *(block for _, block in blocks), periods]

    def fitted(memory: Floats) -> Regression:
        kept = weights * memory[seen.periods]
        data = Data(contexts, seen.arms, trials * kept, totals * kept, offsets[seen.arms])
        return regress(data, context_blocks, arm_blocks, link)

    memory: Floats = np.ones(len(periods.columns))
    width = contexts.shape[1] - periods.columns.shape[1]
    regression = fitted(memory)
    if follows_change and len(seen):
        by_period = periods.columns @ regression.table(regression.means)[width:, 0]
        due = trials * link.mean(regression.scores - by_period[seen.periods]).clip(0)
        memory = _memory(seen, totals * weights, due * weights, len(memory))
        if (memory[seen.periods] < 0.5).any():
            regression = fitted(memory)
    table = regression.table(regression.means)
    if base.costs is not None and (price := seen.costs.sum() / shown) > 0:
        # A price is taken to vary by as much as its mean.
        kept = (memory * base.stories[0].weights)[seen.periods] / price
        data = Data(contexts, seen.arms, seen.impressions * kept, seen.costs * kept, 0 * kept)
        costs = regress(data, context_blocks, arm_blocks, Link("linear", price))
        relative = costs.table(costs.means)
        relative[0, 0] += 1
        table -= relative * price / (link.level * base.rewards.uplift)
    return Linear(regression, link, fields, blocks, codes, traffic, memory, table[:width])


def _blocks(field: Field) -> list[Block]:
    if field.dimension.name == SEEN:
        return wear_blocks(field)
    return [replace(it, shared=field.dimension.name == SEEN_ANY) for it in field_blocks(field)]


def _periods(traffic: Floats) -> Block:
    """Arms are compared within periods, of which the thinnest are joined to their neighbours."""
    step = (_MAX_PERIODS * (np.cumsum(traffic) - traffic / 2) / (traffic.sum() + 1e-9)).astype(int)
    return Block("period", MAIN, levels(sum_by(step, traffic, _MAX_PERIODS + 1))[step], shared=True)


def _memory(seen: Observations, totals: Floats, due: Floats, periods: int) -> Floats:
    """The default model's search for a change, in what this model leaves unexplained."""
    rank = np.argsort(np.argsort(-sum_by(seen.arms, due, 0), kind="stable"), kind="stable")
    width = min(len(rank), _FOLLOWED_ARMS)
    places = seen.periods * width + np.minimum(rank, width - 1)[seen.arms]
    totals, due = (
        sum_by(places, it, periods * width).reshape(-1, width).clip(0) for it in (totals, due)
    )
    logs = fit_periods(totals, due).logs
    due = due * np.exp(logs)[:, None]
    return memories(totals, due * (totals.sum(0) + 1e-9) / (due.sum(0) + 1e-9), logs)[0].weights
