"""An experiment's groups compared, its guardrail, and the gain over an even split."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from engine.campaigns.experiment import CHALLENGER, CONTROL, MAIN, Experiment
from engine.experiments.measures import USERS
from engine.experiments.observed import Observed, places_in, reward_sums
from engine.experiments.watch import Watch, Withdrawal
from evaluation.experiments.buckets import BUCKETS, design_effects
from evaluation.experiments.comparison import Contest, compare, finite, lift_fields
from evaluation.experiments.lift import Lift, lifts
from evaluation.intervals import Interval
from policies.arrays import Floats, sum_rows_by
from policies.catalog import policy_name
from policies.tallies.ledger import Axis
from policies.tallies.summary import SLICES

LEVEL = 0.95


def experiment_status(observed: Observed, watch: Watch) -> dict[str, Any] | None:
    """An experiment that has ended is still compared, on the traffic that it had."""
    experiment, tallied = observed.campaign.experiment, observed.summary.names[Axis.GROUP]
    known = experiment.shares if experiment.groups else tallied
    names = tuple(name for name in (CONTROL, MAIN, CHALLENGER) if name in known)
    if len(names) < 2:
        return None
    index = places_in(names, tallied)[observed.group]
    since = np.array([watch.since_ms(name) for name in names])
    strata = observed.strata(names, index).only(observed.starts_ms[:, None] >= since)
    inflation = design_effects(*reward_sums(by_bucket(observed, names, 0), observed.campaign.goal))
    strata = replace(strata, inflation=inflation)

    pairs, served = len(names) * (len(names) - 1) // 2, strata.rows.sum(0).astype(int).tolist()
    contest = Contest(names, served, strata.balanced_among, np.flatnonzero(served).tolist())
    entries = compare(contest, names[0], LEVEL, pairs)
    rival, duel, withdrawal = MAIN if MAIN in names else CONTROL, None, watch.withdrawal
    if CHALLENGER in names:
        both = strata.balanced_among([names.index(CHALLENGER), names.index(rival)])
        if both.exposures.all():
            duel = lifts(both, rival, 1 - (1 - LEVEL) / pairs)[CHALLENGER]
            withdrawal = withdrawal or _guard(observed, duel, rival, int(both.rows[0]))
    shares = in_force(experiment, withdrawal).shares if experiment.groups else {}
    return {
        "running": bool(experiment.groups),
        "learning": ("shared" if experiment.shared else "own") if experiment.groups else None,
        "control": names[0],
        "groups": {
            name: {
                "serves": _serves(observed, name),
                "share": shares.get(name, 0.0),
                "since_ms": int(since[place]) or None,
                "design_effect": round(float(inflation[place]), 2),
                **entries[name].to_dict(),
            }
            for place, name in enumerate(names)
        },
        "challenger": {"over": rival, **lift_fields(duel)} if CHALLENGER in names else None,
        "withdrawn": msgspec.to_builtins(withdrawal),
    }


def in_force(experiment: Experiment, withdrawal: object) -> Experiment:
    """After a withdrawal, the challenger's traffic goes to the main group."""
    if not withdrawal:
        return experiment
    return replace(
        experiment, groups=tuple(it for it in experiment.groups if it.name != CHALLENGER)
    )


def gain(observed: Observed) -> dict[str, float | None] | None:
    """The main group's lift over an even split, which is what its explore slice serves."""
    names = ("policy", "explore")
    main = places_in(("", MAIN), observed.summary.names[Axis.GROUP])[observed.group] >= 0
    strata = observed.strata(names, np.where(main, places_in(names, SLICES)[observed.slice], -1))
    outcomes = strata.balanced_among([0, 1])
    if not outcomes.exposures.all() or outcomes.means[1] <= 0:
        return None
    lift, share = (
        lifts(outcomes, "explore")["policy"].relative,
        outcomes.rows[0] / outcomes.rows.sum(),
    )
    return finite(Interval(lift.value * share, lift.low * share, lift.high * share))


def by_bucket(observed: Observed, names: tuple[str, ...], since_ms: int) -> Floats:
    """Groups × buckets of users × sums."""
    sheet, width = observed.sheet, BUCKETS + 1
    index = places_in(names, sheet.groups)[sheet.group]
    rows = (sheet.kind >= USERS) & (index >= 0) & (sheet.start_ms >= since_ms)
    places = (index * width + sheet.kind - USERS)[rows]
    return sum_rows_by(places, sheet.sums[rows], len(names) * width).reshape(len(names), width, -1)


def _guard(observed: Observed, duel: Lift, rival: str, impressions: int) -> Withdrawal | None:
    campaign, gap = observed.campaign, duel.difference
    margin = campaign.experiment.guardrail
    if margin is None or not gap.high < -margin * abs(duel.control_mean):
        return None
    early = " so far" if observed.delays.provisional else ""
    return Withdrawal(
        observed.progress.impressions_ms,
        f"after {impressions:,} impressions its {campaign.goal} per impression{early} came to "
        f"{duel.mean:.3g}, against {duel.control_mean:.3g} in the {rival} group, which is "
        f"{-gap.high:.2g} to {-gap.low:.2g} less",
    )


def _serves(observed: Observed, name: str) -> str | None:
    campaign = observed.campaign
    if not (group := campaign.experiment.group(name)):
        return policy_name(campaign.policy) if name == MAIN else None
    if group.policy:
        return policy_name(group.policy)
    return "an even split" if group.arm is None else f"the arm {group.arm}"
