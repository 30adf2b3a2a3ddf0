"""The probability with which each arm is served in each context."""

from dataclasses import replace
from typing import Any

import numpy as np

from banditstream import Client
from engine.campaigns import Arm, Campaign
from engine.learning.document import policy_document
from engine.learning.fitting import Fit
from policies.arrays import Floats


def served_shares(campaign: Campaign, fit: Fit) -> Floats:
    """Contexts × arms, with the explore slice and the limits, when every arm is a candidate."""
    shares = np.zeros_like(fit.model.trials)
    if campaign.paused or all(arm.paused for arm in campaign.arms):
        return shares
    if any(arm.spec.keys() - {"paused", "features"} for arm in campaign.arms):
        return _ask_the_client(campaign, fit)
    plan = fit.plan(campaign)
    even = campaign.explore / len(plan.arms)
    shares[:, plan.arms] = even + (1 - campaign.explore) * plan.allocation.shares
    return shares


def example_contexts(fit: Fit) -> list[dict[str, Any]]:
    """For each of the model's contexts, a request that falls in it."""
    contexts = fit.model.contexts
    return [
        {dimension.name: dimension.example(code) for dimension, code in contexts.known(index)}
        for index in range(len(contexts))
    ]


def _ask_the_client(campaign: Campaign, fit: Fit) -> Floats:
    """Limits are applied in the draw, so the draw is the one place that knows their effect."""
    contexts = fit.model.contexts
    categories = {dimension.name for dimension in contexts.dimensions if not dimension.numeric}
    arms = tuple(_with_conditions_on(arm, categories) for arm in campaign.arms)
    client = Client.from_documents([policy_document(replace(campaign, arms=arms), fit, 0)])
    # Schedules go by event time. Before any event, that is taken as the first start.
    table = client.probabilities_many(
        campaign.name,
        contexts=example_contexts(fit),
        ts=fit.progress.impressions_ms or _first_start(campaign),
    )
    return np.array(table.rows)[table.row_of]


def _with_conditions_on(arm: Arm, fields: set[str]) -> Arm:
    """The tallies cannot say how often a condition on any other field holds: take it as met."""
    return replace(arm, requires={name: it for name, it in arm.requires.items() if name in fields})


def _first_start(campaign: Campaign) -> int:
    return min(arm.starts_ms or 0 for arm in campaign.arms)
