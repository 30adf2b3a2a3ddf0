"""From all that is known of a campaign to what is published of it."""

import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from engine.campaigns import Campaign
from engine.campaigns.parts import combined
from engine.experiments.findings import guarded, with_findings
from engine.experiments.measures import Measures
from engine.experiments.watch import Watch
from engine.learning import Fit, campaign_status, fit, policy_document
from engine.learning.document import arm_entry
from engine.learning.exclusions import admitted
from engine.operations.answers import Answer
from engine.operations.holding import held_document, show_held_shares
from engine.stages.journal import MAX_UNAPPLIED
from engine.stages.publisher import Edition
from policies.settings import Progress
from policies.tallies import Tallies

logger = logging.getLogger(__name__)


class Hold(NamedTuple):
    """The version whose weights serve."""

    version: int
    document: dict[str, Any]


@dataclass(frozen=True)
class Facts:
    """Immutable, so that another thread can work on them."""

    name: str
    campaign: Campaign | None
    answer: Answer
    tallies: Tallies | None
    since_reset: Tallies | None  # what it learns from, if it has been reset
    held: Hold | None
    borrowed: Tallies | None
    lender: Campaign | None  # whose exclusions hold for what is borrowed
    progress: Progress
    measures: Measures | None
    watch: Watch
    overflow: bool  # it stands for all the campaigns beyond the limit


def refit(facts: Facts, earlier: Fit | None) -> tuple[Fit | None, Edition]:
    """`earlier` is a fit that suits the campaign. It goes on serving if the new one fails."""
    campaign = facts.campaign
    if not campaign:
        return None, edition(facts, None)
    try:
        tallies = facts.since_reset or facts.tallies or Tallies()
        borrowed = facts.borrowed
        if borrowed and facts.lender:
            borrowed, _ = admitted(facts.lender, borrowed)
        fitted = fit(campaign, tallies, facts.progress, borrowed)
        lifetime, measures = facts.tallies or Tallies(), facts.measures or Measures()
        fitted = with_findings(
            fitted, campaign, lifetime, measures, facts.watch, reset=bool(facts.since_reset)
        )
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
    name, campaign, answer = facts.name, facts.campaign, facts.answer
    if not (campaign or facts.tallies or answer.refused):
        return Edition(None, None)
    status = campaign_status(name, campaign, facts.tallies or Tallies(), fitted)
    if facts.overflow:
        status["warnings"] = [
            f"Events name over {MAX_UNAPPLIED:,} campaigns that are not applied, and the rest are "
            "counted here. Is `campaign` holding an id?"
        ]
    policy = None
    if campaign and fitted:
        policy = policy_document(guarded(campaign, fitted, facts.watch, status), fitted, 0)
        policy = _under_controls(facts, fitted, policy, status)
    if answer.receipts:
        status["revision"] = answer.revision
        status["changes"] = msgspec.to_builtins(answer.receipts)
    if answer.caution:
        status["warnings"].insert(0, answer.caution)
    if answer.refused:
        status["refused"] = answer.refused
        serving = "the last good settings still serve" if campaign else "nothing is served"
        status["warnings"].insert(
            0, f"The latest change was refused, and {serving}: {answer.refused}"
        )
    status["warnings"] += warnings
    return Edition(policy, status)


def _with_held_arms(live: dict[str, Any], held: Hold, campaign: Campaign | None) -> dict[str, Any]:
    """A hold keeps its own shortlist of combinations, under today's settings."""
    if not (campaign and campaign.parts and campaign.shortlisted):
        return live
    names = [arm["name"] for arm in held.document["arms"]]
    arms = combined(campaign.parts, campaign.combinations, names)
    return live | {"arms": [arm_entry(arm, campaign) for arm in arms]}


def _under_controls(
    facts: Facts, fitted: Fit, live: dict[str, Any], status: dict[str, Any]
) -> dict[str, Any]:
    """The document to serve. The status is made to say why."""
    controls, held = facts.answer.controls, facts.held
    status["frozen"] = controls.holds
    if controls.reset:
        status["reset_ms"] = controls.reset
    if not held:
        return live
    status["held_version"] = held.version
    if controls.rollback not in (None, held.version):
        status["refused"] = f"version {controls.rollback} is not kept"
        status["warnings"].insert(
            0,
            f"The rollback was refused, since {status['refused']}. "
            f"The policy is frozen at version {held.version}.",
        )
    document = held_document(held.document, _with_held_arms(live, held, facts.campaign))
    if document is None:
        status["warnings"].insert(
            0, f"Version {held.version} has no room for the arms added since, so it does not serve."
        )
        return live
    show_held_shares(status, document, fitted)
    return document
