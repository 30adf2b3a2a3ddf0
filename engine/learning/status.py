"""A campaign's part of `status`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from engine.campaigns import Campaign
from engine.learning.cautions import cautions
from engine.learning.fitting import Fit
from engine.learning.numbers import significant
from engine.learning.personal import model_cautions, model_status
from engine.learning.shares import served_shares
from engine.learning.spend import spend_of
from policies.arrays import Floats
from policies.catalog import policy_name
from policies.model import Model
from policies.settings import VALUED_GOALS
from policies.tallies import ArmTotals, Tallies
from policies.tallies.summary import OTHERS

_ARM_BYTES = 400_000
"""Arms that are not applied are listed, the busiest first, while all arms fit in this."""
_CONTEXT_BYTES = 40_000
_MAX_CONTEXTS = 20
_ARMS_A_CONTEXT = 20


def campaign_status(
    name: str, campaign: Campaign | None, tallies: Tallies, fit: Fit | None
) -> dict[str, Any]:
    """Counts come from `tallies`, which may be newer than `fit`."""
    totals = tallies.totals()
    paid = any(it.cost_micros for it in totals.values())
    campaign = fit.listed(campaign) if campaign and fit else campaign
    fit = fit if campaign and fit and fit.model.settings.arms == campaign.arm_names else None
    status: dict[str, Any] = {
        "goal": campaign and campaign.goal,
        "policy": campaign and policy_name(campaign.policy),
        "applied": campaign is not None,
        "paused": bool(campaign and campaign.paused),
        **spend_of(totals.values(), paid),
        "arms": {
            arm.name: _counts(totals.get(arm.name, ArmTotals()), paid)
            | ({"paused": True} if arm.paused else {})
            for arm in (campaign.arms if campaign else ())
        },
        "warnings": list(cautions(campaign, tallies, totals, fit)),
    }
    if campaign and fit:
        model, shares = fit.model, served_shares(campaign, fit)
        for entry, learned in zip(status["arms"].values(), _learned(model, shares), strict=True):
            entry |= learned
        status["delay"] = _delay(model)
        status["contexts"] = _contexts(model, shares)
        status["last_change_ms"] = model.changed_ms
        if fit.personal:
            status["model"] = model_status(campaign, fit)
            status["warnings"] += model_cautions(campaign, status["model"], fit)
        if fit.excluded:
            status["excluded"] = {it.exclusion.name: it.status for it in fit.excluded}
        for excluded in fit.excluded:
            status["warnings"] += excluded.cautions(tallies.summary.now_ms)
    if campaign and campaign.parts and campaign.shortlisted:
        # Combinations that have left the shortlist are too many to show, and are no mistake.
        former = [
            it for it in totals if it not in status["arms"] and campaign.parts.combination(it)
        ]
        status["unlisted"] = {
            "arms": len(former),
            "impressions": sum(totals.pop(it).impressions for it in former),
        }
    if unlisted := _add_unapplied(status["arms"], totals, paid):
        status["warnings"].append(
            f"{len(unlisted):,} arms that are not applied, with "
            f"{sum(it.impressions for it in unlisted):,} impressions, are left out of this list."
        )
    return status


def _counts(totals: ArmTotals, paid: bool) -> dict[str, Any]:
    return {
        "impressions": totals.impressions,
        "clicks": totals.clicks,
        "conversions": totals.conversions,
        "click_conversions": totals.click_conversions,
        "view_conversions": totals.view_conversions,
        "value": totals.value_micros / 1_000_000,
        **spend_of([totals], paid),
        "rate": None,
        "probability": 0.0,
    }


def _add_unapplied(
    arms: dict[str, Any], totals: Mapping[str, ArmTotals], paid: bool
) -> list[ArmTotals]:
    """Gives the totals of those for which there is no room."""
    names = sorted(totals.keys() - {OTHERS, *arms}, key=lambda it: (-totals[it].impressions, it))
    room = _ARM_BYTES - len(orjson.dumps(arms))
    for index, name in enumerate(names):
        entry = {name: _counts(totals[name], paid) | {"applied": False}}
        room -= len(orjson.dumps(entry))
        if room < 0:
            return [totals[name] for name in names[index:]]
        arms |= entry
    return []


def _learned(model: Model, shares: Floats) -> list[dict[str, Any]]:
    rates, delays = model.rates, model.delays
    bounds = significant(np.stack([rates.mean, rates.low, rates.high], axis=1), 5).tolist()
    if not model.has_rates:
        bounds = [[0.0, 0.0, None if model.settings.goal in VALUED_GOALS else 1.0]] * len(bounds)
    ages = {"provisional": delays.provisional, "horizon": delays.horizon_ms}
    medians = delays.ages_ms[(delays.arm_curves >= 0.5).argmax(0)].astype(int).tolist()
    columns = (bounds, (model.traffic @ shares).tolist(), model.pending.round(1).tolist(), medians)
    return [
        {
            "rate": {"mean": mean, "low": low, "high": high, **ages},
            "probability": round(probability, 9),
            "still_expected": pending,
            "median_delay_ms": median if delays.known else None,
        }
        for (mean, low, high), probability, pending, median in zip(*columns, strict=True)
    ]


def _delay(model: Model) -> dict[str, Any]:
    delays = model.delays
    points = zip(delays.ages_ms.astype(int).tolist(), delays.curve.round(4).tolist(), strict=True)
    return {
        "outcome": "clicks" if model.settings.goal == "clicks" else "conversions",
        "window": delays.window_ms,
        "horizon": delays.horizon_ms,
        "provisional": delays.provisional,
        "still_expected": round(float(model.pending.sum()), 1),
        "curve": [{"age_ms": age, "share": share} for age, share in points if delays.known],
    }


def _contexts(model: Model, shares: Floats) -> dict[str, Any]:
    if not model.contexts.dimensions:
        return {"count": 0, "busiest": []}
    names, busiest, room = model.settings.arms, [], _CONTEXT_BYTES
    for index in np.argsort(-model.traffic, kind="stable")[:_MAX_CONTEXTS].tolist():
        leaders = np.argsort(-shares[index], kind="stable")[:_ARMS_A_CONTEXT].tolist()
        chances = shares[index].round(4).tolist()
        entry = {
            "context": {it.name: it.label(code) for it, code in model.contexts.known(index)},
            "traffic": round(float(model.traffic[index]), 4),
            "leader": names[leaders[0]] if chances[leaders[0]] else None,
            "probabilities": {names[arm]: chances[arm] for arm in leaders},
        }
        room -= len(orjson.dumps(entry))
        if room >= 0:
            busiest.append(entry)
    return {"count": len(model.contexts), "busiest": busiest}
