"""Turns a table of decisions into the batches that evaluation takes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from engine.errors import InputError
from engine.files.columns import mask
from engine.files.table import Rows
from engine.offline.fields import Fields, only_rows
from engine.offline.outcomes import Outcomes
from evaluation.batch import CONTEXT, Batch
from policies.arrays import Flags

_LEAST_PROPENSITY = 1e-12
_PROPENSITY_REMEDY = (
    "use the chance that this arm was chosen, above 0 and at most 1; "
    "or leave the column out, to have it estimated"
)
_CHOOSING = ("campaign", "slice", "group", "propensity", "candidates")


def choose_campaign(fields: Fields, asked: str | None, likely: Iterable[str]) -> str | None:
    """None if the log names no campaigns."""
    if "campaign" not in fields:
        return None
    found: set[str] = set()
    for rows in fields.batches(["campaign"]):
        found.update(fields.names(rows, "campaign").unique().to_pylist())
    choices = found & {asked} if asked else found if len(found) == 1 else found.intersection(likely)
    if found and len(choices) != 1:
        listed = ", ".join(map(repr, sorted(found)[:20]))
        raise InputError(
            f"{fields.table.name} has the campaigns {listed}; name one with --campaign"
        )
    return choices.pop() if found else None


class DecisionLog:
    """An `evaluation.batch.Log`. Making one reads ahead, where a row's fate depends on the rest."""

    def __init__(
        self,
        fields: Fields,
        outcomes: Outcomes,
        context: Sequence[str],
        *,
        campaign: str | None = None,
        slice_name: str | None = None,
        all_arms: int | None = None,
        timed: bool = False,
    ) -> None:
        """`all_arms` is the number of candidates where none are listed, if that is known."""
        self._fields, self._outcomes, self._context = fields, outcomes, context
        self._campaign, self._slice, self._timed = campaign, slice_name, timed
        self.left_out: Counter[str] = Counter()
        self.empty_fields = set(context)
        self._only_weighed = False
        for field in ["arm", *(["slice"] if slice_name else [])]:
            fields.require(field)
        for name in context:
            fields.require_context(name)
        if outcomes.can_be_open:
            outcomes.find_cutoff(self._chosen(outcomes.window_fields))
        self._only_explored = "slice" in fields and all(
            fields.equals(rows, "slice", "explore").all() for rows in self._chosen([])
        )
        # The engine's logs have this column even where impressions had no propensity.
        if "slice" in fields and "propensity" in fields and not self._only_explored:
            if any(has_propensity(fields, rows).any() for rows in self._chosen([])):
                self._only_weighed = True
            else:
                del fields.columns["propensity"]
        self._all_arms = all_arms or (self._count_arms() if self._only_explored else 0)

    def __call__(self) -> Iterator[Batch]:
        context = ["context", *(CONTEXT + it for it in self._context)] if self._context else []
        wanted = ["arm", "weight", *context, *self._outcomes.fields(self._timed)]
        used = waiting = 0
        for chosen in self._chosen(wanted):
            rows = only_rows(chosen, ~self._outcomes.still_open(chosen))
            used, waiting = used + len(rows.lines), waiting + len(chosen.lines) - len(rows.lines)
            if len(rows.lines):
                yield self._batch(rows)
        if waiting and not used:
            raise self._outcomes.nothing_closed(waiting)
        if not used and (self._slice or +self.left_out):
            reasons = [f"{count:,} rows {reason}" for reason, count in (+self.left_out).items()]
            cause = ", and ".join(reasons) or f"no row has the slice {self._slice!r}"
            raise InputError(f"{self._fields.table.name} has no decisions to evaluate: {cause}")
        self.left_out["are too recent for every window to have closed"] = waiting

    def _chosen(self, wanted: Sequence[str]) -> Iterator[Rows]:
        fields = self._fields
        self.left_out.clear()
        for rows in fields.batches([*_CHOOSING, *wanted]):
            for field, name in [("campaign", self._campaign), ("slice", self._slice)]:
                rows = only_rows(rows, fields.equals(rows, field, name)) if name else rows
            if "slice" in fields and len(rows.lines):
                fixed = not_drawn(fields, rows)
                self.left_out["were not drawn at random (fallback or a fixed arm)"] += fixed.sum()
                rows = only_rows(rows, ~fixed)
            if self._only_weighed and len(rows.lines):
                weighed = has_propensity(fields, rows)
                self.left_out["have no propensity"] += int((~weighed).sum())
                rows = only_rows(rows, weighed)
            if len(rows.lines):
                yield rows

    def _count_arms(self) -> int:
        names = (self._fields.names(rows, "arm").unique() for rows in self._chosen(["arm"]))
        return len({name for some in names for name in some.to_pylist()})

    def _batch(self, rows: Rows) -> Batch:
        fields = self._fields
        columns: dict[str, Any] = {"arm": fields.names(rows, "arm")}
        columns |= self._outcomes.columns(rows, self._timed) | fields.context(rows, self._context)
        self.empty_fields -= {
            it for it in self.empty_fields if mask(pc.is_valid(columns[CONTEXT + it])).any()
        }
        if "slice" in fields:
            columns["explored"] = fields.equals(rows, "slice", "explore")
        if "weight" in fields:
            columns["weight"] = weights = fields.numbers(rows, "weight")
            fields.check(rows, "weight", weights <= 0, "use a number above 0")
        if "candidates" in fields:
            columns["candidates"] = fields.candidates(rows)
        batch = Batch.of(columns)
        if "candidates" in fields:
            fields.check(rows, "arm", ~_offered(batch), "it is not among the row's candidates")
        if self._only_explored:
            return batch.with_column("propensity", 1 / batch.candidate_counts(self._all_arms))
        if "propensity" not in fields:
            return batch
        return batch.with_column("propensity", read_propensities(fields, rows))


def not_drawn(fields: Fields, rows: Rows) -> Flags:
    """Fallbacks, and rows in which an experiment's group gave the other candidates no chance."""
    fallback = fields.equals(rows, "slice", "fallback")
    if "propensity" not in fields:
        return fallback
    fixed = fields.equals(rows, "slice", "control")
    if "group" in fields:  # a challenger's fixed arm has the slice `policy`
        fixed = fixed | fields.equals(rows, "group", "challenger")
    fixed = fixed & (fields.numbers(rows, "propensity", 0) == 1)
    if fixed.any() and "candidates" in fields:
        fixed &= Batch.of({"candidates": fields.candidates(rows)}).candidate_counts(0) != 1
    return fallback | fixed


def has_propensity(fields: Fields, rows: Rows) -> Flags:
    return fields.numbers(rows, "propensity", np.inf) != np.inf


def read_propensities(fields: Fields, rows: Rows) -> Any:
    chances = fields.numbers(rows, "propensity", 0)
    wrong = (chances < _LEAST_PROPENSITY) | (chances > 1 + 1e-6)
    fields.check(rows, "propensity", wrong, _PROPENSITY_REMEDY)
    return chances


def _offered(batch: Batch) -> Flags:
    pairs, like = batch.distinct(["arm", "candidates"])
    codes, offers = pairs.offers()
    listed = zip(pairs["arm"], (offers[code] for code in codes), strict=True)
    return np.array([offer is None or arm in offer for arm, offer in listed])[like]
