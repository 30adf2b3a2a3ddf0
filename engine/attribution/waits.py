"""An outcome does not say its campaign, so it is held for as long as any would need."""

from collections.abc import Iterable
from typing import NamedTuple

from engine.attribution.decisions import parse_terms, terms_of
from engine.campaigns import Campaign
from engine.events.kinds import SKEW_MS


class Waits(NamedTuple):
    impression_ms: int  # for its impression, or for a touch of its user
    revision_ms: int  # for a revision of an order of some advertiser


def longest_waits(campaigns: Iterable[Campaign]) -> Waits:
    terms = [parse_terms(terms_of(it.name if it else "", it)) for it in [None, *campaigns]]
    margin_ms = SKEW_MS + max(it.lateness_ms for it in terms)
    impression_ms = max(it.impression_ms for it in terms)
    revision_ms = max([impression_ms, *(it.refund_ms for it in terms if it.advertiser)])
    return Waits(impression_ms + margin_ms, revision_ms + margin_ms)
