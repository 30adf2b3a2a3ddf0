"""One target's running sums, and the estimates that they give."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from evaluation.intervals import Interval, normal_radius
from evaluation.offline.estimators import Estimator, Rows, Source, catalog
from evaluation.offline.moments import Moments
from evaluation.offline.results import Estimate
from evaluation.offline.support import MAX_MISSING_SHARE, Support
from evaluation.offline.trust import Trust
from policies.arrays import Floats


class Account:
    def __init__(self, trust: Trust, exact_estimates: bool) -> None:
        """`exact_estimates`: whether estimated weights average exactly 1, given overlap."""
        self._trust, self._exact_estimates = trust, exact_estimates
        self._moments: dict[str, Moments] = defaultdict(Moments)
        self._noise: dict[str, Moments] = defaultdict(Moments)
        self._support: dict[Source, Support] = defaultdict(Support)

    def add(self, by_source: Mapping[Source, Rows], counts: Floats | None) -> None:
        for source, rows in by_source.items():
            self._support[source] += Support.of(rows, counts)
        for name, estimator in catalog().items():
            if (source := self._source(estimator)) in by_source:
                rows = by_source[source]
                self._moments[name] += Moments.of(estimator.terms(rows), rows.rewards, counts)
                if estimator.noise:
                    self._noise[name] += Moments.of(estimator.noise(rows), rows.rewards, counts)

    def estimates(
        self, logged: float, level: float, unseen: Mapping[str, float]
    ) -> dict[str, Estimate]:
        """`unseen` is the target's share of traffic for each arm that the log never shows."""
        estimates, errors = {}, normal_radius(level)
        for name, moments in self._moments.items():
            source, noise = self._source(catalog()[name]), self._noise.get(name, moments)
            estimates[name] = Estimate(
                **vars(Interval.around(moments.value, errors * noise.error())),
                difference=Interval.around(
                    moments.value - logged, errors * noise.error(paired=True)
                ),
                ess=self._support[source].effective_rows,
                propensities=source,
                reason=_unseen_problem(unseen) or self._problem(source),
            )
        lead = estimates[self._trust.leading]
        for name, it in estimates.items():
            agrees = it.value in lead or math.isclose(it.value, lead.value)
            if not (catalog()[name].unbiased or it.reason or agrees):
                reason = f"its bias shows: it lies outside the interval of {self._trust.leading}"
                estimates[name] = replace(it, reason=reason)
        return estimates

    def _source(self, estimator: Estimator) -> Source:
        return estimator.propensities or self._trust.source

    def _problem(self, source: Source) -> str | None:
        support = self._support[source]
        overlap = support.overlap_problem(exact=source == "estimated" and self._exact_estimates)
        if source == "estimated" and self._trust.source == "logged":
            # Fitted weights average 1 by design, which would hide a gap that the logged ones show.
            overlap = overlap or self._support["logged"].overlap_problem(exact=False)
        return self._trust.doubts.get(source) or overlap or support.size_problem()


def _unseen_problem(unseen: Mapping[str, float]) -> str | None:
    if (share := sum(unseen.values())) <= MAX_MISSING_SHARE / 2:
        return None
    most = max(unseen, key=unseen.__getitem__)
    return f"no overlap: the target gives {share:.0%} to arms never logged, such as {most!r}"
