"""Reads, edits and writes campaigns, so that no change undoes another. No worker need be alive."""

import secrets
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from engine.backend import Backend
from engine.campaigns import Campaign, parse_campaign
from engine.campaigns.setting import Setting
from engine.operations.answers import Answer, answer, campaign_name
from engine.operations.edits import Edit
from engine.operations.records import Desired, read_change, write_record
from engine.stages.accepted import CAMPAIGN
from state.lock import try_lock
from streams.errors import StreamError
from streams.log import Log, latest

MAX_ATTEMPTS = 10
TURN_SECONDS = 60
KAFKA_PATIENCE_SECONDS = 2.0
EMBEDDED_PATIENCE_SECONDS = 0.3  # short, since there it is usual to have no worker running


@dataclass(frozen=True)
class Outcome:
    before: Desired
    after: Desired


class Desk:
    def __init__(
        self, backend: Backend, log: Log, by: str | None = None, comment: str | None = None
    ) -> None:
        self._backend = backend
        self._log = log
        self._note = read_change("", {"change": {"by": by, "comment": comment}})

    def campaigns(self) -> dict[str, Campaign]:
        """Those in effect once a worker has answered every record."""
        names = set(map(campaign_name, latest(self._log, self._backend.topics.campaigns)))
        specs = {name: it.spec for name, it in self._standing(names).items()}
        return {name: parse_campaign(name, spec) for name, spec in specs.items() if spec}

    def preview(self, edits: Mapping[str, Edit]) -> dict[str, Outcome]:
        return _outcomes(edits, self._standing(edits))

    def submit(self, edits: Mapping[str, Edit]) -> dict[str, Outcome]:
        """Returns once each change is stored where a worker is bound to accept it."""
        done: dict[str, Outcome] = {}
        with self._turn():
            standing = self._standing(edits)
            for _ in range(MAX_ATTEMPTS):
                outcomes = _outcomes(edits, standing)
                done |= outcomes
                ids = self._write(outcomes, standing)
                standing = self._standing(ids)
                edits = {
                    name: edits[name] for name, id_ in ids.items() if _lost(standing[name], id_)
                }
                if not edits:
                    return done
        raise StreamError(f"others keep changing {', '.join(edits)}; try again in a moment")

    def taken_promptly(self) -> bool:
        """Whether a worker takes every record within the time that a live one needs."""
        topic = self._backend.topics.campaigns
        patience = KAFKA_PATIENCE_SECONDS if self._backend.kafka else EMBEDDED_PATIENCE_SECONDS
        deadline = time.monotonic() + patience
        while self._log.lag([topic])[topic.name]:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True

    def _write(self, outcomes: dict[str, Outcome], standing: dict[str, Answer]) -> dict[str, str]:
        """Returns the id of each record that could be refused, which a tombstone cannot."""
        ids: dict[str, str] = {}
        records = {}
        for name, outcome in outcomes.items():
            # Writing the same state again is what clears a refusal.
            if outcome.after != outcome.before or standing[name].refused:
                id_, based_on = secrets.token_hex(6), standing[name].revision
                change = msgspec.structs.replace(self._note, id=id_, based_on=based_on)
                records[name.encode()] = write_record(outcome.after, change)
                ids |= {name: id_} if outcome.after.spec else {}
        if records:
            self._log.append(self._backend.topics.campaigns, [*records.values()], [*records])
        return ids

    def _standing(self, names: Collection[str]) -> dict[str, Answer]:
        """The workers' last answers, and what they will say of the records that follow."""
        if not names:
            return {}
        topics = self._backend.topics
        stored = latest(self._log, topics.accepted)
        answers = {
            name: msgspec.json.decode(stored.get(_place(name), b"{}"), type=Answer)
            for name in names
        }
        for chunk in self._log.read(topics.campaigns):
            for key, value, offset in zip(chunk.keys, chunk.values, chunk.offsets(), strict=True):
                name = campaign_name(key)
                if name in answers and offset >= answers[name].answered:
                    answers[name] = answer(name, answers[name], value, offset, 0)
        return answers

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """The embedded log compacts at once, which would hide a lost race: so writers queue."""
        if self._backend.kafka:
            yield
            return
        deadline = time.monotonic() + TURN_SECONDS
        while not (lock := try_lock(self._backend.data / "changes")):
            if time.monotonic() > deadline:
                raise StreamError(f"another command is still changing {self._backend.data}")
            time.sleep(0.02)
        with lock:
            yield


def _place(name: str) -> bytes:
    return CAMPAIGN + Setting("a campaign's name", name).name().encode()


def _outcomes(edits: Mapping[str, Edit], standing: Mapping[str, Answer]) -> dict[str, Outcome]:
    return {
        name: Outcome(standing[name].desired, edit(name, standing[name].desired))
        for name, edit in edits.items()
    }


def _lost(standing: Answer, id_: str) -> bool:
    """A receipt that later ones have pushed out may be a refusal, and edits are safe to redo."""
    return not any(it.accepted for it in standing.receipts if it.id == id_)
