"""A log's rows as the statistics of experiments need them. They are held in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from engine.errors import InputError
from engine.files.table import Rows
from engine.offline.fields import Fields, only_rows
from engine.offline.logs import has_propensity, not_drawn, read_propensities
from engine.offline.outcomes import Outcomes as Rewards
from evaluation.batch import Batch
from evaluation.experiments.comparison import Contest
from evaluation.experiments.outcomes import Outcomes
from evaluation.experiments.strata import balancing_weights, spans
from policies.arrays import Flags, Floats, Ints, sum_by
from policies.settings import HOUR_MS

_MAX_STRATA = 200


def read_trial(
    fields: Fields, rewards: Rewards | None, context: Sequence[str], campaign: str | None = None
) -> Batch:
    """Without fallbacks, nor open windows unless the log gives their `maturity`."""
    for name in context:
        fields.require_context(name)

    def chosen(rows: Rows) -> Rows:
        if campaign and "campaign" in fields:
            rows = only_rows(rows, fields.equals(rows, "campaign", campaign))
        if "slice" in fields:
            rows = only_rows(rows, ~fields.equals(rows, "slice", "fallback"))
        return rows

    waits = rewards is not None and rewards.can_be_open and "maturity" not in fields
    if rewards and waits:
        each = map(chosen, fields.batches(["campaign", "slice", *rewards.window_fields]))
        rewards.find_cutoff(rows for rows in each if len(rows.lines))
    batches, seen = [], 0
    for rows in map(chosen, fields.batches(fields.columns)):
        seen += len(rows.lines)
        if rewards and waits and len(rows.lines):
            rows = only_rows(rows, ~rewards.still_open(rows))
        if len(rows.lines):
            batches.append(_batch(fields, rows, rewards, context))
    if rewards and seen and not batches:
        raise rewards.nothing_closed(seen)
    if not batches:
        raise InputError(f"{fields.table.name} has no decisions")
    batch = Batch.joined(batches)
    if len(campaigns := batch.labels("campaign")[1]) > 1:
        raise InputError(
            f"{fields.table.name} has the campaigns {campaigns[:20]}; keep the rows of one"
        )
    return batch


def compared(batch: Batch, by: str) -> Batch:
    """The rows on which arms, or groups, can be compared. What is compared becomes `arm`."""
    if by == "group":
        unused = {"propensity", "candidates"}.intersection(batch.table.column_names)
        batch = Batch(batch.table.drop_columns(list(unused)))
        codes, groups = batch.labels("group")
        named = np.array([bool(it) for it in groups])[codes]
        return batch.with_column("arm", batch.table["group"].combine_chunks()).take(named)
    if "slice" not in batch:
        return batch
    if batch.labels("slice")[1] == ["explore"]:
        arms = len(batch.labels("arm")[1])
        return batch.with_column("propensity", 1 / batch.candidate_counts(arms))
    if "propensity" not in batch:
        return batch
    if (missing := np.isnan(batch["propensity"])).all():
        return Batch(batch.table.drop_columns(["propensity"]))
    return batch.take(~(missing | batch["fixed"]))


def users_of(batch: Batch) -> Ints:
    """A row with no user is a person of its own."""
    codes, names = batch.labels("user")
    known = np.array([bool(name) for name in names])[codes]
    return np.where(known, codes, len(names) + np.arange(len(batch)))


def contest_of(batch: Batch, limit: int | None = None) -> Contest:
    """Of the busiest names. Any two meet on the requests for which both were candidates."""
    codes, everyone = batch.labels("arm")
    busiest = np.argsort(-np.bincount(codes), kind="stable")[:limit]
    names = tuple(sorted(everyone[code] for code in busiest))
    batch = batch.take(np.isin(codes, busiest))
    shown, users, stratum = batch.arm_indexes(names), users_of(batch), _strata(batch)
    rewards, chances, maturity = batch["reward"], batch.get("propensity"), batch.get("maturity")
    distinct, offer = batch.distinct(["candidates"])
    eligible, size = distinct.eligible(names), (int(stratum.max()) + 1) * len(names)
    counts = sum_by(stratum * len(names) + shown, rewards * 0 + 1, size).reshape(-1, len(names))
    serving = spans(counts) if "candidates" not in batch else np.ones_like(counts, bool)
    rows_of = np.split(np.argsort(shown, kind="stable"), counts.sum(0).cumsum().astype(int)[:-1])

    def among(chosen: Sequence[int]) -> Outcomes:
        rows = np.concatenate([rows_of[it] for it in chosen])
        place = np.repeat(np.arange(len(chosen)), [len(rows_of[it]) for it in chosen])
        kept = _all_of(eligible, chosen)[offer[rows]]
        # Many arms are seldom all candidates at once. Only standings ask for more than two.
        kept |= len(chosen) > 2 and kept.mean() < 0.5
        kept &= _all_of(serving, chosen)[stratum[rows]]
        rows, place = rows[kept], place[kept]
        if chances is None:
            cells = stratum[rows] * len(chosen) + place
            met = np.bincount(cells, minlength=len(counts) * len(chosen)) * 1.0
            weights = balancing_weights(met.reshape(len(counts), -1)).ravel()[cells]
            rows, place, weights = (it[weights > 0] for it in (rows, place, weights))
        return Outcomes.of(
            [names[it] for it in chosen],
            place,
            rewards[rows],
            1 / weights if chances is None else chances[rows],
            np.unique(users[rows], return_inverse=True)[1],
            None if maturity is None else maturity[rows],
        )

    # An arm that has left would confine the rest to the time before it did.
    recent = counts[-max(len(counts) // 4, 1) :].any(0) & serving.any(0)
    rivals = np.flatnonzero(recent if recent.any() else counts.any(0)).tolist()
    return Contest(names, counts.sum(0).astype(int).tolist(), among, rivals)


def _all_of(flags: Flags, chosen: Sequence[int]) -> Flags:
    return np.logical_and.reduce(flags[:, chosen], axis=1)


def _strata(batch: Batch) -> Ints:
    if "ts" not in batch:
        return np.zeros(len(batch), np.int64)
    hours = batch["ts"] // HOUR_MS
    distinct, like = np.unique(hours, return_inverse=True)
    return like // -(-len(distinct) // _MAX_STRATA)


def _batch(fields: Fields, rows: Rows, rewards: Rewards | None, context: Sequence[str]) -> Batch:
    read: dict[str, Any] = dict(fields.context(rows, context))
    read |= rewards.columns(rows, timed=False) if rewards else {}
    texts = ("user", "campaign", "group", "slice")
    read |= {it: fields.text(rows, it).cast(pa.string()) for it in texts if it in fields}
    if "arm" in fields:
        read["arm"] = fields.names(rows, "arm")
    if "ts" in fields:
        read["ts"] = fields.times(rows, "ts", required=True)
    if "propensity" in fields:
        read["propensity"] = _propensities(fields, rows)
    if "slice" in fields:
        read["fixed"] = not_drawn(fields, rows)
    if "candidates" in fields:
        read["candidates"] = fields.candidates(rows)
    if "maturity" in fields:
        read["maturity"] = shares = fields.numbers(rows, "maturity")
        fields.check(rows, "maturity", (shares < 0) | (shares > 1), "use a share from 0 to 1")
    return Batch.of(read)


def _propensities(fields: Fields, rows: Rows) -> Floats:
    """NaN for an impression that had none, which only the engine's logs, with a slice, may show."""
    given = has_propensity(fields, rows) | ("slice" not in fields)
    chances = np.full(len(given), np.nan)
    if given.any():
        chances[given] = read_propensities(fields, only_rows(rows, given))
    return chances
