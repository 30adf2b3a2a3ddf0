"""A campaign as a player in a world."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from banditstream import Client
from banditstream.values import exposure, with_seen
from engine.campaigns import Campaign
from engine.campaigns.experiment import CHALLENGER, CONTROL, MAIN
from engine.learning import Fit, Progress, campaign_status, fit, policy_document
from evaluation.worlds import Choices, Decisions, News, Requests, World
from evaluation.worlds.play import NO_ARM
from evaluation.worlds.world import CLICK_DELAY_MS
from policies.arrays import Ints
from policies.settings import MINUTE_MS
from policies.tallies import TALLY_SCHEMA, Tallies

_GROUPS = ("", MAIN, CONTROL, CHALLENGER)
_NOTHING = "\0"
"""The client's default arm. No campaign can have an arm of this name."""


class Learner:
    """Hears a world's news as the tally rows that attribution would give."""

    def __init__(self, campaign: Campaign, world: World) -> None:
        self.campaign, self.tallies, self.progress = campaign, Tallies(), Progress()
        cells = [_cell(campaign, context) for context in world.contexts]
        distinct, self._cell_of = np.unique(cells, return_inverse=True)
        names = (world.arms, distinct.tolist(), ["policy", "explore"], _GROUPS)
        self._codes = {cell: code for code, cell in enumerate(names[1])}
        self._worn_cells = np.full(world.steps * world.requests if campaign.fatigue else 0, -1)
        self.groups = np.zeros(world.steps * world.requests, np.int8)
        """Of each request, as places in `_GROUPS`."""
        costs = np.broadcast_to(world.costs, (len(world.contexts), len(world.arms)))
        self._cost_micros = np.rint(costs * 1e6).astype(np.int64)
        self._dictionaries = [pa.array(it, pa.string()) for it in names]

    def note_exposure(self, numbers: Ints, contexts: Iterable[Mapping[str, Any]]) -> None:
        """Takes the contexts of these requests' impressions, which depend on the arm shown."""
        cells, codes = (_cell(self.campaign, it) for it in contexts), self._codes
        self._worn_cells[numbers] = [codes.setdefault(cell, len(codes)) for cell in cells]
        self._dictionaries[1] = pa.array(list(codes), pa.string())

    def hear(self, news: News) -> None:
        click_ms = np.where(news.conversion_was_clicked, CLICK_DELAY_MS, -1)
        value = np.rint(news.values * 1e6).astype(np.int64)
        changes = [
            self._rows(news.served, 1),
            self._rows(news.clicked, -1),
            self._rows(news.clicked, 1, CLICK_DELAY_MS),
            self._rows(news.converted, -1, click_ms),
            self._rows(news.converted, 1, click_ms, news.conversion_delays_ms, value),
        ]
        columns = np.hstack(changes)
        labels = [
            pa.DictionaryArray.from_arrays(codes.astype(np.int32), dictionary)
            for codes, dictionary in zip(columns, self._dictionaries, strict=False)
        ]
        rows = pa.table([*labels, *columns[len(labels) :]], schema=TALLY_SCHEMA)
        arms, apart = self.campaign.arm_names, self.campaign.excluded_spans
        self.tallies = self.tallies.add(rows, news.now_ms, arms, apart, self.campaign.sampled)
        self.progress = Progress(news.now_ms, news.now_ms, news.now_ms)

    def fit(self) -> Fit:
        return fit(self.campaign, self.tallies, self.progress)

    def status(self) -> dict[str, Any]:
        return campaign_status(self.campaign.name, self.campaign, self.tallies, self.fit())

    def _rows(
        self,
        decisions: Decisions,
        sign: int,
        click_ms: Ints | int = -1,
        conversion_ms: Ints | int = -1,
        value_micros: Ints | int = 0,
    ) -> Ints:
        groups = self.groups[decisions.numbers]
        cells = self._cell_of[decisions.contexts]
        if self.campaign.fatigue:
            worn = self._worn_cells[decisions.numbers]
            cells = np.where(worn < 0, cells, worn)
        labels = (decisions.arms, cells, decisions.explored, groups)
        cohort_ms = decisions.ts // MINUTE_MS * MINUTE_MS
        cost = sign * self._cost_micros[decisions.contexts, decisions.arms]
        columns = np.broadcast_arrays(
            *labels, cohort_ms, click_ms, conversion_ms, value_micros, sign, cost
        )
        return np.stack(columns, dtype=np.int64)


class CampaignPlayer:
    def __init__(self, campaign: Campaign, world: World, seed: int) -> None:
        self.campaign, self.world, self.seed = campaign, world, seed
        self.learner = Learner(campaign, world)
        self.client = Client.from_documents()
        self._index = {name: index for index, name in enumerate(world.arms)} | {_NOTHING: NO_ARM}

    def choose(self, requests: Requests) -> Choices:
        world = self.world
        self.client.update(policy_document(self.campaign, self.learner.fit(), requests.step))
        candidates = None
        if not requests.candidates.all():
            offers, offer_of = np.unique(requests.candidates, axis=0, return_inverse=True)
            names = [tuple(world.arms[arm] for arm in np.flatnonzero(offer)) for offer in offers]
            candidates = [names[offer] for offer in offer_of.tolist()]
        contexts = [world.contexts[context] for context in requests.contexts.tolist()]
        if requests.seen is not None:
            counts = (dict(zip(world.arms, row, strict=True)) for row in requests.seen.tolist())
            contexts = list(map(with_seen, contexts, counts))
        chosen = self.client.choose_many(
            self.campaign.name,
            [f"{self.seed}-{number}" for number in requests.numbers.tolist()],
            contexts,
            candidates,
            ts=requests.ts,
            default=_NOTHING,
        )
        if self.campaign.fatigue:
            shown = zip(contexts, chosen.arms, strict=True)
            self.learner.note_exposure(
                requests.numbers, ({**it, **exposure(it, arm)} for it, arm in shown)
            )
        if self.campaign.experiment.groups:
            self.learner.groups[requests.numbers] = [
                _GROUPS.index(it or "") for it in chosen.groups
            ]
        return Choices(
            np.array([self._index[arm] for arm in chosen.arms]),
            np.array(chosen.propensities),
            np.array([name == "explore" for name in chosen.slices]),
        )

    def learn(self, news: News) -> None:
        self.learner.hear(news)


def _cell(campaign: Campaign, context: Mapping[str, str | float]) -> str:
    declared = {it.name: context[it.name] for it in campaign.tallied_fields if it.name in context}
    return orjson.dumps(declared, option=orjson.OPT_SORT_KEYS).decode()
