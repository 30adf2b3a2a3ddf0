"""The rule by which a record is accepted or refused. Workers and commands share it.

A record's revision is its offset plus one. A record that says which revision it was based on is
refused if a later one has been accepted, since its writer cannot have seen that.
"""

from dataclasses import replace

import msgspec

from engine.errors import InputError
from engine.events.schema import MAX_NAME_BYTES
from engine.operations.differences import describe, restraints_lifted
from engine.operations.records import (
    Change,
    Controls,
    Desired,
    Spec,
    decode_record,
    read_change,
    read_desired,
)

MAX_REASON_CHARACTERS = 2_000
RECEIPTS_KEPT = 8


class Receipt(msgspec.Struct, omit_defaults=True):
    """What became of one record."""

    revision: int
    at_ms: int
    accepted: bool
    changes: list[str] = []
    reason: str | None = None
    id: str | None = None
    by: str | None = None
    comment: str | None = None


class Answer(msgspec.Struct, omit_defaults=True):
    """A campaign as it stands after the records so far."""

    spec: Spec | None = None  # the last that was good
    refused: str | None = None  # why the latest was not
    controls: Controls = Controls()
    last_applied: Spec | None = None
    revision: int = 0  # of the last record accepted
    change: Change = Change()  # as that record gave it
    caution: str | None = None
    receipts: list[Receipt] = []  # the newest last

    @property
    def desired(self) -> Desired:
        return Desired(self.spec, self.controls, self.last_applied)

    @property
    def answered(self) -> int:
        return self.receipts[-1].revision if self.receipts else 0


def campaign_name(key: bytes | None) -> str:
    """Any key has a name, so that even a bad one can be refused in the status topic."""
    return (key or b"").decode(errors="backslashreplace")[: MAX_NAME_BYTES + 1]


def answer(name: str, last: Answer, value: bytes | None, offset: int, now_ms: int) -> Answer:
    stated = change = Change()
    revision, desired = offset + 1, Desired(None, last.controls)
    try:
        if value is not None:
            record = decode_record(value)
            stated = read_change(name, record)
            # An edited copy of the record in effect carries that one's `change`, not its own.
            change = Change() if stated == last.change and stated.id else stated
            _check_base(name, change, last, revision)
            desired = read_desired(name, record)
    except InputError as error:
        reason = str(error)[:MAX_REASON_CHARACTERS]
        receipt = Receipt(revision, now_ms, False, [], reason, change.id, change.by, change.comment)
        return msgspec.structs.replace(last, refused=reason, receipts=_kept(last, receipt))
    desired = _with_what_lasts(desired, last)
    lines = describe(last.desired, desired)
    receipt = Receipt(revision, now_ms, True, lines, None, change.id, change.by, change.comment)
    return Answer(
        spec=desired.spec,
        controls=desired.controls,
        last_applied=desired.last_applied,
        revision=revision,
        change=stated,
        caution=_caution(last, desired) if change.based_on is None else None,
        receipts=_kept(last, receipt),
    )


def _check_base(name: str, change: Change, last: Answer, revision: int) -> None:
    if change.based_on is None:
        return
    if change.based_on >= revision:
        raise InputError(
            f"{name}.change.based_on is {change.based_on}, which does not exist yet; "
            f"use the revision in its status, {last.revision}"
        )
    if change.based_on < last.revision:
        raise InputError(
            f"{name} was changed at revision {last.revision}, after the revision "
            f"{change.based_on} that this change is based on; read it again, and redo the change"
        )


def _with_what_lasts(desired: Desired, last: Answer) -> Desired:
    """Leaving out `reset` brings back nothing that was forgotten."""
    reset = desired.controls.reset or last.controls.reset
    if desired.spec is None:
        return Desired(None, Controls(reset=reset))
    controls = msgspec.structs.replace(desired.controls, reset=reset)
    applied = desired.last_applied or last.last_applied
    return replace(desired, controls=controls, last_applied=applied)


def _caution(last: Answer, desired: Desired) -> str | None:
    lifted = restraints_lifted(last.desired, desired)
    if not lifted:
        return None
    return (
        f"The latest change lifted {', '.join(lifted[:5])}, and did not say which revision it was "
        "based on. Check that its writer meant to."
    )


def _kept(last: Answer, receipt: Receipt) -> list[Receipt]:
    return [*last.receipts, receipt][-RECEIPTS_KEPT:]
