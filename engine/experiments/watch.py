"""What the learn stage remembers of experiments: when settings changed, and what was withdrawn."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import msgspec
import orjson

from engine.campaigns import Campaign
from engine.campaigns.campaign import group_spec
from engine.campaigns.experiment import CHALLENGER
from policies.settings import DAY_MS, MINUTE_MS
from policies.tallies import Tallies
from state.table import Table

_PREFIX = b"w"
# Clients take a moment to hear of a change.
SETTLING_MS = 5 * MINUTE_MS


class Withdrawal(msgspec.Struct, frozen=True):
    at_ms: int
    reason: str


class Watch(msgspec.Struct, frozen=True):
    # For each aspect of the settings: its digest, and the event time from which it has held.
    marks: dict[str, tuple[str, int]] = {}
    withdrawal: Withdrawal | None = None

    def since_ms(self, aspect: str) -> int:
        return self.marks.get(aspect, ("", 0))[1]


class Watches:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._watches = {
            name.decode(): msgspec.json.decode(raw, type=Watch) for name, raw in table.scan(_PREFIX)
        }

    def get(self, name: str) -> Watch:
        return self._watches.get(name) or Watch()

    def follow(self, campaign: Campaign, tallies: Tallies | None, wall_ms: int) -> None:
        """Notes what has changed."""
        old = self.get(campaign.name)
        new = {aspect: _digest(it) for aspect, it in _aspects(campaign).items()}
        changed = {it for it in new if it in old.marks and old.marks[it][0] != new[it]}
        counted_ms = tallies.summary.now_ms if tallies and changed else 0
        # A backfill is behind the wall clock, so its changes date from where it has got to.
        at_ms = wall_ms if wall_ms - counted_ms < DAY_MS else counted_ms and counted_ms + 1
        withdrawal = None if "guardrail" in changed else old.withdrawal
        changed |= {"shares"} if withdrawal != old.withdrawal else set()
        marks = {it: (new[it], at_ms if it in changed else old.since_ms(it)) for it in new}
        self._save(campaign.name, Watch(old.marks | marks, withdrawal))

    def withdraw(self, name: str, withdrawal: Withdrawal) -> None:
        if (old := self.get(name)).withdrawal is None:
            self._save(name, Watch(old.marks, withdrawal))

    def _save(self, name: str, watch: Watch) -> None:
        if watch != self._watches.get(name):
            self._watches[name] = watch
            self._table.put(_PREFIX + name.encode(), msgspec.json.encode(watch))


def _aspects(campaign: Campaign) -> Mapping[str, Any]:
    experiment, spec = campaign.experiment, campaign.spec
    groups = {it.name: [group_spec(it), experiment.salt] for it in experiment.groups}
    aspects: dict[str, Any] = {
        "draws": [spec[key] for key in ("arms", "policy", "explore")] + list(groups.values()),
        "guardrail": [experiment.guardrail, groups.get(CHALLENGER)],
        **groups,
    }
    return aspects | ({"shares": [experiment.shares, experiment.salt]} if groups else {})


def _digest(value: object) -> str:
    return blake2b(orjson.dumps(value), digest_size=8).hexdigest()
