"""The `forest` policy: trains on the explore slice, and personalises once the gates are passed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from policies.arrays import Flags, Floats, Ints, ratio, sum_by, sum_rows_by
from policies.contexts import MISSING
from policies.features import gates
from policies.features.arm_forest import ArmForest
from policies.features.fields import read_fields
from policies.features.holdout import without_held_out
from policies.features.observations import Observations, observe_explored
from policies.features.personal import Personal, Probes, distinct_rows, in_contexts, typical, wins
from policies.features.screening import Rows, Screen
from policies.model import Model
from policies.rules.forest import Forest
from policies.settings import VALUED_GOALS
from policies.tallies import Tallies

DefaultShares = Callable[[Tallies, Sequence[str]], Floats]
"""The default policy's shares of the arms, in each of some cells, given these tallies."""

_MAX_CATEGORIES = 500
_MAX_BINS = 10
_MAX_FORESTS = 50
_MIN_TRAINING_OUTCOMES = 40
_RECENT_SHARE = 0.25
_FALL_DEVIATIONS = 2.5
_TREE_SCORES = 100_000
_PROBES = 400
_ENOUGH_GAIN = 0.98


@dataclass(frozen=True)
class _Predictor:
    """An arm whose model has not passed is given its overall rate everywhere."""

    forests: dict[int, ArmForest]
    overall: Floats
    units: Floats
    costs: Floats

    def rates(self, codes: Ints) -> Floats:
        distinct, index = distinct_rows(codes)
        rates = np.tile(self.overall, (len(distinct), 1))
        for arm, forest in self.forests.items():
            rates[:, arm] = forest.rates(distinct) * self.units[arm]
        return rates[index] - self.costs


