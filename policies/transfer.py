"""Boils another campaign's tallies, or a past log's, down to a prior."""

from dataclasses import replace

import numpy as np

from policies.model import fit_model
from policies.settings import ModelSettings, Prior, Progress
from policies.tallies import Tallies
from policies.tallies.summary import OTHERS

_MAX_OTHER_ARMS = 50


def prior_from(tallies: Tallies, settings: ModelSettings, progress: Progress) -> Prior | None:
    """The rates of the arms with the same names, a typical rate, and the delay curve.

    None if the tallies hold no outcome of the campaign's goal.
    """
    totals = {name: it for name, it in tallies.totals().items() if it.impressions > 0}
    shared = [name for name in settings.arms if name in totals]
    others = sorted(totals.keys() - {OTHERS, *shared}, key=lambda n: (-totals[n].impressions, n))
    arms = tuple(shared + others[:_MAX_OTHER_ARMS])
    wanted = "clicks" if settings.goal == "clicks" else "conversions"
    if not any(getattr(totals[name], wanted) for name in arms):
        return None
    # Prices are soon learned afresh, so a prior for profit is one for value.
    goal = "value" if settings.goal == "profit" else settings.goal
    model = fit_model(tallies, replace(settings, arms=arms, goal=goal, prior=Prior()), progress)
    if not model.trials.any():
        return None
    rates = {name: rate for name, rate in zip(arms, model.rates.mean, strict=True) if rate > 0}
    ages, curve = model.delays.ages_ms.astype(int).tolist(), model.delays.curve.round(4).tolist()
    return Prior(
        rate=_brief(np.exp(np.log(list(rates.values())).mean())) if rates else None,
        arm_rates={name: _brief(rates[name]) for name in shared if name in rates},
        delay=tuple((age, share) for age, share in zip(ages, curve, strict=True) if age > 0),
    )


def _brief(rate: float) -> float:
    return float(f"{np.clip(rate, 1e-12, 1e12):.4g}")
