"""What experiments add to a campaign's status."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from engine.campaigns import Campaign
from engine.experiments.alarms import mismatches, shifts, silences
from engine.experiments.arms import ArmSums
from engine.experiments.groups import experiment_status, gain, in_force
from engine.experiments.measures import Measures
from engine.experiments.observed import Observed
from engine.experiments.watch import Watch, Withdrawal
from engine.learning import Fit
from engine.learning.exclusions import admitted
from policies.settings import DAY_MS, HOUR_MS, MINUTE_MS
from policies.tallies import Tallies

logger = logging.getLogger(__name__)

_TIMELINE_MS = 30 * DAY_MS
_TIMELINE_POINTS = 36
_TIMELINE_ARMS = 8
_WIDTHS_MS = (*(MINUTE_MS * it for it in (1, 5, 15)), *(HOUR_MS * it for it in (1, 3, 6, 12, 24)))


def with_findings(
    fit: Fit, campaign: Campaign, tallies: Tallies, measures: Measures, watch: Watch, reset: bool
) -> Fit:
    """`tallies` are of the campaign's whole life, even if it has been `reset`."""
    if campaign.shortlisted:
        return fit  # its arms change with each fit, so they have no history to compare
    try:
        return replace(fit, findings=_findings(fit, campaign, tallies, measures, watch, reset))
    except Exception as error:
        # Odd data may cost a campaign its report, but not its learning.
        logger.exception("measuring %r failed", campaign.name)
        warning = f"Measuring failed ({error!r:.200}), so no lift or guardrail is being checked."
        return replace(fit, findings={"warnings": [warning]})


def _findings(
    fit: Fit, campaign: Campaign, tallies: Tallies, measures: Measures, watch: Watch, reset: bool
) -> dict[str, Any]:
    same_tallies = not reset and (not campaign.experiment.groups or campaign.experiment.shared)
    by_arm = fit.model.delays.maturity.shape[1] == len(campaign.arms)
    delays = fit.model.delays if same_tallies and by_arm else None
    # A sheet has no contexts, so it can leave out only whole periods.
    sheet = measures.sheet.without([it.span for it in campaign.exclude if not it.where])
    observed = Observed(campaign, admitted(campaign, tallies)[0], sheet, fit.progress, delays)
    experiment = experiment_status(observed, watch)
    findings: dict[str, Any] = {"experiment": experiment, "gain": None, "timeline": []}
    if observed.served.any():
        arms, withdrawn = ArmSums(observed), bool(experiment and experiment["withdrawn"])
        alarms = [*mismatches(observed, arms, watch, withdrawn), *silences(observed)]
        findings |= {
            "gain": gain(observed),
            "timeline": _timeline(observed),
            "arm_sums": arms.published(),
            "warnings": [*alarms, *shifts(observed)],
        }
    return findings


def withdrawal_of(fit: Fit) -> Withdrawal | None:
    found = (fit.findings.get("experiment") or {}).get("withdrawn")
    return found and Withdrawal(**found)


def guarded(campaign: Campaign, fit: Fit, watch: Watch, status: dict[str, Any]) -> Campaign:
    """The campaign as it is to be served. The status is given the findings, and made to say why."""
    status |= {**fit.findings, "warnings": [*status["warnings"], *fit.findings.get("warnings", ())]}
    if withdrawal := watch.withdrawal or withdrawal_of(fit):
        status["warnings"].insert(
            0,
            f"The guardrail withdrew the challenger: {withdrawal.reason}. The main group has its "
            "traffic until the challenger or the guardrail is changed.",
        )
    return replace(campaign, experiment=in_force(campaign.experiment, withdrawal))


def _timeline(observed: Observed) -> list[dict[str, Any]]:
    """The busiest arms by name, and the rest under the empty name."""
    starts, names = observed.starts_ms, observed.campaign.arm_names
    ends = np.append(starts[1:], starts[-1] + MINUTE_MS)
    shown = np.flatnonzero(observed.served.any(1) & (starts > starts[-1] - _TIMELINE_MS))
    if not len(shown):
        return []
    span_ms = ends[shown[-1]] - starts[shown[0]]
    width_ms = next((it for it in _WIDTHS_MS if span_ms <= it * _TIMELINE_POINTS), DAY_MS)
    floors, firsts = np.unique(starts[shown] // width_ms * width_ms, return_index=True)
    served = np.add.reduceat(observed.served[shown], firsts).astype(int)
    tops = np.maximum(np.maximum.reduceat(ends[shown], firsts), floors + width_ms).clip(0, ends[-1])
    busiest = np.sort(np.argsort(-observed.served.sum(0), kind="stable")[:_TIMELINE_ARMS])
    labels = [*(names[arm] for arm in busiest), ""]
    counts = np.c_[served[:, busiest], served.sum(1) - served[:, busiest].sum(1)].tolist()
    return [
        {
            "start_ms": start,
            "end_ms": end,
            "impressions": {name: it for name, it in zip(labels, row, strict=True) if it},
        }
        for start, end, row in zip(floors.tolist(), tops.tolist(), counts, strict=True)
    ]
