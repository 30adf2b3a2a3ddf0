"""Learns how much each pairing of a context's block with an arms' block matters."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.special import logsumexp

from policies.arrays import Floats, Ints, normalised, sum_by
from policies.features.bases import CONSTANT, DETAIL, MAIN, OWN, PAIR, Block

_SPREADS = np.array([0.005, 0.04, 0.08, 0.15, 0.3, 0.6, 1.2])
_LIKELY = np.array([0.05, 0.1, 0.15, 0.25, 0.25, 0.15, 0.05])
_UNLIKELY = np.array([0.6, 0.1, 0.1, 0.1, 0.06, 0.03, 0.01])
_PRIOR_TERMS = 4.0
"""Those chances weigh as much as this many of the campaign's own terms of the same kinds."""
_LEVEL_SPREAD = 1.5
_USUAL_COLUMNS = 500
_MAX_COLUMNS = 1_800
"""Beyond the usual number, only main effects and terms with clear evidence are fitted."""
_CLEAR_EVIDENCE = 2.0
_MAX_OWN_ARMS = 300


class Terms:
    """The coefficients are a table of context columns × arm columns, and a term is a tile of it."""

    def __init__(self, contexts: Sequence[Block], arms: Sequence[Block]) -> None:
        self.blocks = list(product(contexts, arms))
        rows, columns = (
            np.repeat(np.arange(len(side)), [it.columns.shape[1] for it in side])
            for side in (contexts, arms)
        )
        self.of_cell: Ints = rows[:, None] * len(arms) + columns
        self._sizes = np.bincount(self.of_cell.ravel(), minlength=len(self.blocks))
        self._possible = np.array([_possible(*it) for it in self.blocks]) & (self._sizes > 0)
        self._basic = np.array([_basic(*it) for it in self.blocks])
        kinds = [f"{context.kind} {arm.kind}" for context, arm in self.blocks]
        self._kinds = np.unique(kinds, return_inverse=True)[1]
        self._prior = np.array([_LIKELY if _likely(*it) else _UNLIKELY for it in self.blocks])
        self.spreads: Floats = self._prior @ _SPREADS
        self._evidence: Floats = np.zeros(len(self.blocks))
        self.spreads[0] = _LEVEL_SPREAD

    def chosen(self) -> tuple[Ints, Ints]:
        """The places in the table that are worth fitting, row by row."""
        wanted, width = np.zeros(len(self.blocks), bool), 0
        order = np.lexsort((self._sizes, -self.spreads, ~self._basic))
        for term in order[self._possible[order]].tolist():
            sure = self._basic[term] or self._evidence[term] > _CLEAR_EVIDENCE
            if width + self._sizes[term] <= (_MAX_COLUMNS if sure else _USUAL_COLUMNS):
                wanted[term], width = True, width + self._sizes[term]
        rows, columns = np.nonzero(wanted[self.of_cell])
        return rows, columns

    def learn(self, scores: Floats, information: Floats) -> None:
        """Takes each coefficient's likelihood, given the others, as a slope and a curvature."""
        live = self._possible[self.of_cell]
        terms, scores, information = self.of_cell[live], scores[live], information[live].clip(0)
        logs = np.empty_like(self._prior)
        for place, variance in enumerate(_SPREADS**2):
            inflation = 1 + variance * information
            gains = (scores**2 * variance / inflation - np.log(inflation)) / 2
            logs[:, place] = sum_by(terms, gains, len(logs))
        peers = (self._kinds[:, None] == self._kinds) & self._possible
        np.fill_diagonal(peers, False)
        chances = self._prior
        for _ in range(5):
            chances = normalised(logs + np.log(_PRIOR_TERMS * self._prior + peers @ chances))
        self._evidence = logsumexp(logs, axis=1, b=self._prior) - logs[:, 0]
        # Damped, since terms that overlap would otherwise each leave the work to the other.
        self.spreads[1:] = (self.spreads**0.3 * (chances @ _SPREADS) ** 0.7)[1:]


def _possible(context: Block, arm: Block) -> bool:
    if CONSTANT in (context.kind, arm.kind):
        return True
    few = arm.kind == MAIN or arm.columns.shape[1] <= _MAX_OWN_ARMS
    return few and not context.shared and arm.kind != PAIR


def _basic(context: Block, arm: Block) -> bool:
    return arm.kind == CONSTANT or (context.kind == CONSTANT and arm.kind != DETAIL)


def _likely(context: Block, arm: Block) -> bool:
    return {context.kind, arm.kind} in ({CONSTANT, MAIN}, {CONSTANT, OWN})
