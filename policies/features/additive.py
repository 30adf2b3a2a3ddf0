"""The linear, factorial and Gaussian-process policies, which differ in how they describe arms."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from policies.arrays import Floats, Ints, ratio, sum_by
from policies.features.bases import DETAIL, Block, arm_blocks, constant, part_blocks
from policies.features.effects import main_terms, part_effects, wear_curve
from policies.features.linear import Linear, choose_link, fit_linear
from policies.features.observations import Observations, observe_all, tried_arms
from policies.features.parts import Parts
from policies.features.personal import Personal, Probes, Scores, in_contexts, typical
from policies.features.policy import AdditivePolicy, FeatureSettings, Optimistic, Sampling
from policies.features.search import Landscapes, climb
from policies.model import Model, fit_model
from policies.rates import Z95, Rates
from policies.settings import EXPOSURE_FIELDS, VALUED_GOALS, ModelSettings, Progress
from policies.tallies import Tallies
from policies.tallies.ledger import Axis

_MAX_ARMS_APART = 150
"""Beyond this many, arms share one delay curve."""
_MAX_TRIED = 3_000
_SHORTLIST = 128
_MAX_DESIGN = 400
_PROBE_SCORES = 1_000_000


def fit_additive(
    policy: AdditivePolicy,
    tallies: Tallies,
    settings: ModelSettings,
    extra: FeatureSettings,
    progress: Progress,
    rng: np.random.Generator,
) -> Personal:
    parts = extra.parts if policy.structure == "factorial" else None
    unlisted = parts is not None and not parts.listed
    names = _tried(tallies, parts) if parts and unlisted else settings.arms
    base = _base(tallies, settings, progress, pooled=unlisted or len(names) > _MAX_ARMS_APART)
    cells, seen = observe_all(tallies.summary, names, settings.goal, base.rewards.largest)

    blocks = [constant(len(names))]
    if parts:
        blocks += part_blocks(list(parts.options), parts.sizes, _chosen(parts, names))
        blocks += [] if unlisted else [Block("arm", DETAIL, np.eye(len(names)))]
    else:
        blocks += arm_blocks(extra.features, policy.structure)
    stated = np.array([settings.prior.arm_rates.get(name, np.nan) for name in names])
    usual = settings.prior.rate or (float(np.nanmean(stated)) if (stated > 0).any() else None)
    link = choose_link(policy.link, base, seen, usual)
    # Half of a stated difference is believed; the arm's own effect can undo it.
    offsets = np.nan_to_num(link.score(stated * link.level / (usual or 1))) / 2
    declared = (*settings.context, *(EXPOSURE_FIELDS if extra.fatigue else ()))
    linear = fit_linear(
        cells, seen, declared, blocks, offsets, link, base, settings.half_life_ms is None
    )

    count, outcomes = len(settings.context), float(seen.outcomes.sum())
    designed = parts is not None and outcomes < sum(parts.sizes)
    design = (
        Counter(map(parts.name, parts.design(_MAX_DESIGN))) if parts and designed else Counter()
    )
    most = int(np.clip(_PROBE_SCORES // (32 * (_SHORTLIST if unlisted else len(names))), 60, 300))
    codes, traffic = typical(linear.codes[:, :count], linear.traffic, most, rng)
    arms, pending = np.hstack([it.columns for it in blocks]), _pending(base, seen, len(names))
    if parts and unlisted:
        assert isinstance(policy, Sampling)
        found = design or _searched(linear, parts, policy.spread, codes, traffic, rng)
        by_name = dict(zip(names, pending, strict=True))
        names = tuple(sorted({*settings.arms, *found, parts.name(parts.first)}))
        listed = part_blocks(list(parts.options), parts.sizes, _chosen(parts, names))
        arms = np.hstack([it.columns for it in (constant(len(names)), *listed)])
        offsets, pending = np.zeros(len(names)), np.array([by_name.get(it, 0) for it in names])

    scorer = _Scorer(linear, arms, offsets, count, base)
    mean = scorer.scores(scorer.means[:, :, None])
    curves = np.broadcast_to(base.delays.arm_curves, (len(base.delays.ages_ms), len(names)))
    model = replace(
        in_contexts(
            base,
            tuple(it for it, _ in mean.terms),
            codes,
            traffic,
            scorer.rates(mean, codes, traffic),
        ),
        settings=replace(settings, arms=names),
        delays=replace(base.delays, arm_curves=curves),
        pending=pending,
        changed_ms=_changed_ms(linear, tallies, seen),
    )
    report: dict[str, Any] = {"terms": main_terms(linear)}
    report |= {"parts": part_effects(linear, parts)} if parts else {}
    report |= {"wear": wear_curve(linear, count, arms)} if extra.fatigue else {}
    absent = tuple(it.dimension.name for it in linear.fields if not it.shares[1:].any())
    personal = Personal(model, report, absent)
    if design or not (seen.totals.any() or offsets.any() or base.costs is not None):
        start = np.array([design.get(name, 0) if design else 1 for name in names], float)
        return replace(
            personal, start=start, report=report | {"stage": "design" if design else "even"}
        )

    scores = scorer.scores(scorer.of_policy(policy, codes, traffic, rng))
    probes = scorer.probes(scores, mean, codes, traffic, rng)
    draws = probes.scores if probes.exposure is None else scores.of(codes)
    varies = bool(scores.terms or scores.wear)
    return replace(personal, draws=draws, scores=scores if varies else None, probes=probes)


@dataclass(frozen=True)
class _Scorer:
    """Tables here are context columns × arms, and then draws."""

    linear: Linear
    arms: Floats
    offsets: Floats
    declared: int
    base: Model

    @cached_property
    def means(self) -> Floats:
        means = self.linear.table @ self.arms.T
        means[0] += self.offsets
        return means

    def of_policy(
        self, policy: AdditivePolicy, codes: Ints, traffic: Floats, rng: np.random.Generator
    ) -> Floats:
        if isinstance(policy, Optimistic):
            return (self.means + policy.bonus * self._deviations(codes, traffic, rng))[:, :, None]
        assert isinstance(policy, Sampling)
        draws = int(np.clip(_PROBE_SCORES // (len(codes) * len(self.arms)), 32, 512))
        errors = self._by_arm(self.linear.regression.errors(draws, rng))
        return self.means[:, :, None] + policy.spread * errors

    def scores(self, tables: Floats) -> Scores:
        def by_code(field: int) -> Floats:
            return (
                np.tensordot(self.linear.basis(field), tables, 1).swapaxes(1, 2).astype(np.float32)
            )

        dimensions = [it.dimension for it in self.linear.fields]
        terms = tuple((it, by_code(at)) for at, it in enumerate(dimensions[: self.declared]))
        worn = len(dimensions) > self.declared
        wear = (dimensions[self.declared], by_code(self.declared).mean(1)) if worn else None
        return Scores(tables[0].T.astype(np.float32), terms, wear)

    def rates(self, mean: Scores, codes: Ints, traffic: Floats) -> Rates:
        link, regression = self.linear.link, self.linear.regression
        by_context = link.mean(mean.of(codes)[:, 0].astype(float))
        centre = link.score(traffic @ by_context)
        errors = np.linalg.norm(regression.by_arm(regression.root, self.arms, 1)[0], axis=1)
        bounds = (link.mean(centre + z * errors) for z in (0, -Z95, Z95))
        return Rates(*map(self._in_units, (by_context, *bounds)))

    def probes(
        self, scores: Scores, mean: Scores, codes: Ints, traffic: Floats, rng: np.random.Generator
    ) -> Probes:
        exposure = None
        if scores.wear:
            # Each arm's exposure is drawn from those at which arms were served.
            shares = self.linear.fields[self.declared].shares + 1e-12
            codes = codes[rng.choice(len(codes), 200, p=traffic)]
            traffic = np.full(len(codes), 1 / len(codes))
            exposure = rng.choice(
                len(shares), (len(codes), len(self.arms)), p=shares / shares.sum()
            )
        rates = self._in_units(self.linear.link.mean(mean.of(codes, exposure)[:, 0].astype(float)))
        return Probes(
            codes,
            traffic,
            exposure,
            rates,
            scores.first(max(32, _PROBE_SCORES // rates.size)).of(codes, exposure),
        )

    def _deviations(self, codes: Ints, traffic: Floats, rng: np.random.Generator) -> Floats:
        """The sums over fields that come closest to each arm's standard deviation in a context.

        What moves all arms alike is left out, since it cannot change the choice.
        """
        regression, columns = self.linear.regression, self.linear.columns(codes)
        exact = len(regression.means) * self.means.size <= 8 * _PROBE_SCORES
        roots = self._by_arm(
            regression.root if exact else regression.errors(128, rng) / np.sqrt(128)
        )
        roots = (roots - roots.mean(1, keepdims=True)).swapaxes(0, 1)
        variances = ((columns @ (roots @ roots.swapaxes(1, 2))) * columns).sum(2).T.clip(0)
        weighted = columns.T * traffic
        ridge = 1e-4 * np.eye(len(weighted))
        ridge[0, 0] = 0
        return np.linalg.solve(weighted @ columns + ridge, weighted @ np.sqrt(variances))

    def _by_arm(self, coefficients: Floats) -> Floats:
        return self.linear.regression.by_arm(coefficients, self.arms, self.linear.width)

    def _in_units(self, means: Floats) -> Floats:
        if self.base.settings.goal in VALUED_GOALS:
            means = means if self.base.costs is not None else means.clip(0)
            return (means - self.base.rewards.shift) * self.base.rewards.uplift
        return means.clip(0, 1)


def _base(tallies: Tallies, settings: ModelSettings, progress: Progress, pooled: bool) -> Model:
    """The default model with no context, for its delays and rewards."""
    plain = replace(settings, context=(), half_life_ms=settings.half_life_ms or math.inf)
    if not pooled:
        return fit_model(tallies, plain, progress)
    summary = tallies.summary
    together = np.zeros(len(summary.names[Axis.ARM]), np.int64)
    names = {**summary.names, Axis.ARM: ("all",)}
    merged = summary.relabelled(summary.now_ms, names, {Axis.ARM: together})
    return fit_model(Tallies(merged), replace(plain, arms=("all",)), progress)


def _tried(tallies: Tallies, parts: Parts) -> tuple[str, ...]:
    known = tried_arms(tallies.summary)
    names = sorted(filter(parts.combination, known), key=lambda name: (-known[name], name))
    return tuple(names[:_MAX_TRIED]) or (parts.name(parts.first),)


def _chosen(parts: Parts, names: tuple[str, ...]) -> Ints:
    return np.array([parts.combination(name) for name in names])


def _searched(
    linear: Linear,
    parts: Parts,
    spread: float,
    codes: Ints,
    traffic: Floats,
    rng: np.random.Generator,
) -> set[str]:
    """The winners of some posterior draws, each in a typical context."""
    regression, width = linear.regression, linear.width
    contexts = linear.columns(codes[rng.choice(len(codes), _SHORTLIST, p=traffic)])
    # Some draws are wide, so that there are runners-up to explore, and to serve in a pause.
    spreads = spread * np.where(np.arange(_SHORTLIST) % 4 == 3, 3, 1)
    errors = (spreads * regression.errors(_SHORTLIST, rng)).T
    tables = [
        it @ (linear.table + regression.table(error)[:width])[:, 1:]
        for it, error in zip(contexts, errors, strict=True)
    ]
    best = climb(Landscapes.of(parts, np.array(tables)), rng)
    # And each winner's neighbour in one part, without which a settled campaign would stop learning.
    near, changed = (
        best[: _SHORTLIST // 2].copy(),
        rng.integers(len(parts.sizes), size=_SHORTLIST // 2),
    )
    near[np.arange(len(near)), changed] = rng.integers(np.array(parts.sizes)[changed])
    return {parts.name(it) for it in [*best.tolist(), *near.tolist()] if parts.allows(it)}


def _pending(base: Model, seen: Observations, arms: int) -> Floats:
    if len(base.pending) == arms:
        return base.pending
    young = sum_by(seen.arms, seen.impressions - seen.trials(base), arms).clip(0)
    return base.pending.sum() * ratio(young, float(young.sum()))


def _changed_ms(linear: Linear, tallies: Tallies, seen: Observations) -> int | None:
    remembered = linear.weights >= 0.5
    changed = not remembered[seen.periods].all()
    return int(tallies.summary.period_starts[remembered.argmax()]) if changed else None
