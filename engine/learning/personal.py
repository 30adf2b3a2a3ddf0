"""Fits a feature policy's own model, and says what it has learned and what its document keeps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from banditstream import Client
from banditstream.values import SEEN_PREFIX
from engine.campaigns import Arm, Campaign
from engine.campaigns.experiment import Experiment
from engine.learning.document import policy_document
from engine.learning.fitting import Fit, feature_settings
from policies.arrays import Floats
from policies.catalog import policy_name
from policies.contexts import MISSING
from policies.features.additive import fit_additive
from policies.features.personal import Personal, wins
from policies.features.policy import AdditivePolicy
from policies.model import fit_model
from policies.rules.forest import Forest
from policies.settings import SEEN, ModelSettings, Progress
from policies.tallies import Tallies

_GAIN_TO_KEEP = 0.9


def personalise(
    campaign: Campaign,
    tallies: Tallies,
    settings: ModelSettings,
    progress: Progress,
    seed: tuple[int, ...],
) -> Personal:
    policy, rng = campaign.policy, np.random.default_rng(seed)
    if isinstance(policy, AdditivePolicy):
        return fit_additive(policy, tallies, settings, feature_settings(campaign), progress, rng)
    # scikit-learn takes a second to import.
    from policies.features.forests import fit_forests

    assert isinstance(policy, Forest)

    def shares(taught: Tallies, cells: Sequence[str]) -> Floats:
        default = Fit(fit_model(taught, settings, progress), progress, seed, True)
        return _compiled_shares(campaign, default, list(map(orjson.loads, cells)))

    open_arms = np.array([arm.open for arm in campaign.arms])
    model = fit_model(tallies, settings, progress)
    return fit_forests(policy, tallies, model, shares, open_arms, rng)


def model_status(campaign: Campaign, fit: Fit) -> dict[str, Any]:
    assert fit.personal
    return {**fit.personal.report, "gain_kept": gain_kept(campaign, fit)}


def gain_kept(campaign: Campaign, fit: Fit) -> float | None:
    """The share of the model's gain over an even split that a client gets from the document.

    Both are judged by the model's own rates. None while the model expects no gain.
    """
    personal, arms = fit.personal, fit.plan(campaign).arms
    if not (personal and (probes := personal.probes) and any(it.open for it in campaign.arms)):
        return None
    dimensions = fit.model.contexts.dimensions
    contexts: list[dict[str, Any]] = [
        {
            it.name: it.example(code)
            for it, code in zip(dimensions, codes, strict=True)
            if code != MISSING
        }
        for codes in probes.codes.tolist()
    ]
    if personal.scores and personal.scores.wear and probes.exposure is not None:
        counts = np.array([0, 0, *personal.scores.wear[0].edges])[probes.exposure].tolist()
        fields = [SEEN_PREFIX + name for name in campaign.arm_names]
        for context, row in zip(contexts, counts, strict=True):
            context |= zip(fields, row, strict=True)
    rates = probes.rates[:, arms] - probes.rates[:, arms].mean(1, keepdims=True)
    whole, kept = (
        float(probes.traffic @ (shares * rates).sum(1))
        for shares in (
            wins(probes.scores[:, :, arms]),
            _compiled_shares(campaign, fit, contexts)[:, arms],
        )
    )
    return round(kept / whole, 4) if whole > 1e-3 * np.abs(probes.rates).mean() else None


def model_cautions(campaign: Campaign, status: dict[str, Any], fit: Fit) -> Iterator[str]:
    assert fit.personal
    name, served = policy_name(campaign.policy), fit.model.impressions.sum()
    if (kept := status["gain_kept"]) is not None and kept < _GAIN_TO_KEEP:
        yield f"The policy document keeps only {kept:.0%} of the model's gain."
    for field in fit.personal.absent_fields if served >= 100 else ():
        if field == SEEN:
            yield "`fatigue` is on, but no impression has told what its user had seen."
        elif not field.startswith("$"):
            yield f"No impression has been counted with the context field {field!r}."
    if name == "forest" and not (campaign.explore and campaign.context):
        yield "forest learns from contexts in the explore slice; set `explore` and `context`."
    described = any(arm.features for arm in campaign.arms)
    if name in ("factorial", "gp-thompson", "gp-ucb") and not described:
        yield f"The arms have no `parts` or `features`, so {name} learns each by itself."


def _compiled_shares(campaign: Campaign, fit: Fit, contexts: list[dict[str, Any]]) -> Floats:
    """What a client makes of the document, with no explore slice and no limits but pauses."""
    arms = tuple(Arm(arm.name, paused=not arm.open) for arm in campaign.arms)
    bare = replace(campaign, arms=arms, explore=0, paused=False, experiment=Experiment())
    document = policy_document(replace(bare, parts=None, frequency_cap=None), fit, 0)
    table = Client.from_documents([document]).probabilities_many(campaign.name, contexts)
    return np.array(table.rows)[table.row_of]
