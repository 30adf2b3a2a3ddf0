"""The sums from which `report` compares arms, and the test that they got their due traffic."""

from typing import Any

import numpy as np

from engine.campaigns import Campaign
from engine.campaigns.experiment import MAIN
from engine.experiments.measures import NO_PROPENSITY, WEIGHED, Sum
from engine.experiments.observed import Observed, places_in, reward_sums
from engine.learning.numbers import significant
from evaluation.experiments.mismatch import Traffic
from evaluation.experiments.strata import Strata, spans
from policies.arrays import Flags, Floats, ratio, sum_rows_by
from policies.catalog import policy_name
from policies.settings import HOUR_MS
from policies.tallies.grids import bucket_of

MAX_ARMS = 200
_MAX_ENTRIES = 1_000
"""Arms × eras in a status record. An era is the periods that had one set of arms."""
_ALWAYS = 0.98


class ArmSums:
    """Periods × applied arms × sums, over the groups in which every arm has a chance."""

    def __init__(self, observed: Observed) -> None:
        self._observed = observed
        sheet, campaign = observed.sheet, observed.campaign
        self.starts_ms, self._period = np.unique(sheet.start_ms, return_inverse=True)
        self._floors = np.array([_floor(campaign, name) for name in sheet.groups])
        self._covered = (self._floors > 0)[sheet.group]
        self.weighed = self._sum(WEIGHED, self._covered)

    def traffic(self, since_ms: int, settled_ms: int) -> Traffic:
        """Impressions that list no candidates say something only while the arms are as now."""
        arms = self._observed.campaign.arms
        plain = np.array([not (it.requires or it.starts_ms or it.ends_ms) for it in arms])
        serving = np.array([bool(it.max_share) and not it.paused for it in arms])
        sums = self.weighed[self.starts_ms >= since_ms].sum(0)
        settled = self.weighed[self.starts_ms >= max(since_ms, settled_ms)].sum(0)
        eligible, inverse, squared = (
            (sums[:, listed] + plain * unlisted) * serving
            for listed, unlisted in [
                (Sum.ELIGIBLE, settled[:, Sum.UNLISTED_ROWS].sum()),
                (Sum.LISTED_W, settled[:, Sum.UNLISTED_W]),
                (Sum.LISTED_WW, settled[:, Sum.UNLISTED_WW]),
            ]
        )
        seen = ratio(inverse, squared)
        least = min([*self._floors[self._floors > 0], *seen[seen > 0], 1.0])
        return Traffic(self._observed.campaign.arm_names, eligible, inverse, squared, least)

    def published(self) -> dict[str, Any] | None:
        """`report` reads this back, so that it can compare with whichever arm it is asked to."""
        observed, names = self._observed, self._observed.campaign.arm_names
        sums, basis = self.weighed, "propensities"
        if not sums.any():
            everything = np.ones(len(self._period), bool)
            sums = self._sum(WEIGHED, everything)
            basis = "partial propensities" if sums.any() else "periods"
            sums = sums if sums.any() else self._sum(NO_PROPENSITY, everything)
        rows = sums[..., Sum.ROWS].round()
        if not rows.any():
            return None
        goal, maturity = observed.campaign.goal, self._maturity(basis == "periods")
        once, twice = (reward_sums(sums, goal, maturity, it) for it in (False, True))
        strata = Strata.of(names, rows, maturity, once, twice)
        if basis == "periods":
            strata = strata.weighted(ratio(rows.sum(1, keepdims=True) + 0 * rows, rows))
        listed = sums[..., Sum.LISTED_ROWS].sum(1, keepdims=True)
        offered, serving = sums[..., Sum.ELIGIBLE], spans(rows)
        whole = np.where(listed > 0, offered >= _ALWAYS * listed, serving)
        chosen = np.sort(np.argsort(-rows.sum(0), kind="stable")[:MAX_ARMS])
        patterns, era = np.unique(whole[:, chosen], axis=0, return_inverse=True)
        kept = strata.only(whole).sums[:, chosen]
        eras = sum_rows_by(era, kept.reshape(len(kept), -1), len(patterns))
        eras = eras.reshape(len(patterns), len(chosen), -1)
        busiest = np.argsort(-eras[..., 0].sum(1), kind="stable")[: _MAX_ENTRIES // len(chosen)]
        # The periods in which an arm joined or left do not make it one with conditions.
        partly = (offered * (serving & ~whole)).sum(0) > (offered * whole).sum(0)
        return {
            "basis": basis,
            "arms": [names[arm] for arm in chosen],
            "eras": significant(eras[busiest], 6).tolist(),
            "doubt": significant(observed.doubt(np.eye(len(names))[chosen]), 3).tolist(),
            "candidates_vary": bool(partly[chosen].any()),
        }

    def _sum(self, kind: int, rows: Flags) -> Floats:
        sheet, names = self._observed.sheet, self._observed.campaign.arm_names
        arm = places_in(names, sheet.arms)[sheet.arm]
        rows = rows & (sheet.kind == kind) & (arm >= 0)
        places, periods = (self._period * len(names) + arm)[rows], len(self.starts_ms)
        sums = sum_rows_by(places, sheet.sums[rows], periods * len(names))
        return sums.reshape(periods, len(names), len(Sum))

    def _maturity(self, own_traffic: bool) -> Floats:
        """Weighted by 1 / propensity, every arm's impressions have the ages of all traffic."""
        observed, periods = self._observed, len(self.starts_ms)
        period = bucket_of(observed.starts_ms // HOUR_MS * HOUR_MS, self.starts_ms)
        served = observed.served
        served = served if own_traffic else served.sum(1, keepdims=True) + 0 * served
        return ratio(
            *(sum_rows_by(period, it, periods) for it in (served * observed.maturity, served))
        )


def _floor(campaign: Campaign, group_name: str) -> float:
    """The least propensity that an eligible arm can have in this group; 0 if that is unknown."""
    group = campaign.experiment.group(group_name)
    if group is None and group_name not in ("", MAIN):
        return 0.0
    if group and not group.policy:
        return 0.0 if group.arm else 1 / len(campaign.arms)
    own = campaign.of_group(group) if group else campaign
    floor = own.explore / len(own.arms)
    if policy_name(own.policy) == "fixed":
        weights = list((getattr(own.policy, "weights", None) or {"": 1}).values())
        even = 1 / len(own.arms) if len(weights) == 1 else min(weights) / sum(weights)
        floor += (1 - own.explore) * even
    return floor
