"""Owns campaigns' tallies, has them refitted, and publishes their policies and status."""

from collections import deque
from dataclasses import astuple
from functools import cached_property
from itertools import count
from operator import sub
from typing import NamedTuple

import pyarrow as pa

from engine import metrics
from engine.attribution.tallying import CAMPAIGN_TALLY_SCHEMA
from engine.campaigns import Campaign
from engine.experiments.findings import withdrawal_of
from engine.experiments.measures import MEASURE_SCHEMA, Measures
from engine.experiments.watch import Watches
from engine.learning import Fit, needs_refit
from engine.operations.answers import Answer
from engine.stages import blocks
from engine.stages.accepted import Accepted
from engine.stages.editions import Facts, Hold, edition, refit
from engine.stages.journal import Journal
from engine.stages.loans import Loans
from engine.stages.messages import Advance, Loan
from engine.stages.publisher import Edition, Publisher
from engine.stages.refits import Refits
from engine.stages.resets import Resets
from engine.stages.stored import Stored
from engine.stages.versions import Versions
from engine.topics import Topics
from policies.settings import MINUTE_MS, Progress
from policies.tallies import Tallies
from state import columns
from state.hashing import lanes_of
from streams.pace import Pace
from streams.stage import Batch, Outbox, Seat, Stage

# A campaign with no new events is refitted as its cohorts age by this much.
AGEING_MS = 10 * MINUTE_MS
# Finished refits wait for others, to share their two commits: urgent ones for at most this long.
HARVEST_MS = 200


class _Result(NamedTuple):
    ticket: int
    facts: Facts
    urgent: bool
    outcome: tuple[Fit | None, Edition] | Exception


