"""Checks that a campaign's policies suit its parts, fatigue and goal."""

from engine.campaigns.campaign import Campaign
from engine.errors import InputError
from policies.catalog import DEFAULT_POLICY, policy_name
from policies.features.parts import MAX_LISTED, Parts
from policies.features.policy import AdditivePolicy


def usual_policy(parts: Parts | None, fatigue: bool) -> str:
    """For a campaign that names none."""
    return "factorial" if parts else "linear-thompson" if fatigue else DEFAULT_POLICY


def check_policies(campaign: Campaign, place: str) -> None:
    def refuse(problem: str, remedy: str) -> None:
        raise InputError(f"{place}: {problem}; {remedy}")

    name, policies = policy_name(campaign.policy), campaign.policies
    if campaign.shortlisted and (name != "factorial" or campaign.experiment.groups):
        refuse(
            f"the parts have over {MAX_LISTED:,} combinations, which only factorial can search",
            "use that policy, with no experiment; or fewer options",
        )
    if campaign.fatigue and not any(isinstance(it, AdditivePolicy) for it in policies):
        refuse(
            f"{name} does not learn fatigue",
            "use linear-thompson, linucb, factorial or a gp policy; a frequency_cap works with all",
        )
