"""Holds the last good policy of each campaign, and what is known of its freshness."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from banditstream.errors import BadDocument, NoChoice
from banditstream.parsing import decode, parse
from banditstream.policy import Policy
from banditstream.results import Health

log = logging.getLogger("banditstream")


class Refusal(NamedTuple):
    reason: str
    since: float


class Store:
    """Writers replace `policies` whole, so readers need no lock."""

    def __init__(self) -> None:
        self.policies: Mapping[str, Policy] = {}
        self.loaded = threading.Event()
        self.outage: str | None = None
        self._refusals: Mapping[str | None, Refusal] = {}  # under None if it named no campaign
        self._confirmed_at = -math.inf
        self._writing = threading.Lock()

    def after_fork(self) -> None:
        # Another thread may have held a lock at the fork, and that thread is gone.
        self._writing = threading.Lock()
        was_loaded, self.loaded = self.loaded.is_set(), threading.Event()
        if was_loaded:
            self.loaded.set()

    def policy(self, campaign: str) -> Policy:
        try:
            return self.policies[campaign]
        except KeyError:
            problem = self.health(campaign).problem
            cause = f": {problem}" if problem else "; apply it, and run a worker"
            raise NoChoice(f"no policy for campaign {campaign!r}{cause}") from None

    def put(self, raw: object) -> None:
        """Takes one document, or raises BadDocument."""
        with self._writing:
            policies = dict(self.policies)
            _admit(policies, raw, None)
            self.policies = policies
        self.confirm()

    @property
    def refused_any(self) -> bool:
        return bool(self._refusals)

    def change(
        self,
        changes: Sequence[tuple[str | None, object]],
        keep_others: bool,
        unchanged: Iterable[str] = (),
    ) -> None:
        """Takes documents by campaign, in order and as one step. None deletes a campaign."""
        with self._writing:
            policies, refusals = dict(self.policies), dict(self._refusals)
            if not keep_others:
                present = {*unchanged, *(campaign for campaign, _ in changes)}
                for campaign in {*policies, *refusals} - present:
                    policies.pop(campaign or "", None)
                    refusals.pop(campaign, None)
            for campaign, raw in changes:
                earlier = refusals.pop(campaign, None)
                try:
                    if raw is None and campaign is not None:
                        policies.pop(campaign, None)
                    else:
                        _admit(policies, raw, campaign)
                except BadDocument as error:
                    reason = (
                        f"refused a document{f' for {campaign!r}' if campaign else ''}: {error}"
                    )
                    if not earlier or earlier.reason != reason:
                        log.warning("%s", reason)
                    refusals[campaign] = Refusal(
                        reason, earlier.since if earlier else time.monotonic()
                    )
            self.policies, self._refusals = policies, refusals

    def replace_all(self, documents: Iterable[object], unchanged: Iterable[str] = ()) -> None:
        """Takes the documents of all but the unchanged campaigns; any others are deleted."""
        changes = [_labelled(raw) for raw in documents]
        # A document that cannot even be named may be that of a campaign which seems absent.
        self.change(changes, any(campaign is None for campaign, _ in changes), unchanged)

    def confirm(self) -> None:
        """The source has nothing newer."""
        self._confirmed_at, self.outage = time.monotonic(), None
        self.loaded.set()

    def report_outage(self, reason: str) -> None:
        if reason != self.outage and self.loaded.is_set():
            log.warning("keeping the last good policies: %s", reason)
        self.outage = reason

    def health(self, campaign: str | None) -> Health:
        refusals = [
            refusal
            for name, refusal in self._refusals.items()
            if campaign is None or name in (campaign, None)
        ]
        current_at = min([self._confirmed_at, *(refusal.since for refusal in refusals)])
        policy = None if campaign is None else self.policies.get(campaign)
        return Health(
            version=policy.document.version if policy else None,
            age=time.monotonic() - current_at,
            problem=self.outage or (refusals[0].reason if refusals else None),
        )


def _labelled(raw: object) -> tuple[str | None, object]:
    try:
        fields = decode(raw)
    except BadDocument:
        return None, raw
    campaign = fields.get("campaign")
    return (campaign if isinstance(campaign, str) else None), fields


def _admit(policies: dict[str, Policy], raw: object, expected_campaign: str | None) -> None:
    document = parse(raw)
    if expected_campaign not in (None, document.campaign):
        raise BadDocument(f"it describes another campaign, {document.campaign!r}")
    held = policies.get(document.campaign)
    if held and document.version < held.document.version:
        raise BadDocument(
            f"version {document.version} is older than {held.document.version}, which is in use"
        )
    policies[document.campaign] = Policy(document)