class Learn(Stage):
    def __init__(
        self, seat: Seat, topics: Topics, accepted: Accepted, refits: Refits, pace: Pace
    ) -> None:
        self._pace = pace
        self._seat = seat
        self._topics = topics
        self._accepted = accepted
        self._refits = refits
        self._versions = Versions(seat.table)
        self._holds: dict[str, Hold] = {}
        self._publisher = Publisher(seat.table, topics, self._versions)
        self._loans = Loans(seat.table)
        self._watches = Watches(seat.table)
        self._advances = Stored(seat.table, b"progress", dict[int, Progress])
        self._progress = self._least_progress()
        self._fits: dict[str, tuple[Campaign, Fit]] = {}
        self._asked_at: dict[str, tuple[int, ...]] = {}
        self._tickets = count(1)
        self._awaited: dict[str, int] = {}  # the latest ticket of each refit that is out
        self._harvested: dict[str, int] = {}
        self._results: deque[_Result] = deque()
        self._revision = -1
        self._stepped_ms = 0
        self._hurried = False

    @cached_property
    def _journal(self) -> Journal[Tallies]:
        """Loaded at the first step, when the campaigns are known."""
        return Journal(self._seat.table, self._seat.partition, self._accepted.campaigns, Tallies)

    @cached_property
    def _measures(self) -> Journal[Measures]:
        seat = self._seat
        return Journal(seat.table, seat.partition, self._accepted.campaigns, Measures, b"m")

    @cached_property
    def _resets(self) -> Resets:
        return Resets(self._seat.table, self._seat.partition, self._accepted.campaigns)

    def due(self, now_ms: int, at_end: bool, hurry: bool) -> bool:
        if self._publisher.queued or self._revision != self._accepted.revision:
            return True
        if hurry and not self._hurried:
            return True
        if not self._results:
            return False
        if len(self._results) >= len(self._awaited):
            return True
        pressing = any(it.urgent for it in self._results.copy())  # other threads append
        return now_ms >= self._stepped_ms + (HARVEST_MS if pressing else self._pace.period_ms)

    def busy(self) -> bool:
        unseen = self._revision != self._accepted.revision
        return bool(self._awaited or self._publisher.queued or unseen or not self._hurried)

    def close(self) -> None:
        for name in self._awaited:
            self._refits.cancel(name)

    def step(self, batch: Batch, out: Outbox) -> None:
        # Only what an earlier step committed: an aborted batch must never steer traffic.
        self._publisher.send(out, batch.now_ms)
        if batch.hurry:
            self._versions.keep_all_newest()
        # Before the tallies are taken, so that a reset spares those that came after it.
        changed = self._obey(batch.now_ms)
        stale = self._take([value for value in batch.records.values if value])
        self._harvest(batch.now_ms)
        reconfigured = self._reconfigure(changed)
        stale |= self._aged(0 if batch.hurry else AGEING_MS)
        if batch.hurry and not self._hurried:
            stale |= self._awaited.keys()
        for name in sorted(stale | reconfigured):
            self._request(name, batch.hurry or name in reconfigured)
        self._lend(stale | reconfigured, out)
        self._journal.compact()
        self._measures.compact()
        self._resets.journal.compact()
        self._stepped_ms, self._hurried = batch.now_ms, batch.hurry

    def _take(self, values: list[bytes]) -> set[str]:
        """Returns the campaigns with news."""
        received = [blocks.unpack(value, Advance | Loan) for value in values]  # type: ignore[arg-type]
        rows, measures = (
            columns.concat([it.rows for it in received if it.rows and it.rows.schema == kind], kind)
            for kind in (CAMPAIGN_TALLY_SCHEMA, MEASURE_SCHEMA)
        )
        changed = set()
        if len(rows):
            changed = self._journal.add(rows)
            self._resets.add(rows)
        if len(measures):
            changed |= self._measures.add(measures) & self._accepted.campaigns.keys()
        for header, _ in received:
            if isinstance(header, Advance):
                self._advances.value[header.partition] = header.progress
            elif header and self._loans.receive(header):
                campaigns = self._accepted.campaigns.values()
                changed |= self._ours(
                    [it.name for it in campaigns if it.prior_campaign == header.campaign]
                )
        self._advances.save()
        self._progress = self._least_progress()
        return changed

    def _least_progress(self) -> Progress:
        advances = self._advances.value.values()
        if len(advances) < self._seat.partitions[self._topics.blocks.name]:
            return Progress()
        return Progress(*map(min, zip(*map(astuple, advances), strict=True)))

    def _aged(self, by_ms: int) -> set[str]:
        now = astuple(self._progress)
        return {name for name, then in self._asked_at.items() if max(map(sub, now, then)) > by_ms}

    def _obey(self, now_ms: int) -> set[str]:
        """Takes in resets and holds. Returns the campaigns whose records have changed."""
        if self._revision == self._accepted.revision:
            return set()
        revisions = self._accepted.revisions
        names = self._ours([name for name in revisions if revisions[name] > self._revision])
        if self._revision < 0:
            names |= self._journal.tallies.keys() | self._publisher.published.keys()
        self._revision = self._accepted.revision
        for name in names:
            reset_ms = self._answer(name).controls.reset
            if self._resets.obey(name, reset_ms, self._journal.tallies.get(name)):
                self._fits.pop(name, None)
                self._harvested[name] = next(self._tickets)  # refits that are out know too much
                self._awaited.pop(name, None)
            if campaign := self._accepted.campaigns.get(name):
                self._watches.follow(campaign, self._journal.tallies.get(name), now_ms)
            # What served before a change is what people most often want back.
            self._versions.keep_newest(name)
            self._hold(name)
        return names

    def _hold(self, name: str) -> None:
        controls, versions = self._answer(name).controls, self._versions
        if not controls.holds:
            versions.release(name)
        elif controls.rollback:
            versions.hold(name, controls.rollback)
        if controls.holds and versions.held(name) is None:
            versions.hold(name, None)
        if version := versions.held(name):
            self._holds[name] = Hold(version, versions.document(name, version))
        else:
            self._holds.pop(name, None)

    def _reconfigure(self, names: set[str]) -> set[str]:
        """Republishes at once where the last fit still suits. Returns those that need a new one."""
        unfitted = set()
        for name in sorted(names):
            if fitted := self._suitable_fit(name):
                self._publisher.reserve(name, edition(self._facts(name), fitted))
            else:
                unfitted.add(name)
        return unfitted

    def _request(self, name: str, urgent: bool) -> None:
        facts, earlier = self._facts(name), self._suitable_fit(name)
        ticket = self._awaited[name] = next(self._tickets)
        if facts.campaign:
            self._asked_at[name] = astuple(facts.progress)
        else:
            self._asked_at.pop(name, None)

        def job() -> None:
            try:
                self._results.append(_Result(ticket, facts, urgent, refit(facts, earlier)))
            except Exception as error:
                self._results.append(_Result(ticket, facts, urgent, error))

        self._refits.request(name, job, urgent)

    def _harvest(self, now_ms: int) -> None:
        while self._results:
            ticket, facts, _, outcome = self._results.popleft()
            if isinstance(outcome, Exception):
                raise outcome
            name, (fitted, result) = facts.name, outcome
            if ticket < self._harvested.get(name, 0):
                continue
            self._harvested[name] = ticket
            if self._awaited.get(name) == ticket:
                del self._awaited[name]
            if facts.campaign and fitted:
                self._fits[name] = facts.campaign, fitted
                metrics.observe_delay(now_ms, facts.progress)
            if name not in self._holds and self._answer(name).controls.holds:
                self._hold(name)  # it was frozen before it had a version to hold
            if (current := self._suitable_fit(name)) and (withdrawal := withdrawal_of(current)):
                self._watches.withdraw(name, withdrawal)
            now = self._facts(name)
            if (now.answer, now.held, now.watch) == (facts.answer, facts.held, facts.watch):
                self._publisher.reserve(name, result)
            elif fitted := self._suitable_fit(name):
                # It changed meanwhile, and an arm that was paused must not come back.
                self._publisher.reserve(name, edition(now, fitted))

    def _lend(self, changed: set[str], out: Outbox) -> None:
        borrowers = [it for it in self._accepted.campaigns.values() if it.prior_campaign]
        for borrower, lane in zip(
            borrowers, self._lanes([it.name for it in borrowers]), strict=True
        ):
            source = str(borrower.prior_campaign)
            if tallies := self._journal.tallies.get(source):
                for loan in self._loans.lend(source, lane, tallies, source in changed):
                    out.send(self._topics.tallies.name, lane, blocks.pack(loan, None))

    def _facts(self, name: str) -> Facts:
        campaign = self._accepted.campaigns.get(name)
        source = (campaign and campaign.prior_campaign) or ""
        return Facts(
            name,
            campaign,
            self._answer(name),
            self._journal.tallies.get(name),
            self._resets.journal.tallies.get(name),
            self._holds.get(name),
            self._loans.borrowed.get(source),
            self._accepted.campaigns.get(source),
            self._progress,
            self._measures.tallies.get(name),
            self._watches.get(name),
            overflow=name == self._journal.others,
        )

    def _answer(self, name: str) -> Answer:
        return self._accepted.answers.get(name) or Answer()

    def _suitable_fit(self, name: str) -> Fit | None:
        campaign, found = self._accepted.campaigns.get(name), self._fits.get(name)
        return found[1] if campaign and found and not needs_refit(found[0], campaign) else None

    def _lanes(self, names: list[str]) -> list[int]:
        lanes = self._seat.partitions[self._topics.tallies.name]
        return lanes_of(pa.array(names, pa.string()), lanes).tolist()

    def _ours(self, names: list[str]) -> set[str]:
        lanes = self._lanes(names)
        return {
            name for name, lane in zip(names, lanes, strict=True) if lane == self._seat.partition
        }
