"""Refuses the conversions that no campaign could take, while their bytes are still at hand."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.campaigns import Campaign
from engine.events.check import Decoded, Flags, filled
from engine.events.parse import Reject


class Admission:
    def __init__(self, campaigns: Collection[Campaign]) -> None:
        rules = {it.conversions for it in campaigns}
        self._currencies = {"", *(code for it in rules for code in it.all_rates)}
        self._fixed = {name for it in rules for name, worth in it.types if worth.value is not None}
        self.advertisers = {it.advertiser for it in campaigns if it.advertiser}

    def admit(self, kind: str, decoded: Decoded) -> Decoded:
        if kind != "conversions" or not decoded:
            return decoded
        conversions = decoded.refusing(self._rejects(decoded))
        if len(self.advertisers) != 1:
            return conversions
        named = conversions.columns["advertiser"]
        advertisers = pc.if_else(filled(named), named, *self.advertisers)
        return replace(conversions, columns=conversions.columns | {"advertiser": advertisers})

    def _rejects(self, conversions: Decoded) -> Iterator[Reject]:
        columns, positions = conversions.columns, conversions.positions.tolist()
        retracted = columns["retracted"].to_numpy(zero_copy_only=False)
        valued = (columns["value"].to_numpy() != 0) & ~retracted
        priced = _among(columns["currency"], self._currencies)
        for row in np.flatnonzero(
            valued & ~priced & ~_among(columns["type"], self._fixed)
        ).tolist():
            yield Reject(positions[row], no_rate(columns["currency"][row].as_py(), "any campaign"))
        if len(self.advertisers) == 1:
            return
        homeless = ~filled(columns["id"])
        if self.advertisers:
            homeless &= ~filled(columns["advertiser"])
            reason = "`id` and `advertiser` are both missing, and there are several advertisers"
        else:
            reason = "`id` is missing; to attribute by user, give campaigns an `advertiser`"
        yield from (Reject(positions[row], reason) for row in np.flatnonzero(homeless).tolist())


def no_rate(currency: str, whose: str) -> str:
    return (
        f"currency is {currency}, which has no rate in {whose}; "
        "add it to the campaign's `conversions.rates`, or make it `conversions.currency`"
    )


def _among(column: pa.Array, texts: Collection[str]) -> Flags:
    return pc.is_in(column, pa.array(texts, pa.string())).to_numpy(zero_copy_only=False)
