"""Fits a campaign's model, and shares out its traffic."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from engine.campaigns import Campaign
from engine.campaigns.experiment import MAIN
from engine.campaigns.parts import combined
from engine.experiments.learning import learned_from
from engine.learning.exclusions import Excluded, admitted
from policies.allocation import Allocation, Beliefs
from policies.arrays import Ints
from policies.features.personal import Personal
from policies.features.policy import FeaturePolicy, FeatureSettings
from policies.model import Model, fit_model
from policies.settings import ModelSettings, Progress
from policies.tallies import Tallies
from policies.transfer import prior_from


@dataclass(frozen=True)
class Plan:
    """How traffic outside the explore slice is shared among the open arms."""

    arms: Ints
    allocation: Allocation


@dataclass(frozen=True)
class Fit:
    model: Model
    progress: Progress
    seed: tuple[int, ...]
    prior_found: bool
    """False if the campaign takes its prior from one that has nothing to give."""
    groups: Mapping[str, "Fit"] = field(default_factory=dict)
    """The fits of the groups that learn, other than the main one."""
    findings: Mapping[str, Any] = field(default_factory=dict)
    """What `engine.experiments.findings` adds to the status."""
    excluded: tuple[Excluded, ...] = ()
    personal: Personal | None = None
    """A feature policy's own model."""
    _plans: dict[str, Plan] = field(default_factory=dict, compare=False, repr=False)

    def listed(self, campaign: Campaign) -> Campaign:
        """With this fit's shortlist as its arms, if it has too many to list."""
        if not (campaign.parts and campaign.shortlisted):
            return campaign
        arms = combined(campaign.parts, campaign.combinations, self.model.settings.arms)
        return replace(campaign, arms=arms)

    def plan(self, campaign: Campaign) -> Plan:
        """Pausing an arm, or changing the policy, needs a new plan but no new model."""
        arms = [index for index, it in enumerate(campaign.arms) if it.open]
        key = repr((campaign.policy, arms))
        if key not in self._plans:
            beliefs = Beliefs(self.model, np.array(arms or range(len(campaign.arms))))
            rng = np.random.default_rng(self.seed)
            if self.personal and self.personal.serves:
                allocation = self.personal.allocate(beliefs.arms, rng)
            else:
                allocation = campaign.policy.allocate(beliefs, rng)
            self._plans[key] = Plan(beliefs.arms, allocation)
        return self._plans[key]


def fit(
    campaign: Campaign, tallies: Tallies, progress: Progress, prior_tallies: Tallies | None = None
) -> Fit:
    """A pure function of its arguments, which any thread may call."""
    tallies, excluded = admitted(campaign, tallies)

    def of(name: str, settings: Campaign) -> Fit:
        own = learned_from(campaign.experiment, name, tallies)
        return _fit(settings, own, progress, prior_tallies)

    learners = [group for group in campaign.experiment.groups if group.policy]
    groups = {group.name: of(group.name, campaign.of_group(group)) for group in learners}
    return replace(of(MAIN, campaign), groups=groups, excluded=excluded)


def _fit(
    campaign: Campaign, tallies: Tallies, progress: Progress, prior_tallies: Tallies | None
) -> Fit:
    settings = model_settings(campaign)
    borrowed = None
    if campaign.prior_campaign and prior_tallies is not None:
        borrowed = prior_from(prior_tallies, settings, progress)
    if borrowed is not None:
        stated = campaign.prior
        prior = replace(
            stated,
            rate=stated.rate or borrowed.rate,
            arm_rates={**borrowed.arm_rates, **stated.arm_rates},
            delay=stated.delay or borrowed.delay,
        )
        settings = replace(settings, prior=prior)
    # The seed moves with the data, so that the noise of the draws favours no arm for long.
    counted = int(np.abs(tallies.summary.cohorts.counts[:, :4]).sum())
    seed = (zlib.crc32(campaign.name.encode()), counted)
    found = borrowed is not None or not campaign.prior_campaign
    if isinstance(campaign.policy, FeaturePolicy):
        from engine.learning.personal import personalise  # it builds on this module

        personal = personalise(campaign, tallies, settings, progress, seed)
        fitted = Fit(personal.model, progress, seed, found, personal=personal)
    else:
        fitted = Fit(fit_model(tallies, settings, progress), progress, seed, found)
    fitted.plan(fitted.listed(campaign))
    return fitted


def needs_refit(old: Campaign, new: Campaign) -> bool:
    """If not, a fit of `old` serves for the document and status of `new`."""
    before, after = (
        (*_fitted_to(it), it.prior_campaign, it.experiment, it.auctions, it.exclude)
        for it in (old, new)
    )
    return before != after


def _fitted_to(campaign: Campaign) -> tuple[object, ...]:
    if not any(isinstance(policy, FeaturePolicy) for policy in campaign.policies):
        return (model_settings(campaign),)
    arms = replace(campaign, arms=()) if campaign.shortlisted else campaign
    options = campaign.parts and campaign.parts.options
    features = [arm.features for arm in arms.arms]
    return model_settings(arms), campaign.policy, features, options, campaign.fatigue


def feature_settings(campaign: Campaign) -> FeatureSettings:
    features = tuple(arm.features for arm in campaign.arms)
    return FeatureSettings(features, campaign.parts, campaign.fatigue)


def model_settings(campaign: Campaign) -> ModelSettings:
    return ModelSettings(
        campaign.arm_names,
        campaign.goal,
        campaign.context,
        campaign.windows,
        campaign.half_life_ms,
        campaign.prior,
    )
