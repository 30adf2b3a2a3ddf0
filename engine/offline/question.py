"""Which of a log's rows to evaluate, and how to read them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from engine.errors import InputError
from policies.settings import Goal


@dataclass(frozen=True)
class Question:
    columns: Mapping[str, str] = field(default_factory=dict)
    context: Sequence[str] = ()
    """Fields for the reward and propensity models, beside those that the targets read."""
    campaign: str | None = None
    goal: Goal | None = None
    slice: str | None = None
    horizon_ms: int | None = None
    """Counts only outcomes this quick, so that younger rows can be used."""

    @classmethod
    def of(
        cls,
        columns: Mapping[str, str],
        context: Sequence[str],
        campaign: str | None,
        goal: Goal | None,
        slice_name: str | None,
        horizon: str | None,
    ) -> "Question":
        if goal not in (None, *get_args(Goal)):
            raise InputError(f"goal is {goal!r}; use {' or '.join(get_args(Goal))}")
        horizon_ms = None
        if horizon is not None:
            from engine.campaigns.setting import Setting  # its package loads every policy

            horizon_ms = Setting("horizon", horizon).duration_ms()
        fields = [context] if isinstance(context, str) else context
        return cls(columns, fields, campaign, goal, slice_name, horizon_ms)