def fit_forests(
    policy: Forest,
    tallies: Tallies,
    model: Model,
    default: DefaultShares,
    open_arms: Flags,
    rng: np.random.Generator,
) -> Personal:
    """`model` is the default one, which gives the delays and what to forget."""
    settings, arms = model.settings, len(model.settings.arms)
    cells, seen = observe_explored(
        tallies.summary, settings.arms, settings.goal, model.rewards.largest
    )
    seen = seen[seen.weights(model) > 1e-3]
    weights, traffic = seen.weights(model), sum_by(seen.cells, seen.impressions, len(cells))
    fields, by_cell = read_fields(cells, settings.context, traffic, _MAX_CATEGORIES, _MAX_BINS)
    dimensions, codes = tuple(it.dimension for it in fields), by_cell[seen.cells]
    trials, outcomes = seen.trials(model) * weights, seen.outcomes * weights
    totals = (seen.totals + model.rewards.shift * seen.trials(model)).clip(0) * weights
    held, recent = seen.luck % 2 == 0, _recent(seen)
    units = model.rewards.dispersion if settings.goal in VALUED_GOALS else np.ones(arms)

    taught = sum_by(seen.arms, outcomes * ~held * (totals > 0), arms)
    tried = sum_by(seen.arms, trials * ~held, arms)
    ready = np.flatnonzero(
        (taught >= _MIN_TRAINING_OUTCOMES) & (tried > 0) & open_arms & bool(fields)
    )
    modelled = ready[np.argsort(-taught[ready], kind="stable")][:_MAX_FORESTS].tolist()

    def train(which: Iterable[int], among: Flags) -> dict[int, ArmForest]:
        lessons = {}
        for arm in modelled:
            own = np.flatnonzero((seen.arms == arm) & among)
            lessons[arm] = Rows(codes[own], trials[own], totals[own] / units[arm], seen.luck[own])
        screen = Screen(fields if lessons else [], list(lessons.values()))
        return {arm: ArmForest(screen, lessons[arm], int(policy.trees)) for arm in which}

    passed: dict[int, ArmForest] = {}
    states: list[dict[str, Any]] = [{"state": "collecting", "auc": None} for _ in range(arms)]
    for arm, forest in train(modelled, ~held).items():
        test = np.flatnonzero((seen.arms == arm) & held)
        columns = np.stack([forest.rates(codes[test]), trials[test], outcomes[test]])
        states[arm] = _judged(gates.auc(*columns), gates.auc(*columns[:, recent[test]]), policy)
        if states[arm]["state"] == "passed":
            passed[arm] = forest

    won = sum_by(seen.arms, totals * ~held, arms)
    level = (won.sum() + 1e-9) / (tried.sum() + 1e-9)
    paid = seen.costs * weights * (model.costs is not None) / model.rewards.uplift
    costs = ratio(
        sum_by(seen.arms, paid, arms), sum_by(seen.arms, seen.impressions * weights, arms)
    )
    predictor = _Predictor(passed, (won + 5 * units) / (tried + 5 * units / level), units, costs)
    probes, probe_traffic = typical(by_cell, traffic, _PROBES, rng)
    importance = _importance(predictor, probes, probe_traffic, rng)
    report: dict[str, Any] = {
        "stage": "waiting",
        "explored": int(seen.impressions.sum()),
        "arms": dict(zip(settings.arms, states, strict=True)),
        "fields": {
            dimensions[at].name: round(float(importance[at]), 3)
            for at in np.argsort(-importance, kind="stable")
            if importance[at] >= 0.01
        },
    }
    if len(passed) < 2 or outcomes[held].sum() < gates.MIN_OUTCOMES:
        return Personal(model, report)

    rates = predictor.rates(codes[held])
    distinct, index = np.unique(seen.cells[held], return_inverse=True)
    served = wins(np.where(open_arms, rates, -np.inf)[:, None])
    earned = totals - paid * ratio(seen.trials(model), seen.impressions)
    propensities = _propensities(seen, arms)[held]

    def against(rival: Floats, among: Flags | slice = slice(None)) -> gates.Estimate:
        contrasts = (served - rival)[np.arange(len(served)), seen.arms[held]] / propensities
        columns = np.stack([contrasts, trials[held], earned[held], rates.mean(1)])
        return gates.advantage(*columns[:, among])

    # The default policy closes in on any context's best arm, so only the gain over one arm for
    # all can be proved and stay proved.
    single = wins(np.where(open_arms, predictor.overall - costs, -np.inf)[None, None])[0]
    gain, lately = against(single), against(single, recent[held])
    explored = tallies.totals("explore").values()
    looks = sum(it.clicks if settings.goal == "clicks" else it.conversions for it in explored)
    needed = gates.deviations_needed(looks)
    report["stage"] = "testing"
    if np.isfinite(gain.error):
        report["advantage"] = {
            "mean": float(f"{gain.mean:.4g}"),
            "needed": float(f"{needed * gain.error:.4g}"),
        }
    if not gain.above(0, needed):
        return Personal(model, report)
    rest = without_held_out(tallies, cells, seen[held], settings)
    over_default = against(default(rest, [cells[it] for it in distinct.tolist()])[index])
    report["advantage"]["over_default"] = float(f"{over_default.mean:.4g}")
    if over_default.mean <= 0:
        return Personal(model, report)
    if lately.mean < 0 and lately.below(gain.mean, _FALL_DEVIATIONS):
        return Personal(model, report | {"stage": "withdrawn"})

    # The held-out half has done its job, and what serves may learn from it too.
    predictor = replace(predictor, forests=train(passed, np.ones_like(held)))
    importance = _importance(predictor, probes, probe_traffic, rng)
    contexts, shares = typical(by_cell, traffic, max(_TREE_SCORES // arms, 2_000), rng)
    contexts, shares, rates = _on_fewer_fields(
        contexts, shares, predictor.rates(contexts), importance
    )
    in_units = (rates - model.rewards.shift) * model.rewards.uplift
    at_probes = predictor.rates(probes)
    return Personal(
        in_contexts(model, dimensions, contexts, shares, replace(model.rates, by_context=in_units)),
        report | {"stage": "personalising"},
        draws=rates[:, None],
        probes=Probes(probes, probe_traffic, None, at_probes, at_probes[:, None]),
    )


def _judged(auc: gates.Estimate, lately: gates.Estimate, policy: Forest) -> dict[str, Any]:
    state = "failed"
    if auc.mean >= policy.min_auc and auc.above(0.5, 2):
        fallen = lately.mean < policy.min_auc and lately.below(auc.mean, _FALL_DEVIATIONS)
        state = "withdrawn" if fallen else "passed"
    return {"state": state, "auc": round(auc.mean, 3)}


def _recent(seen: Observations) -> Flags:
    shown = sum_by(seen.periods, seen.impressions, 0)
    return (np.cumsum(shown) > (1 - _RECENT_SHARE) * shown.sum())[seen.periods]


def _propensities(seen: Observations, arms: int) -> Floats:
    """Each row's arm's share of the explore slice in its period, since arms come and go."""
    places = seen.periods * arms + seen.arms
    shown = sum_by(seen.periods, seen.impressions, 0)[seen.periods]
    return (sum_by(places, seen.impressions, 0)[places] + 10) / (shown + 10 * arms)


def _importance(
    predictor: _Predictor, codes: Ints, traffic: Floats, rng: np.random.Generator
) -> Floats:
    """Each field's share in how far the gaps between arms move when one field is shuffled."""
    shuffled = np.tile(codes, (codes.shape[1] + 1, 1, 1))
    for field in range(codes.shape[1]):
        shuffled[field + 1, :, field] = rng.choice(codes[:, field], len(codes), p=traffic)
    rates = predictor.rates(np.concatenate(shuffled)).reshape(len(shuffled), len(codes), -1)
    moves = (rates[1:] - rates[0]).var(2) @ traffic
    return ratio(moves, float(moves.sum()))


def _on_fewer_fields(
    codes: Ints, traffic: Floats, rates: Floats, importance: Floats
) -> tuple[Ints, Floats, Floats]:
    """Averages over the fields that hardly change the choice, so that a small tree will do."""
    even = traffic @ rates.mean(1)
    wanted = _ENOUGH_GAIN * (traffic @ rates.max(1) - even)
    kept = np.full_like(codes, MISSING)
    for field in np.argsort(-importance, kind="stable"):
        kept[:, field] = codes[:, field]
        distinct, index = distinct_rows(kept)
        shares = sum_by(index, traffic, len(distinct))
        means = sum_rows_by(index, traffic[:, None] * rates, len(distinct)) / shares[:, None]
        if shares @ means.max(1) - even >= wanted:
            break
    return distinct, shares, means
