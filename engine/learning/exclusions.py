"""Leaves a campaign's excluded traffic out of what it learns from, and says what that was."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import orjson

from banditstream.values import as_category, as_number
from engine.campaigns import Campaign
from engine.campaigns.campaign import Condition, Exclusion
from engine.events.cells import cells_for
from policies.settings import MINUTE_MS, NEVER_MS, ContextField, Span
from policies.tallies import Tallies
from policies.tallies.exclusion import Cut, without
from policies.tallies.ledger import Axis
from policies.tallies.sample import Sample


@dataclass(frozen=True)
class Excluded:
    """What one exclusion comes to in the tallies, which may be more than it asks for."""

    exclusion: Exclusion
    span: Span
    crowded_fields: tuple[str, ...]
    """Its values may be among these fields' missing ones, so those go too."""
    impressions: int
    clicks: int
    conversions: int

    @property
    def status(self) -> dict[str, Any]:
        asked, (from_ms, until_ms) = self.exclusion.span, self.span
        return {
            "from_ms": from_ms or None,
            "until_ms": until_ms if until_ms < NEVER_MS else None,
            "widened": self.span != asked,
            "with_missing": list(self.crowded_fields),
            "impressions": self.impressions,
            "clicks": self.clicks,
            "conversions": self.conversions,
        }

    def cautions(self, read_to_ms: int) -> Iterator[str]:
        name, asked = self.exclusion.name, self.exclusion.span
        if asked.from_ms and not self.span.from_ms:
            yield (
                f"The exclusion {name!r} starts among the oldest counts, which are merged, "
                "so all of those are left out."
            )
        if not self.impressions and asked.from_ms < read_to_ms:
            yield (
                f"The exclusion {name!r} matches no impression. Check its times and values; "
                "a field is tallied only from when it was added to `context`."
            )


def admitted(campaign: Campaign, tallies: Tallies) -> tuple[Tallies, tuple[Excluded, ...]]:
    if not campaign.exclude:
        return tallies, ()
    summary = tallies.summary
    names = summary.names[Axis.CELL]
    contexts = orjson.loads(f"[{','.join(names)}]")
    fields = {it.name: it for it in campaign.context}
    cuts, found = [], []
    for exclusion in campaign.exclude:
        span, starts = summary.enclosing(exclusion.span), summary.period_starts
        ends = np.append(starts[1:], starts[-1] + 1)
        crowded = tuple(name for name in exclusion.where if name in summary.crowded_fields)
        cells = np.ones(len(names), bool)
        for name, condition in exclusion.where.items():
            meets = _test(fields[name], condition)
            met = [meets(it[name]) if name in it else name in crowded for it in contexts]
            cells &= np.array(met, bool)
        cuts.append(Cut((ends > span.from_ms) & (starts < span.until_ms), cells))
        counts = summary.cells.where(cuts[-1].covers(summary.cells)).counts
        shown, clicks, *conversions = counts.sum(0).tolist()
        found.append(Excluded(exclusion, span, crowded, shown, clicks, sum(conversions)))
    sample = summary.sample and _rest_of(summary.sample, campaign)
    return Tallies(replace(without(summary, cuts), sample=sample)), tuple(found)


def _rest_of(sample: Sample, campaign: Campaign) -> Sample:
    """A sample's rows keep their minute and their whole cell, so they go exactly."""
    fields = {it.name: it for it in campaign.context}
    for exclusion in campaign.exclude:
        times, span = sample.rows["cohort_ms"].to_numpy(), exclusion.span
        hit = (times > span.from_ms - MINUTE_MS) & (times < span.until_ms)
        if tests := {name: _test(fields[name], it) for name, it in exclusion.where.items()}:
            contexts = map(orjson.loads, sample.rows["cell"].filter(hit).to_pylist())
            hit[hit] = [
                all(meets(it.get(name)) for name, meets in tests.items()) for it in contexts
            ]
        sample = sample.where(~hit)
    return sample


def _test(field: ContextField, condition: Condition) -> Callable[[object], bool]:
    """Numbers are tallied rounded down, so a lower bound is rounded as they are."""
    if condition.values and not field.numeric:
        values = set(condition.values)
        return lambda value: as_category(value) in values
    if condition.values:
        numbers = {_tallied(field, float(it)) for it in condition.values}
        return lambda value: as_number(value) in numbers
    low = -math.inf if condition.min is None else condition.min
    low = _tallied(field, low) if field.numeric and math.isfinite(low) else low
    high = math.inf if condition.max is None else condition.max
    return lambda value: (number := as_number(value)) is not None and low <= number <= high


def _tallied(field: ContextField, number: float) -> float:
    return orjson.loads(cells_for((field,))[(orjson.dumps(number),)])[field.name]
