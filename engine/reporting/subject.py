"""What a report is about: the engine's sums of a campaign, or the rows of a log."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from engine.campaigns import Campaign
from engine.offline.trials import compared
from evaluation.batch import Batch


@dataclass
class Subject:
    name: str | None
    goal: str
    read_rows: Callable[[], Batch]
    """Slow, so sections go through `rows`, and only if the sums cannot answer."""
    campaign: Campaign | None = None
    """The settings in effect, if the engine is asked."""
    status: Mapping[str, Any] = field(default_factory=dict)
    """Empty if the report is to come from rows alone."""
    control: str | None = None
    uplift: str | None = None

    @cached_property
    def rows(self) -> Batch:
        return self.read_rows()

    def rows_by(self, by: str) -> Batch:
        return compared(self.rows, by)

    def control_arm(self, arms: Sequence[str]) -> str:
        """Never chosen by the results, which would flatter every lift."""
        if self.control is not None:
            return self.control
        groups = self.campaign.experiment.groups if self.campaign else ()
        named = [*(it.arm for it in groups if it.name == "control"), "control"]
        return next((it for it in named if it is not None and it in arms), min(arms))
