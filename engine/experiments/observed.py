"""All of a campaign's traffic, of every group, with how far its outcomes have arrived."""

from dataclasses import replace

import numpy as np

from engine.campaigns import Campaign
from engine.experiments.measures import Sheet, Sum
from engine.learning.fitting import model_settings
from evaluation.experiments.strata import Strata
from policies.ages import measure_ages
from policies.arrays import Floats, Ints, ratio, sum_by
from policies.delay import Delays, learn_delays
from policies.evidence import Evidence, outcome_kinds
from policies.settings import VALUED_GOALS, Goal, Progress
from policies.tallies import Tallies
from policies.tallies.grids import STEPS, octave_tops
from policies.tallies.ledger import Axis
from policies.tallies.summary import COST_HIGH, IMPRESSIONS, LOW_BITS, VALUE_HIGH


class Observed:
    """Unless they say otherwise, arrays have an entry for each tallied row of an applied arm."""

    def __init__(
        self,
        campaign: Campaign,
        tallies: Tallies,
        sheet: Sheet,
        progress: Progress,
        delays: Delays | None = None,
    ) -> None:
        """`delays` are those of these very tallies, if they have been learned already."""
        self.campaign, self.sheet, self.progress = campaign, sheet, progress
        self.summary = summary = tallies.summary
        settings = model_settings(campaign)
        self.evidence = evidence = Evidence(summary, settings)
        self.delays = delays or learn_delays(
            measure_ages(evidence, settings, progress), settings.prior
        )
        ledger, arms = summary.cohorts, evidence.arms
        applied = evidence.arm_of[ledger[Axis.ARM]] >= 0
        self.cohort, self.group, self.slice = (
            ledger[axis][applied] for axis in (Axis.TIME, Axis.GROUP, Axis.DETAIL)
        )
        self.arm, counts = evidence.arm_of[ledger[Axis.ARM][applied]], ledger.counts[applied]
        self.starts_ms = summary.cohort_starts
        self.impressions = counts[:, IMPRESSIONS]
        self.outcomes = counts[:, outcome_kinds(campaign.goal)].sum(1)
        self._values, self._costs = (
            (counts[:, high] * 2.0**LOW_BITS + counts[:, high + 1]) / 1e6
            for high in (VALUE_HIGH, COST_HIGH)
        )

        self.served = self.by_cohort(self.arm, arms, self.impressions).clip(0)
        """Cohorts × arms, as is `maturity`."""
        matured = np.zeros_like(self.served)
        matured[self.served.any(1)] = self.delays.matured
        overall = ratio(matured.sum(1), self.served.sum(1))[:, None]
        self.maturity = np.where(self.served > 0, ratio(matured, self.served), overall)
        self.exposures = self.impressions * self.maturity[self.cohort, self.arm]

    def by_cohort(self, index: Ints, size: int, amounts: Floats | Ints) -> Floats:
        """Cohorts × `size`. An index of -1 leaves its row out."""
        places = self.cohort * size + index.clip(0)
        return sum_by(places, amounts * (index >= 0), len(self.starts_ms) * size).reshape(-1, size)

    def strata(self, names: tuple[str, ...], index: Ints) -> Strata:
        """By cohort, where `index` gives each row's name."""

        def total(amounts: Floats | Ints) -> Floats:
            return self.by_cohort(index, len(names), amounts)

        rows, exposures, outcomes = map(total, (self.impressions, self.exposures, self.outcomes))
        totals = squares = outcomes
        if self.campaign.goal in VALUED_GOALS:
            # Orders' sizes are tallied by period, so a cohort is given its group's typical square.
            totals, typical = total(self._values), total(self.outcomes * self._mean_squares())
            squares = np.maximum(typical, ratio(totals**2, outcomes))
        if self.campaign.goal == "profit":
            cost = ratio(total(self._costs * self.maturity[self.cohort, self.arm]), rows)
            squares = squares - 2 * cost * totals + rows * cost**2 * self._cost_spread()
            totals = totals - rows * cost
        strata = Strata.of(names, rows, ratio(exposures, rows), (rows, totals, squares))
        arms = self.evidence.arms
        places, amounts = index.clip(0) * arms + self.arm, self.exposures * (index >= 0)
        mixes = sum_by(places, amounts, len(names) * arms).reshape(-1, arms)
        return replace(strata, doubt=self.doubt(ratio(mixes, mixes.sum(1, keepdims=True))))

    def doubt(self, mixes: Floats) -> Floats:
        """The error in the maturity of each mix of arms, but for what all of them share."""
        exposed = self.delays.matured.sum(0)
        apart = mixes - ratio(exposed, exposed.sum())
        # Doubled, since two mixes err in opposite directions.
        return 2 * ((apart @ self.delays.error) * apart).sum(1).clip(0)

    def _cost_spread(self) -> float:
        """The mean square of a cost, over the square of the mean."""
        sums = self.sheet.sums.sum(0)
        return max(float(ratio(sums[Sum.COST_SQUARED_W] * sums[Sum.W], sums[Sum.COST_W] ** 2)), 1)

    def _mean_squares(self) -> Floats:
        ledger, groups = self.summary.values, len(self.summary.names[Axis.GROUP])
        squares = ledger.counts[:, 2] * (octave_tops(ledger[Axis.DETAIL]) / STEPS) ** 2
        sums = (sum_by(ledger[Axis.GROUP], it, groups) for it in (squares, ledger.counts[:, 0]))
        return ratio(*sums)[self.group]


def places_in(names: tuple[str, ...], known: list[str] | tuple[str, ...]) -> Ints:
    """For each of `known`, its place in `names`, or -1."""
    places = {name: place for place, name in enumerate(names)}
    return np.array([places.get(name, -1) for name in known], np.int64)


def reward_sums(
    sums: Floats, goal: Goal, maturity: Floats | float = 1.0, twice: bool = False
) -> tuple[Floats, Floats, Floats]:
    """Σ w, Σ w r and Σ w r², from the last axis of a sheet's sums. With `twice`, w² for w.

    Cost is known at once, so a young impression is charged only as far as its value has matured.
    """

    def of(column: Sum) -> Floats:
        return sums[..., column + twice]

    if goal not in VALUED_GOALS:
        outcomes = of(Sum.CLICKS_W if goal == "clicks" else Sum.CONVERSIONS_W)
        return of(Sum.W), outcomes, outcomes
    charged = maturity * (goal == "profit")
    square = of(Sum.VALUE_SQUARED_W) - 2 * charged * of(Sum.COST_VALUE_W)
    square += charged**2 * of(Sum.COST_SQUARED_W)
    return of(Sum.W), of(Sum.VALUE_W) - charged * of(Sum.COST_W), square
