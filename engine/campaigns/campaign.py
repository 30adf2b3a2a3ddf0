"""A checked campaign, and its record on the campaigns topic."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from engine.campaigns.crediting import Crediting
from engine.campaigns.experiment import Experiment, Group
from engine.campaigns.setting import duration_text
from policies.catalog import Policy, policy_name
from policies.features.parts import Parts
from policies.features.policy import FeaturePolicy, Features
from policies.settings import EXPOSURE_FIELDS, NEVER_MS, ContextField, Goal, Prior, Span, Windows

DEFAULT_WINDOWS = Windows()
DEFAULT_EXPLORE = 0.05


@dataclass(frozen=True)
class Condition:
    """What an arm requires of one context field: one of `values`, or a number within bounds."""

    values: tuple[str, ...] = ()
    min: float | None = None
    max: float | None = None

    @property
    def spec(self) -> dict[str, Any]:
        return given({"values": list(self.values) or None, "min": self.min, "max": self.max})


@dataclass(frozen=True)
class Exclusion:
    """Impressions that are counted but not learned from: those in the span that meet `where`."""

    name: str
    span: Span
    where: Mapping[str, Condition]

    @property
    def spec(self) -> dict[str, Any]:
        return given(
            {
                "from": self.span.from_ms or None,
                "until": self.span.until_ms if self.span.until_ms < NEVER_MS else None,
                "where": {name: it.spec for name, it in self.where.items()} or None,
            }
        )


@dataclass(frozen=True)
class Arm:
    name: str
    paused: bool = False
    min_share: float = 0.0
    max_share: float = 1.0
    starts_ms: int | None = None
    ends_ms: int | None = None
    requires: Mapping[str, Condition] = field(default_factory=dict)
    features: Features = field(default_factory=dict)
    frequency_cap: int | None = None

    @property
    def open(self) -> bool:
        return bool(self.max_share) and not self.paused

    @property
    def spec(self) -> dict[str, Any]:
        return given(
            {
                "paused": self.paused or None,
                "min_share": self.min_share or None,
                "max_share": self.max_share if self.max_share < 1 else None,
                "starts": self.starts_ms,
                "ends": self.ends_ms,
                "requires": {name: it.spec for name, it in self.requires.items()} or None,
                "features": _with_lists(self.features) or None,
                "frequency_cap": self.frequency_cap,
            }
        )


@dataclass(frozen=True)
class Campaign:
    """Arms and context fields are sorted by name, so the order in a file changes nothing."""

    name: str
    arms: tuple[Arm, ...]
    goal: Goal
    goal_named: bool
    context: tuple[ContextField, ...]
    policy: Policy
    explore: float
    windows: Windows
    half_life_ms: float | None
    prior: Prior
    prior_campaign: str | None
    paused: bool
    experiment: Experiment = field(default_factory=Experiment)
    archive: bool = False
    auctions: bool = False
    exclude: tuple[Exclusion, ...] = ()
    conversions: Crediting = field(default_factory=Crediting)
    advertiser: str | None = None
    parts: Parts | None = None
    combinations: tuple[Arm, ...] = ()
    """Those that have settings of their own."""
    fatigue: bool = False
    frequency_cap: int | None = None

    @property
    def policies(self) -> list[Policy]:
        return [self.policy, *(group.policy for group in self.experiment.groups if group.policy)]

    @property
    def tallied_fields(self) -> tuple[ContextField, ...]:
        return (*EXPOSURE_FIELDS, *self.context) if self.fatigue else self.context

    @property
    def shortlisted(self) -> bool:
        """Whether there are too many combinations to list, so that each fit picks the arms."""
        return self.parts is not None and not self.parts.listed

    @property
    def sampled(self) -> bool:
        """Whether a model may need rows, which the tallies do not keep."""
        wanted = any(isinstance(policy, FeaturePolicy) for policy in self.policies)
        return wanted and bool(self.tallied_fields or self.shortlisted)

    def of_group(self, group: Group) -> "Campaign":
        """The campaign as that group runs it."""
        used = (it for it in self.context if group.context is None or it.name in group.context)
        return replace(
            self,
            policy=group.policy or self.policy,
            explore=self.explore if group.explore is None else group.explore,
            context=tuple(used),
            experiment=Experiment(),
        )

    @property
    def excluded_spans(self) -> tuple[Span, ...]:
        return tuple(it.span for it in self.exclude)

    @property
    def arm_names(self) -> tuple[str, ...]:
        return tuple(arm.name for arm in self.arms)

    @property
    def spec(self) -> dict[str, Any]:
        """Plain JSON that parses back to an equal campaign."""
        half_life, parts = self.half_life_ms, self.parts
        return given(
            {
                "arms": {it.name: it.spec for it in (self.combinations if parts else self.arms)},
                "parts": parts and _with_lists(parts.options),
                "exclude_parts": (parts and list(map(_with_lists, parts.excluded))) or None,
                "fatigue": self.fatigue or None,
                "frequency_cap": self.frequency_cap,
                "goal": self.goal if self.goal_named else None,
                "context": {it.name: _field_spec(it) for it in self.context},
                "policy": _policy_spec(self.policy),
                "explore": self.explore,
                "windows": {
                    key.removesuffix("_ms"): duration_text(length)
                    for key, length in asdict(self.windows).items()
                },
                "half_life": half_life
                and ("never" if math.isinf(half_life) else duration_text(int(half_life))),
                "prior": given({"campaign": self.prior_campaign}) | prior_spec(self.prior) or None,
                "paused": self.paused,
                "exclude": {it.name: it.spec for it in self.exclude},
                "experiment": _experiment_spec(self.experiment) or None,
                "archive": self.archive or None,
                "auctions": self.auctions or None,
                "conversions": self.conversions.spec,
                "advertiser": self.advertiser,
            }
        )


def prior_spec(prior: Prior) -> dict[str, Any]:
    delay = {duration_text(age_ms): share for age_ms, share in prior.delay}
    return given(
        {"rate": prior.rate, "arms": dict(prior.arm_rates) or None, "delay": delay or None}
    )


def given(entries: Mapping[str, Any]) -> dict[str, Any]:
    """The entries that are not None."""
    return {key: value for key, value in entries.items() if value is not None}


def group_spec(group: Group) -> dict[str, Any]:
    """What the group serves: all but its share."""
    return given(
        {
            "arm": group.arm,
            "policy": group.policy and _policy_spec(group.policy),
            "explore": group.explore,
            "context": None if group.context is None else list(group.context),
        }
    )


def _experiment_spec(experiment: Experiment) -> dict[str, Any]:
    groups = {it.name: {"share": it.share, **group_spec(it)} for it in experiment.groups}
    return groups | given(
        {
            "learning": "shared" if experiment.shared else None,
            "guardrail": None if experiment.guardrail is None else {"margin": experiment.guardrail},
            "salt": experiment.salt or None,
        }
    )


def _policy_spec(policy: Policy) -> dict[str, Any]:
    return {"name": policy_name(policy), **given(asdict(policy))}


def _with_lists(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {key: list(it) if isinstance(it, tuple) else it for key, it in entries.items()}


def _field_spec(field: ContextField) -> object:
    if field.edges:
        return {"bins": list(field.edges)}
    return "number" if field.numeric else "category"
