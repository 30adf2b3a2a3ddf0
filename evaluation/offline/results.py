"""What an evaluation finds."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from evaluation.intervals import Interval


@dataclass(frozen=True)
class Estimate(Interval):
    """Its numbers are NaN where no row bears on it."""

    difference: Interval
    """From the logging policy, paired by row."""
    ess: float
    propensities: str
    reason: str | None
    """Why it should not be relied on."""

    @property
    def unreliable(self) -> bool:
        return self.reason is not None

    @property
    def verdict(self) -> str:
        """The rest of a sentence that begins with the target's name."""
        if self.unreliable:
            return "cannot be judged on this log"
        if 0 in self.difference or math.isclose(self.difference.value, 0, abs_tol=1e-12):
            return "cannot be told apart from the logging policy"
        return f"is {'better' if self.difference.value > 0 else 'worse'} than the logging policy"


@dataclass(frozen=True)
class TargetResult:
    name: str
    estimates: dict[str, Estimate]
    leading: str
    learned_from: int | None = None
    """For a learner: the impressions that it served in the replay."""

    @property
    def lead(self) -> Estimate:
        return self.estimates[self.leading]

    def __repr__(self) -> str:
        lead = self.lead
        numbers = (
            f"{lead.brief()} by {self.leading}; {lead.difference.brief('+')} against the log; "
            f"ESS {lead.ess:,.0f}"
        )
        text = f"{self.name} {lead.verdict}\n  {lead.reason or numbers}"
        if self.learned_from is not None:
            text += f"\n  judged as a run of {self.learned_from:,} impressions, from no data"
        return text

    def to_dict(self) -> dict[str, Any]:
        marked = {k: asdict(it) | {"unreliable": it.unreliable} for k, it in self.estimates.items()}
        return vars(self) | {"estimates": marked}


@dataclass(frozen=True)
class Evaluation:
    targets: list[TargetResult]
    """Best first, and the unreliable last."""
    logged: Interval
    rows: int
    level: float
    propensity_model: str
    mismatch: bool
    notes: list[str]
    reward: str = "reward"
    """What was counted."""

    @property
    def estimates(self) -> dict[str, Estimate]:
        """Those of the first target."""
        return self.targets[0].estimates

    def __repr__(self) -> str:
        """A summary, in `repr` because that is what a notebook shows."""
        head = (
            f"{self.rows:,} decisions, {self.level * 100:g}% intervals. "
            f"Logged {self.reward} per impression: {self.logged.brief()}"
        )
        return "\n".join([head, *map(repr, self.targets), *self.notes])

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON. The first target's `estimates` are also at the top."""
        targets = [it.to_dict() for it in self.targets]
        top = {key: targets[0][key] for key in ("estimates", "leading")}
        return _without_nan(top | vars(self) | {"targets": targets, "logged": asdict(self.logged)})

    def records(self) -> list[dict[str, Any]]:
        """A row for each target and estimator, as `pandas.DataFrame` takes them."""
        return [
            {"target": target.name, "estimator": name, "leading": name == target.leading}
            | vars(it)
            | {"difference": it.difference.value}
            | {"difference_low": it.difference.low, "difference_high": it.difference.high}
            for target in self.targets
            for name, it in target.estimates.items()
        ]


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(it) for key, it in value.items()}
    if isinstance(value, list):
        return [_without_nan(it) for it in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
