"""What was paid, and what it bought."""

from collections.abc import Collection

from policies.tallies import ArmTotals


def spend_of(totals: Collection[ArmTotals], with_ratios: bool) -> dict[str, float | None]:
    """A ratio is None where there is nothing to divide by, or nothing was paid."""
    cost, value, conversions = (
        sum(getattr(it, name) for it in totals)
        for name in ("cost_micros", "value_micros", "conversions")
    )
    if not with_ratios:
        return {"spend": 0.0}
    return {
        "spend": cost / 1_000_000,
        "cost_per_conversion": _brief(cost / 1_000_000, conversions) if cost else None,
        "return_on_spend": _brief(value, cost),
    }


def _brief(above: float, below: int) -> float | None:
    return float(f"{above / below:.6g}") if below > 0 else None
