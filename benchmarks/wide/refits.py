"""Each policy's refit, with its document and status."""

from pathlib import Path

from benchmarks.regret.worlds import Trial, campaign_for
from benchmarks.wide.inputs import played
from benchmarks.wide.timing import SCALES, Cost, least_cpu, show
from engine.learning import campaign_status, fit, policy_document
from policies.catalog import policy_names


def _cost(policy: str, scale: int) -> Cost:
    player = played(scale)
    campaign, learner = campaign_for(Trial(player.world), policy=policy), player.learner

    def refit() -> None:
        fitted = fit(campaign, learner.tallies, learner.progress)
        policy_document(campaign, fitted, 1)
        campaign_status(campaign.name, campaign, learner.tallies, fitted)

    return Cost(f"10 arms × {200 * scale:,} contexts", least_cpu(refit, 3))


def run(root: Path) -> None:
    for policy in policy_names():
        show(f"refit {policy}", *(_cost(policy, scale) for scale in SCALES))
