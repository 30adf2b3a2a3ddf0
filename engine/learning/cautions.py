"""What a campaign's owner should know, as plain sentences."""

from collections.abc import Collection, Iterator, Mapping

from engine.campaigns import Campaign
from engine.learning.fitting import Fit
from policies.settings import HOUR_MS, VALUED_GOALS
from policies.tallies import ArmTotals, Tallies
from policies.tallies.limits import MAX_UNAPPLIED_ARMS
from policies.tallies.summary import OTHERS

_STALL_MS = 36 * HOUR_MS
"""A nightly feed is up to a day behind, and is not stalled."""
_IMPRESSIONS_TO_JUDGE = 100


def cautions(
    campaign: Campaign | None, tallies: Tallies, totals: Mapping[str, ArmTotals], fit: Fit | None
) -> Iterator[str]:
    parts = campaign.parts if campaign and campaign.shortlisted else None
    if OTHERS in totals and not parts:
        yield (
            f"Over {MAX_UNAPPLIED_ARMS:,} arms that are not applied have traffic, so the "
            f"{totals[OTHERS].impressions:,} impressions of the rarest are counted under no arm. "
            "Check that `arm` does not hold an id."
        )
    crowded = {*tallies.summary.crowded_fields, *(fit.model.contexts.folded_fields if fit else ())}
    for field in campaign.context if campaign else ():
        if field.name in crowded and not (fit and fit.personal and fit.personal.serves):
            yield (
                f"The context field {field.name!r} has too many values, so its rare ones count as "
                "missing. If it is an id, take it out of `context`."
            )
    if campaign is None:
        yield "This campaign is not applied: its events are counted, but nothing is served."
        return
    strangers = totals.keys() - {OTHERS, *campaign.arm_names}
    if unknown := [it for it in strangers if not (parts and parts.combination(it))]:
        yield f"Arms that are not applied are counted, but not served: {_some(unknown)}."
    if not campaign.goal_named and any(it.conversions for it in totals.values()):
        yield (
            "Conversions are arriving, but the campaign names no goal, so it learns from clicks. "
            "Set `goal` to clicks, conversions, value or profit."
        )
    if campaign.arms and all(arm.paused for arm in campaign.arms):
        yield "Every arm is paused, so nothing is served."
    if fit is not None and (served := sum(it.impressions for it in totals.values())):
        yield from _about_the_data(campaign, tallies, totals, fit, served)
    if fit is not None and not fit.prior_found:
        yield f"The prior is not in use: {campaign.prior_campaign!r} has no outcomes of this goal."


def _about_the_data(
    campaign: Campaign, tallies: Tallies, totals: Mapping[str, ArmTotals], fit: Fit, served: int
) -> Iterator[str]:
    progress, model = fit.progress, fit.model
    feed = "clicks" if campaign.goal == "clicks" else "conversions"
    feed_ms = progress.clicks_ms if feed == "clicks" else progress.conversions_ms
    if not feed_ms:
        yield f"No {feed} have arrived yet, so rates are unknown."
    elif (behind_ms := progress.impressions_ms - feed_ms) > _STALL_MS:
        yield (
            f"The {feed} feed is {behind_ms // HOUR_MS:,} hours behind the impressions, "
            "which wait for it and do not count as misses."
        )
    if campaign.goal in VALUED_GOALS and any(it.conversions for it in totals.values()):
        if not any(it.value_micros for it in totals.values()):
            yield f"The goal is {campaign.goal}, but no conversion has had a `value`."
        if model.rewards.capped_orders:
            yield (
                f"Unusually large values ({model.rewards.capped_orders:,} of them) are capped in "
                "the rates, until an arm has several of their size. Totals are exact."
            )
    if campaign.goal == "profit":
        yield from _about_cost(campaign, totals)
    own_contexts = fit.personal and fit.personal.serves
    if served >= _IMPRESSIONS_TO_JUDGE and model.contexts.dimensions and not own_contexts:
        present = model.contexts.codes.max(0).tolist()
        for field, seen in zip(campaign.context, present, strict=True):
            if not seen and field.name not in tallies.summary.crowded_fields:
                yield f"No impression has been counted with the context field {field.name!r}."


def _about_cost(campaign: Campaign, totals: Mapping[str, ArmTotals]) -> Iterator[str]:
    judged = {
        name: totals[name].cost_micros
        for name in campaign.arm_names
        if name in totals and totals[name].impressions >= _IMPRESSIONS_TO_JUDGE
    }
    if free := [name for name, cost in judged.items() if not cost]:
        which = _some(free) if len(free) < len(judged) else "any arm"
        yield f"The goal is profit, but no impression of {which} has had a `cost`."


def _some(names: Collection[str]) -> str:
    shown = ", ".join(repr(name[:60]) for name in sorted(names)[:5])
    return shown + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
