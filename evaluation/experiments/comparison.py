"""Arms, or groups, side by side: each one's rate, its lift over a control, and its standing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from evaluation.errors import Unanswerable
from evaluation.experiments.best import Standing, standings
from evaluation.experiments.lift import MIN_ROWS, TYPICAL_LIFT, Lift, lifts, sequential_radius
from evaluation.experiments.outcomes import Outcomes
from evaluation.intervals import Interval


@dataclass(frozen=True)
class Contest:
    names: tuple[str, ...]
    impressions: Sequence[int]
    among: Callable[[Sequence[int]], Outcomes]
    """The outcomes of these names, on traffic that makes them comparable."""
    rivals: Sequence[int]
    """Those still in the running for best."""


@dataclass(frozen=True)
class Entry:
    impressions: int
    rate: Interval | None
    lift: Lift | None
    standing: Standing | None

    def to_dict(self) -> dict[str, Any]:
        rate = self.rate and finite(self.rate)
        return {
            "impressions": self.impressions,
            "rate": rate and {"mean": rate.pop("value"), **rate},
            **lift_fields(self.lift),
            "chance_best": self.standing and _short(self.standing.chance_best),
            "expected_loss": self.standing and _short(self.standing.expected_loss),
        }


def compare(
    contest: Contest, control: str, level: float = 0.95, comparisons: int | None = None
) -> dict[str, Entry]:
    """With chance `level`, all the lifts' intervals hold at every look."""
    names = contest.names
    if control not in names:
        raise Unanswerable(f"the control {control!r} is not among {list(names[:20])}")
    base, alpha = names.index(control), (1 - level) / max(comparisons or len(names) - 1, 1)
    others = sorted(set(range(len(names))) - {base}, key=lambda it: contest.impressions[it])
    rates = {base: _rate(contest.among([base]), 0, 1 - level)}
    found = {}
    for index in others:
        pair = contest.among([index, base])
        if not pair.exposures.all():
            rates[index] = _rate(contest.among([index]), 0, 1 - level)
            continue
        # The busiest comes last, so the control's rate is the one that it was compared with.
        rates[index], rates[base] = (_rate(pair, place, 1 - level) for place in (0, 1))
        found[index] = lifts(pair, control, 1 - alpha)[names[index]]
    best = {}
    if len(contest.rivals) > 1:
        together = contest.among(contest.rivals)
        best = standings(together) if together.totals[: len(contest.rivals)].any() else {}
    return {
        name: Entry(contest.impressions[index], rates[index], found.get(index), best.get(name))
        for index, name in enumerate(names)
    }


def lift_fields(lift: Lift | None) -> dict[str, Any]:
    known = lift is not None and math.isfinite(lift.relative.value)
    return {
        "lift": finite(lift.relative) if lift and known else None,
        "difference": lift and finite(lift.difference),
        "verdict": lift and lift.verdict,
    }


def finite(interval: Interval) -> dict[str, float | None]:
    """For JSON, in which a missing bound is null."""
    return {key: _short(it) if math.isfinite(it) else None for key, it in asdict(interval).items()}


def _short(number: float) -> float:
    return float(f"{number:.6g}")


def _rate(outcomes: Outcomes, index: int, alpha: float) -> Interval | None:
    if not outcomes.exposures[index]:
        return None
    mean, variance = outcomes.means[index], outcomes.covariance([index])[0, 0]
    if outcomes.rows[index] < MIN_ROWS or variance <= 0 or not mean:
        return Interval.around(mean, math.inf)
    radius = sequential_radius((TYPICAL_LIFT * mean) ** 2 / variance, alpha)
    interval = Interval.around(mean, radius * math.sqrt(variance))
    return Interval(interval.value, max(interval.low, 0 if mean > 0 else -math.inf), interval.high)
