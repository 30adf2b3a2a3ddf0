"""A campaign as a learner to replay: the real tallies, fit, document and client."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import orjson
import pyarrow as pa

from banditstream.values import SEEN_PREFIX, as_number, exposure
from engine.campaigns import Campaign
from engine.errors import InputError
from engine.events.cells import cells_for
from engine.learning import Progress, fit, policy_document
from evaluation.batch import CONTEXT, Batch
from evaluation.errors import Unanswerable
from evaluation.offline.targets import DocumentTarget
from policies.arrays import Floats, Ints
from policies.settings import MINUTE_MS, VALUED_GOALS
from policies.tallies import TALLY_SCHEMA, Tallies


class CampaignLearner:
    """It starts with no data, and keeps what it learns: make a new one for each evaluation."""

    def __init__(self, campaign: Campaign) -> None:
        if campaign.shortlisted:
            raise InputError(
                f"{campaign.name} has too many combinations for a log to bear on each; "
                "evaluate its policy document, or use fewer options"
            )
        self._settings, self._tallies = campaign, Tallies()
        self._exposures = [SEEN_PREFIX + it for it in campaign.arm_names if campaign.fatigue]
        self._policy = self._fitted(Progress())
        self._late = 0
        self._not_numbers: dict[str, str] = {}
        self.campaign = campaign.name
        self.named_goal = campaign.goal if campaign.goal_named else None
        self.arms, self.scheduled = self._policy.arms, self._policy.scheduled
        self.fields = sorted(
            {*self._policy.fields, *self._exposures, *(it.name for it in campaign.context)}
        )

    def probabilities(self, batch: Batch) -> Floats:
        return self._policy.probabilities(batch)

    def marked(self, served: Batch, rng: np.random.Generator) -> Batch:
        explored = np.zeros(len(served), bool)
        if self._settings.sampled and len(served):
            chances = self.probabilities(served)
            own = chances[np.arange(len(served)), served.arm_indexes(self.arms)]
            explored = rng.random(len(own)) * own * (chances > 0).sum(1) < self._settings.explore
        return served.with_column("explored", explored)

    def learn(self, before: Batch, after: Batch, now_ms: int) -> None:
        if "click_ts" not in after:
            # With no clicks in the log, every conversion looks like a view-through.
            windows = self._settings.windows
            windows = replace(windows, view_ms=windows.conversion_ms)
            self._settings = replace(self._settings, windows=windows)
        for batch, sign in [(before, -1), (after, 1)]:
            if len(batch):
                rows, sampled = self._rows(batch, sign), self._settings.sampled
                self._tallies = self._tallies.add(rows, now_ms, self.arms, sampled=sampled)
        self._policy = self._fitted(Progress(now_ms, now_ms, now_ms))

    def blind_spots(self) -> Iterator[str]:
        """What the log told it, and its settings made it ignore."""
        if self._late:
            yield (
                f"did not count {self._late:,} outcomes that came after its window; "
                "check its `goal` and `windows`"
            )
        for field, value in self._not_numbers.items():
            yield f"takes {field} for a number, so values such as {value!r} were missing to it"

    def _fitted(self, progress: Progress) -> DocumentTarget:
        fitted = fit(self._settings, self._tallies, progress)
        return DocumentTarget(policy_document(self._settings, fitted, 1))

    def _rows(self, batch: Batch, sign: int) -> pa.Table:
        size, explored = len(batch), batch.get("explored")
        slices = np.where(
            np.zeros(size, bool) if explored is None else explored, "explore", "policy"
        )
        texts = (batch["arm"], self._cells(batch), slices, [""] * size)
        labels = [pa.array(it, pa.string()).dictionary_encode() for it in texts]
        cohorts = batch["ts"] // MINUTE_MS * MINUTE_MS
        paid = sign * np.rint(_costs(batch) * 1e6).astype(np.int64)
        clicks, conversions, values = self._outcomes(batch)
        by_clicks = self._settings.goal == "clicks"
        own = "click_ts" if by_clicks else "conversion_ts"
        arrived = ~np.isnan(batch[own if own in batch else "reward_ts"])
        self._late += sign * int((arrived & ((clicks if by_clicks else conversions) < 0)).sum())
        columns = [*labels, cohorts, clicks, conversions, values, np.full(size, sign), paid]
        return pa.table(columns, schema=TALLY_SCHEMA)

    def _cells(self, batch: Batch) -> pa.Array:
        names = [*(it.name for it in self._settings.context), *self._exposures]
        columns, fields = [CONTEXT + name for name in names], self._settings.tallied_fields
        examples, like = batch.distinct([*columns, "arm"] if self._exposures else columns)
        for name in (it.name for it in self._settings.context if it.numeric):
            texts = filter(None, examples.labels(CONTEXT + name)[1])
            if text := next((it for it in texts if as_number(it) is None), None):
                self._not_numbers.setdefault(name, text)
        cells = []
        for arm, *values in examples.keys(["arm", *columns]):
            context = dict(zip(names, values, strict=True))
            context |= exposure(context, arm)
            cells.append(
                cells_for(fields)[tuple(orjson.dumps(context.get(it.name)) for it in fields)]
            )
        return pa.array(cells).take(like)

    def _outcomes(self, batch: Batch) -> tuple[Ints, Ints, Ints]:
        """The delays of click and conversion, and the value, as this campaign would count them."""
        windows, goal, never = self._settings.windows, self._settings.goal, np.full(len(batch), -1)

        def delays(column: str, window_ms: Ints | int) -> Ints:
            waited = batch[column] - batch["ts"]
            return np.where(waited <= window_ms, waited, -1).astype(np.int64)

        own = "click_ts" in batch
        if not own and goal not in VALUED_GOALS and not np.isin(batch["reward"], (0, 1)).all():
            raise Unanswerable(f"its goal is {goal}, but rewards are not 0 or 1; use goal: value")
        if not own and goal == "clicks":
            return delays("reward_ts", windows.impression_ms), never, 0 * never
        clicks = delays("click_ts", windows.impression_ms) if own else never
        window_ms = np.where(clicks >= 0, windows.conversion_ms, windows.view_ms)
        conversions = delays("conversion_ts" if own else "reward_ts", window_ms)
        values = (batch["value"] if own else batch["reward"] + _costs(batch)) * (conversions >= 0)
        return clicks, conversions, np.rint(values * 1e6).astype(np.int64)


def _costs(batch: Batch) -> Floats:
    return batch["cost"] if "cost" in batch else np.zeros(len(batch))
