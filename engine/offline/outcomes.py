"""A log's rewards, and how much of the log is old enough to have them all."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.errors import InputError
from engine.files.columns import only
from engine.files.table import Rows
from engine.offline.fields import Fields
from policies.arrays import Flags
from policies.settings import Goal, Progress

_GOAL_FIELDS = {
    "clicks": "clicked",
    "conversions": "converted",
    "value": "value",
    "profit": "value",
}
_ARRIVALS = {"click_ts": "clicked", "conversion_ts": "converted"}


class Outcomes:
    """The reward is the `reward` column, or else the engine's own column for the goal."""

    def __init__(
        self, fields: Fields, goal: Goal, horizon_ms: int | None, progress: Progress | None
    ) -> None:
        self._fields, self._horizon_ms, self._progress = fields, horizon_ms, progress
        own = "reward" not in fields and _GOAL_FIELDS[goal] in fields
        self.goal = goal if own else None
        self._reward = _GOAL_FIELDS[goal] if own else "reward"
        fields.require(self._reward)
        if self.goal == "profit":
            fields.require("cost")
        outcome = "click" if goal == "clicks" else "conversion"
        self._arrival = f"{outcome}_ts" if own else "reward_ts"
        # A late click lengthens the conversion window, so that waits for both.
        closes = dict.fromkeys(["click_closes", f"{outcome}_closes"] if own else [])
        # An export's `open` is for its campaign's goal, which may not be the one asked for.
        if own and f"{outcome}_open" in fields:
            fields.columns["open"] = fields.columns[f"{outcome}_open"]
        self._closes = [it for it in closes if it in fields and (progress or "open" not in fields)]
        if horizon_ms is not None:
            fields.require("ts")
            fields.require(self._arrival)
        self.can_be_open = bool(self._closes) or "open" in fields or horizon_ms is not None
        self.window_fields = ["ts", "open", self._arrival, *self._closes] * self.can_be_open
        self.cutoff_ms = math.inf

    @property
    def delayed(self) -> bool:
        return "ts" in self._fields and self._arrival in self._fields

    def fields(self, timed: bool) -> list[str]:
        arrivals = ["ts", self._arrival, *_ARRIVALS, *_ARRIVALS.values(), "value"]
        cost = ["cost"] if self.goal == "profit" else []
        return [self._reward, *cost, *self.window_fields, *(arrivals if timed else ())]

    def find_cutoff(self, batches: Iterable[Rows]) -> None:
        """Everything from the first open window on is left out.

        Leaving out only the open rows would be biased: a click keeps its row open for longer.
        """
        fields, latest_ms = self._fields, 0
        if "ts" not in fields:
            return
        # Without the feeds' progress, the log's last moment is known only at its end.
        closing: list[tuple[Any, Any]] = []
        for rows in batches:
            ts = fields.times(rows, "ts", required=True).to_numpy()
            arrival = (
                fields.times(rows, self._arrival) if self._arrival in fields else pa.array([0])
            )
            latest_ms = max(latest_ms, int(ts.max()), pc.max(arrival).as_py() or 0)
            is_open = self._marked_open(rows)
            for field in self._closes:
                closes = fields.times(rows, field, required=True).to_numpy()
                if self._progress:
                    is_open = is_open | (closes >= self._read_until(field, self._progress))
                else:
                    closing.append((ts[closes > latest_ms], closes[closes > latest_ms]))
            if is_open.any():
                self.cutoff_ms = min(self.cutoff_ms, int(ts[is_open].min()))
        for ts, closes in closing:
            if (closes > latest_ms).any():
                self.cutoff_ms = min(self.cutoff_ms, int(ts[closes > latest_ms].min()))
        if self._horizon_ms is not None:
            until = self._read_until(self._arrival, self._progress) if self._progress else latest_ms
            known = self.cutoff_ms if self._closes or "open" in fields else -math.inf
            self.cutoff_ms = max(known, until - self._horizon_ms)

    def still_open(self, rows: Rows) -> Flags:
        if "ts" in self._fields and math.isfinite(self.cutoff_ms):
            return self._fields.times(rows, "ts", required=True).to_numpy() >= self.cutoff_ms
        return self._marked_open(rows)

    def columns(self, rows: Rows, timed: bool) -> dict[str, Any]:
        """`reward`; and if `timed`, when each outcome arrived."""
        columns = self._outcomes(rows, timed)
        if self.goal != "profit":
            return columns
        costs = self._fields.numbers(rows, "cost", 0)
        self._fields.check(rows, "cost", np.abs(costs) > 1e12, "that is too large for a cost")
        return columns | {"reward": columns["reward"] - costs, "cost": costs}

    def _outcomes(self, rows: Rows, timed: bool) -> dict[str, Any]:
        fields = self._fields
        rewards = fields.numbers(rows, self._reward, 0 if self._reward == "value" else None)
        fields.check(rows, self._reward, np.abs(rewards) > 1e15, "that is too large for a reward")
        if "ts" not in fields or not (timed or self._horizon_ms is not None):
            return {"reward": rewards}
        ts = fields.times(rows, "ts", required=True)
        arrival = self._arrived(rows, self._arrival, rewards != 0, ts)
        if self._horizon_ms is not None:
            rewards = rewards * (
                pc.subtract(arrival, ts).fill_null(0).to_numpy() <= self._horizon_ms
            )
        columns = {"reward": rewards, "ts": ts, "reward_ts": only(arrival, rewards != 0)}
        if timed and self.goal and all(it in fields for it in _ARRIVALS.values()):
            for time, flag in _ARRIVALS.items():
                columns[time] = self._arrived(rows, time, fields.numbers(rows, flag) != 0, ts)
            columns["value"] = (
                fields.numbers(rows, "value", 0) if "value" in fields else 0 * rewards
            )
        return columns

    def nothing_closed(self, rows: int) -> InputError:
        return InputError(
            f"{self._fields.table.name}: the windows of all {rows:,} decisions are still open, and "
            "an open window is not a miss. Wait, or count only quick outcomes, as in --horizon 10m"
        )

    def _arrived(self, rows: Rows, field: str, happened: Flags, ts: pa.Array) -> pa.Array:
        if field not in self._fields:
            return only(ts, happened)
        times = self._fields.times(rows, field)
        lacking = happened & times.is_null().to_numpy(zero_copy_only=False)
        self._fields.check(rows, field, lacking, "a row with an outcome needs its time")
        return only(pc.max_element_wise(times, ts), happened)

    def _marked_open(self, rows: Rows) -> Flags:
        if "open" not in self._fields:
            return np.zeros(len(rows.lines), bool)
        return self._fields.numbers(rows, "open", 0) != 0

    @staticmethod
    def _read_until(field: str, progress: Progress) -> int:
        return progress.clicks_ms if field.startswith("click") else progress.conversions_ms
