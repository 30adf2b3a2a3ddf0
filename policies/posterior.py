"""The joint posterior of the arms' log rates in each context, and draws from it.

An error in the arm effects passes down through the layers. Each absorbs part of it and adds its
own. Drawn this way, whatever the arms share cancels when they are compared.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from policies.arrays import Floats, Ints
from policies.layers import Layer, Variances
from policies.pooling import Pooled, field_groupings

_COMING_SHARE = 0.15
"""The traffic that an arm can hope for in a context, as a share of all the context has had."""


@dataclass(frozen=True)
class Posterior:
    logs: Floats
    """Contexts × arms: the centre."""
    pooled: Pooled
    codes: Ints
    outer_slopes: Floats
    outer_covariance: Floats
    """An error that no layer absorbs is `outer_slopes` @ the arm effects' error, plus noise."""
    costs: Floats | None = None
    """Contexts × arms. With them, arms are ranked by rate less cost."""

    @classmethod
    def of(
        cls, pooled: Pooled, codes: Ints, delay_error: Floats, period_error: Floats
    ) -> "Posterior":
        """Takes the error of the delay correction back out of the fitted rates."""
        blame = delay_error @ pooled.prior_precision
        logs = pooled.logs - blame @ (pooled.arm_logs - pooled.prior.mean)
        return cls(logs, pooled, codes, -blame, delay_error - blame @ delay_error + period_error)

    def merit(self, lean: Floats) -> Floats:
        """Contexts × arms: what ranks the arms, with `lean` added to their log rates."""
        return self.logs + lean if self.costs is None else np.exp(self.logs + lean) - self.costs

    def draw(
        self, arms: Ints, draws: int, spread: float, lean: Floats, rng: np.random.Generator
    ) -> "Draws":
        """`spread` scales the errors, and `lean` (arms × draws) is added to the log rates."""
        size = self.logs.shape[1]
        inner = _root(self.pooled.arm_covariance) @ rng.standard_normal((size, draws))
        outer = self.outer_slopes @ inner
        outer += _root(self.outer_covariance) @ rng.standard_normal((size, draws))
        stages = self._stages()
        noise = spread * rng.standard_normal((len(stages), size + 1, draws), np.float32)
        costs = np.zeros((0, size)) if self.costs is None else self.costs
        parts = (self.logs, costs, spread * inner, spread * outer + lean, stages, noise)
        return Draws(arms, *(np.ascontiguousarray(it, np.float32) for it in parts))

    def mix_variance(self, shares: Floats) -> Floats:
        """For each arm, the variance of its log rate over a mix of contexts.

        `shares` is each context's part in the arm's expected outcomes. Fields' layers are taken
        as part of each context's own, which is exact for one field.
        """
        pooled = self.pooled
        layer, covariance = pooled.cells, pooled.arm_covariance
        if pooled.fields:
            every = [it.variances for it in (layer, *pooled.fields)]
            joined = Variances(sum(it.shared for it in every), sum(it.own for it in every))
            layer = Layer(pooled.weights, pooled.weights, joined)
            covariance = np.linalg.inv(layer.information()[0] + pooled.prior_precision)
        kept = shares * layer.kept
        slopes = np.diag(kept.sum(0)) - kept.T @ layer.pull + self.outer_slopes
        variance = ((slopes @ covariance) * slopes).sum(1) + np.diag(self.outer_covariance)
        own = (shares * kept).sum(0) * layer.variances.own
        return variance + own + (kept**2 / layer.precision[:, None]).sum(0)

    def _stages(self) -> Floats:
        """Stages × (kept, pull, shared error, own error) × contexts × arms."""

        def stage(layer: Layer, group: Ints | slice, more: Floats | float = 0.0) -> Floats:
            kept = layer.kept[group]
            shared = kept / np.sqrt(layer.precision[group])[:, None]
            doubt = kept * layer.variances.own
            # Doubt is worth exploring only as far as the group's coming traffic can settle it.
            settled = doubt * _COMING_SHARE * (layer.weights / layer.kept).sum(1)[group, None]
            own = np.sqrt(doubt * settled / (1 + settled) + more)
            return np.stack([kept, layer.pull[group], shared, own])

        pooled, groupings = self.pooled, field_groupings(self.codes)
        stages = [stage(pooled.cells, slice(None))]
        if groupings:
            own = [
                layer.kept[group] * layer.variances.own
                for layer, group in zip(pooled.fields, groupings, strict=True)
            ]
            others = sum(own) - own[pooled.anchor]
            stages.insert(0, stage(pooled.fields[pooled.anchor], groupings[pooled.anchor], others))
        return np.stack(stages)


@dataclass(frozen=True)
class Draws:
    """Every context gets the same noise, so contexts that are alike get the same answer."""

    arms: Ints
    centre: Floats
    costs: Floats
    """With no rows, scores stay log rates."""
    inner: Floats
    outer: Floats
    stages: Floats
    noise: Floats

    def contest(self, kept_draws: int) -> tuple[Floats, Floats]:
        """Wins (contexts × arms), and the scores of a few draws (contexts × draws × arms).

        Those are the first `kept_draws`, then one for each arm that won only later; unused
        places hold NaN.
        """
        parts = (self.centre, self.costs, self.inner, self.outer, self.stages, self.noise)
        return _contest(*parts, self.arms, kept_draws, kept_draws + min(len(self.arms), kept_draws))


def _root(covariance: Floats) -> Floats:
    return np.linalg.cholesky(covariance + 1e-9 * np.eye(len(covariance)))


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def _contest(
    centre: Floats,
    costs: Floats,
    inner: Floats,
    outer: Floats,
    stages: Floats,
    noise: Floats,
    arms: Ints,
    first: int,
    room: int,
) -> tuple[Floats, Floats]:
    (size, draws), contexts = inner.shape, len(centre)
    wins = np.zeros((contexts, len(arms)))
    scores = np.full((contexts, room, len(arms)), np.nan, np.float32)
    error, moved = np.empty_like(inner), np.empty(draws, np.float32)
    best, winner = np.empty(draws, np.float32), np.empty(draws, np.int32)
    for context in range(contexts):
        source = inner
        for stage in range(len(stages)):
            for draw in range(draws):
                moved[draw] = 0
            for arm in range(size):
                pull = stages[stage, 1, context, arm]
                for draw in range(draws):
                    moved[draw] += pull * source[arm, draw]
            for arm in range(size):
                kept, shared = stages[stage, 0, context, arm], stages[stage, 2, context, arm]
                own = stages[stage, 3, context, arm]
                for draw in range(draws):
                    fresh = shared * noise[stage, size, draw] + own * noise[stage, arm, draw]
                    error[arm, draw] = kept * (source[arm, draw] - moved[draw]) + fresh
            source = error
        for draw in range(draws):
            best[draw], winner[draw] = -np.inf, 0
        for place in range(len(arms)):
            arm, label = arms[place], np.int32(place)
            # The errors are not needed again, so they become the scores.
            for draw in range(draws):
                error[arm, draw] += centre[context, arm] + outer[arm, draw]
            if len(costs):
                for draw in range(draws):
                    error[arm, draw] = np.exp(error[arm, draw]) - costs[context, arm]
            for draw in range(draws):
                score = error[arm, draw]
                winner[draw] = label if score > best[draw] else winner[draw]
                best[draw] = max(score, best[draw])
        stored = 0
        for draw in range(draws):
            if stored < room and (draw < first or wins[context, winner[draw]] == 0):
                for place, arm in enumerate(arms):
                    scores[context, stored, place] = error[arm, draw]
                stored += 1
            wins[context, winner[draw]] += 1
    return wins, scores
