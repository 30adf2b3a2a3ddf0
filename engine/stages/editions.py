"""From all that is known of a campaign to what is published of it."""

import logging
from dataclasses import dataclass

from engine.campaigns import Campaign
from engine.learning import Fit, campaign_status, fit, policy_document
from engine.stages.journal import MAX_UNAPPLIED
from engine.stages.publisher import Edition
from policies.settings import Progress
from policies.tallies import Tallies

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Facts:
    """Immutable, so that another thread can work on them."""

    name: str
    campaign: Campaign | None
    refusal: str | None
    tallies: Tallies | None
    borrowed: Tallies | None
    progress: Progress
    overflow: bool  # it stands for all the campaigns beyond the limit


def refit(facts: Facts, earlier: Fit | None) -> tuple[Fit | None, Edition]:
    """`earlier` is a fit that suits the campaign. It goes on serving if the new one fails."""
    campaign = facts.campaign
    if not campaign:
        return None, edition(facts, None)
    try:
        fitted = fit(campaign, facts.tallies or Tallies(), facts.progress, facts.borrowed)
        return fitted, edition(facts, fitted)
    except Exception as error:
        # One campaign's odd data must not stop the counting, or the pausing, of all of them.
        logger.exception("the refit of %r failed", facts.name)
        fitted = earlier or fit(campaign, Tallies(), facts.progress)
        stand_in = "the last good one" if earlier else "an untrained one"
        return fitted, edition(
            facts, fitted, f"The model failed ({error!r:.200}); {stand_in} serves."
        )


def edition(facts: Facts, fitted: Fit | None, *warnings: str) -> Edition:
    name, campaign = facts.name, facts.campaign
    if not (campaign or facts.tallies or facts.refusal):
        return Edition(None, None)
    status = campaign_status(name, campaign, facts.tallies or Tallies(), fitted)
    if facts.overflow:
        status["warnings"] = [
            f"Events name over {MAX_UNAPPLIED:,} campaigns that are not applied, and the rest are "
            "counted here. Is `campaign` holding an id?"
        ]
    if facts.refusal:
        status["refused"] = facts.refusal
        serving = "the last good settings still serve" if campaign else "nothing is served"
        status["warnings"].insert(
            0, f"The latest change was refused, and {serving}: {facts.refusal}"
        )
    status["warnings"] += warnings
    return Edition(policy_document(campaign, fitted, 0) if campaign and fitted else None, status)
