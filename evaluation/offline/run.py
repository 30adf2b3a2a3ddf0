"""Evaluates targets in two passes over a log: one to fit the models, and one to add up."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from evaluation.batch import Batch, Log
from evaluation.errors import Unanswerable
from evaluation.intervals import Interval, normal_radius
from evaluation.offline.account import Account
from evaluation.offline.estimators import Rows, Source
from evaluation.offline.models.propensities import fit_propensities
from evaluation.offline.models.rewards import fit_rewards
from evaluation.offline.names import name_notes
from evaluation.offline.options import Options
from evaluation.offline.replay import Replay, in_time_order
from evaluation.offline.results import Evaluation, TargetResult
from evaluation.offline.survey import Survey, folded, survey
from evaluation.offline.targets import Learner, Target
from evaluation.offline.trust import judge
from policies.arrays import Floats, Ints, sum_by

_MAX_ROWS = 65_536
_MAX_CELLS = 4_000_000
# One tiny propensity must not starve a replay. The default explore share never goes below this.
_LEAST_SHARE_OF_EVEN = 0.05


def evaluate(log: Log, targets: Mapping[str, Target], options: Options | None = None) -> Evaluation:
    """Memory does not grow with the log, unless a target is a learner."""
    options = options or Options()
    if not targets:
        raise Unanswerable("give at least one target")
    learns = any(isinstance(it, Learner) for it in targets.values())
    log = in_time_order(log) if learns else log
    run = _Run(log, survey(log, options), targets, options)
    size = max(1, min(_MAX_ROWS, _MAX_CELLS // len(run.arms)))
    for batch in folded(log, options):
        for step in batch.slices(math.ceil(len(batch) / options.refits) if learns else len(batch)):
            for replay in run.replays.values():
                replay.advance(int(step["ts"][0]) - 1)
            for part in step.slices(size):
                run.add(part)
    return run.result()


@dataclass(frozen=True)
class _Scored:
    """What the models say of a batch. Rows that look alike to every policy share a situation."""

    batch: Batch
    situations: Batch
    like: Ints
    shown: Ints
    predictions: Floats
    inverses: dict[Source, Floats]
    """1 / propensity."""


class _Run:
    def __init__(
        self, log: Log, found: Survey, targets: Mapping[str, Target], options: Options
    ) -> None:
        self.survey, self.targets, self.options = found, targets, options
        unseen = {arm for target in targets.values() for arm in target.arms} - set(found.arms)
        self.arms = [*found.arms, *sorted(unseen)]
        place = {arm: index for index, arm in enumerate(self.arms)}
        self.places = {name: [place[arm] for arm in it.arms] for name, it in targets.items()}
        self.trust = judge(found)
        self.rewards = fit_rewards(log, found, self.arms, options)
        self.propensities = fit_propensities(log, found, self.arms, options)
        self.accounts = {name: Account(self.trust, self.propensities.balanced) for name in targets}
        self.shares = {name: np.zeros(len(self.arms)) for name in targets}
        even = 1 / len(found.arms)
        least = found.propensity_range[0] if found.has_propensities else even
        self.replays = {
            name: Replay(it, max(least, _LEAST_SHARE_OF_EVEN * even), options.seed)
            for name, it in targets.items()
            if isinstance(it, Learner)
        }

    def add(self, batch: Batch) -> None:
        scored = self._score(batch)
        for name in self.targets:
            try:
                self._add_target(name, scored)
            except Unanswerable as error:
                raise Unanswerable(f"{name}: {error}") from None

    def _score(self, batch: Batch) -> _Scored:
        timed = ["ts"] if any(it.scheduled for it in self.targets.values()) else []
        situations, like = batch.distinct(["fold", "candidates", *batch.context_columns, *timed])
        shown = batch.arm_indexes(self.arms)
        estimated = 1 / self.propensities.predict(situations)[like, shown]
        inverses: dict[Source, Floats] = {"estimated": estimated}
        if "propensity" in batch:
            inverses["logged"] = 1 / batch["propensity"]
            if self.propensities.scales_logged:
                inverses["estimated"] = estimated * inverses["logged"]
        inverses["uniform"] = situations.candidate_counts(len(self.survey.arms))[like] * 1.0
        return _Scored(batch, situations, like, shown, self.rewards(situations), inverses)

    def _add_target(self, name: str, scored: _Scored) -> None:
        batch, like, options, total = scored.batch, scored.like, self.options, self.survey.rows
        chances = np.zeros(scored.predictions.shape)
        chances[:, self.places[name]] = self.targets[name].probabilities(scored.situations)
        self.shares[name] += sum_by(like, batch.weights, len(chances)) @ chances
        rows = Rows(
            rewards=batch["reward"],
            weights=chances[like, scored.shown],
            predicted=scored.predictions[like, scored.shown],
            expected=(chances * scored.predictions).sum(1)[like],
            idle=1.0 * (chances.sum(1) == 0)[like],
            clip=options.clip or math.sqrt(total),
            shrinkage=options.shrinkage or options.clip or total,
            balanced=self.propensities.balanced
            and options.reward_model != "trees"
            and name not in self.replays,
        )
        by_source = {
            source: replace(rows, weights=rows.weights * inverse)
            for source, inverse in scored.inverses.items()
        }
        if self.survey.explored_rows and not self.survey.uniform:
            scale = batch["explored"] * (total / self.survey.explored_rows)
            uniform = by_source["uniform"]
            by_source["uniform"] = replace(
                uniform, weights=uniform.weights * scale, idle=uniform.idle * scale
            )
        self.accounts[name].add(by_source, batch.get("weight"))
        if name in self.replays:
            self.replays[name].serve(batch, by_source[self.trust.source].weights)

    def result(self) -> Evaluation:
        found, level = self.survey, self.options.level
        notes = [self.trust.note] if self.trust.note else []
        notes += name_notes(found, self.targets)
        if found.dropped:
            notes.append(f"Too many values to count by: {', '.join(found.dropped)}.")
        results = []
        for name, account in self.accounts.items():
            shares = self.shares[name] / found.logged.sums[-1]
            unseen = dict(list(zip(self.arms, shares.tolist(), strict=True))[len(found.arms) :])
            if (idle := 1 - shares.sum()) > 1e-6:
                notes.append(
                    f"{name} has no eligible arm in {idle:.1%} of rows, and earns 0 there."
                )
            estimates = account.estimates(found.logged.value, level, unseen)
            kept = self.replays[name].kept if name in self.replays else None
            results.append(TargetResult(name, estimates, self.trust.leading, kept))
        results.sort(key=lambda it: (it.lead.unreliable, -np.nan_to_num(it.lead.value)))
        logged = Interval.around(found.logged.value, normal_radius(level) * found.logged.error())
        model = self.propensities.name
        return Evaluation(results, logged, found.rows, level, model, self.trust.mismatch, notes)
