"""What a report is made of. Every string is plain text, which each writer escapes."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from policies.settings import VALUED_GOALS

Bounds = Mapping[str, float | None]
"""`value`, `low` and `high`, where None is no bound."""


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    bar: Bounds | None = None
    """Drawn beside the cells on the page, on a scale that the section's rows share."""


@dataclass(frozen=True)
class Plot:
    """Lines, on the page only."""

    x_label: str
    y_label: str
    x: Sequence[Any]
    lines: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    data: Any
    """Its value in the JSON, under `key`."""
    lead: Sequence[str] = ()
    headers: Sequence[str] = ()
    rows: Sequence[Row] = ()
    plot: Plot | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Report:
    campaign: str | None
    goal: str
    sections: Sequence[Section]
    warnings: Sequence[str] = field(default_factory=list)
    notes: Sequence[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.campaign or 'Report'}: {self.goal} per impression"

    def to_dict(self) -> dict[str, Any]:
        return {
            "campaign": self.campaign,
            "goal": self.goal,
            **{it.key: it.data for it in self.sections},
            "warnings": list(self.warnings),
            "notes": [*(note for it in self.sections for note in it.notes), *self.notes],
        }

    def to_html(self) -> str:
        """One page that loads nothing."""
        from engine.reporting.page import report_page

        return report_page(self)

    def __str__(self) -> str:
        from engine.reporting.text import print_report

        print_report(self, text := io.StringIO())
        return text.getvalue()


def rate_text(number: float, goal: str, sign: str = "") -> str:
    """With a sign it is a difference, which must not read as a relative lift."""
    share = goal not in (*VALUED_GOALS, "reward")
    scale, unit = (100, " pts" if sign else "%") if share else (1, "")
    return f"{float(f'{number * scale:.3g}'):{sign},g}{unit}"


def amount_text(bounds: Bounds | None, goal: str, sign: str = "") -> str:
    """A rate, whose middle is its `mean`; or a difference of rates."""
    if not bounds:
        return "–"
    middle = bounds.get("mean", bounds.get("value"))
    numbers = (middle, bounds["low"], bounds["high"])
    return _ranged(*(it is not None and rate_text(it, goal, sign) for it in numbers))


def lift_text(bounds: Bounds | None) -> str:
    if not bounds:
        return "–"
    numbers = (bounds["value"], bounds["low"], bounds["high"])
    return _ranged(*(it is not None and f"{it:+.1%}" for it in numbers))


def _ranged(middle: str | bool, low: str | bool, high: str | bool) -> str:
    return f"{middle} ({low} to {high})" if low and high else f"{middle} (no interval yet)"
