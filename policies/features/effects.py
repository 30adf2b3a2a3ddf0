"""What an additive model has learned, for people to read."""

from typing import Any

import numpy as np

from policies.arrays import Floats
from policies.features.bases import CONSTANT
from policies.features.linear import Linear
from policies.features.parts import Parts
from policies.features.search import Landscapes
from policies.rates import Z95

_SHOWN = 10


def main_terms(linear: Linear) -> list[dict[str, Any]]:
    """The terms that set arms apart the most, with the spread of their effects on the score."""
    terms = linear.regression.terms
    table = linear.regression.table(linear.regression.means)
    sizes: dict[str, float] = {}
    fields = {it.dimension.name: it.shares for it in linear.fields}
    for term in np.unique(terms.of_cell[table != 0]).tolist():
        context, arm = terms.blocks[term]
        if arm.kind != CONSTANT:
            tile = table[terms.of_cell == term].reshape(-1, arm.columns.shape[1])
            effects = context.columns @ tile @ arm.columns.T
            name = f"{context.name} × {arm.name}" if context.name else arm.name
            variance = fields.get(context.name, np.ones(1)) @ effects.var(1)
            sizes[name] = sizes.get(name, 0.0) + float(variance)
    ranked = sorted(sizes, key=lambda name: -sizes[name])[:_SHOWN]
    return [{"term": it, "size": round(sizes[it] ** 0.5, 3)} for it in ranked if sizes[it] > 1e-4]


def part_effects(linear: Linear, parts: Parts) -> dict[str, Any]:
    """Each option's lift over its part's average, and the pairs that clearly add to theirs."""
    regression, link = linear.regression, linear.link
    main = regression.rows == 0
    root = regression.root[main]
    drawn = np.zeros((1 + root.shape[1], regression.terms.of_cell.shape[1]), np.float32)
    drawn[:, regression.columns[main]] = np.vstack([regression.means[main], root.T])
    land, level = Landscapes.of(parts, drawn[:, 1:]), float(drawn[0, 0])

    def lifts(effects: Floats) -> Floats:
        """The mean and its errors, to a last axis of mean, low and high."""
        errors = np.linalg.norm(effects[1:], axis=0)[..., None] * np.array([0, -Z95, Z95])
        usual = link.mean(np.array(level)).clip(1e-12)
        return (link.mean(level + effects[0][..., None] + errors) / usual - 1).round(4)

    def entry(bounds: Floats) -> dict[str, float]:
        return dict(zip(("lift", "low", "high"), bounds.tolist(), strict=True))

    names, options = list(parts.options), list(parts.options.values())
    pairs: list[tuple[float, int, dict[str, Any]]] = []
    for (a, b), table in land.pairs.items():
        bounds = lifts(table)
        for i, j in np.argwhere(bounds[..., 1] * bounds[..., 2] > 0).tolist():
            chosen = {names[a]: options[a][i], names[b]: options[b][j]}
            pairs.append(
                (-abs(bounds[i, j, 0]), len(pairs), {"parts": chosen, **entry(bounds[i, j])})
            )
    return {
        "options": {
            name: dict(zip(listed, map(entry, lifts(effects)), strict=True))
            for name, listed, effects in zip(names, options, land.mains, strict=True)
        },
        "pairs": [pair for _, _, pair in sorted(pairs)[:_SHOWN]],
    }


def wear_curve(linear: Linear, field: int, arms: Floats) -> list[dict[str, float]]:
    """An average arm's rate after some exposures, as a share of its first."""
    table = linear.regression.table(linear.regression.means)[: linear.width] @ arms.mean(0)
    rates = linear.link.mean(table[0] + linear.basis(field) @ table).clip(1e-12)
    read = linear.fields[field]
    bins = zip(read.dimension.edges, rates[2:] / rates[1], read.shares[2:], strict=True)
    return [{"seen": int(seen), "left": round(float(left), 3)} for seen, left, met in bins if met]
