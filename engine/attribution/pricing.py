"""What a conversion is worth to its decision's campaign, by type and currency.

It is priced once, when it meets its impression, so a new rate changes no earlier value.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa

from engine.attribution import outcomes as states
from engine.attribution.decisions import NO_IMPRESSION, TermsColumn
from engine.attribution.merge import Merged
from engine.attribution.outcomes import Outcomes, outcomes_of, with_outcomes
from engine.campaigns import Campaign
from engine.campaigns.crediting import Crediting, Worth
from engine.events.schema import MAX_VALUE
from state.hashing import group_by_key, hash_texts

_DEFAULT = Crediting()


def price(merged: Merged, campaigns: Mapping[str, Campaign]) -> tuple[Merged, Outcomes]:
    """Also returns the conversions that are refused for the first time."""
    rows = merged.rows
    outcomes = outcomes_of(rows)
    items, owners = outcomes
    fresh = items["standing"] == states.UNPRICED
    open_ = (items["kind"] == states.CONVERSION) & (fresh | (items["standing"] == states.REFUSED))
    places = np.flatnonzero(open_ & (rows["ts"].to_numpy()[owners] != NO_IMPRESSION))
    if not len(places):
        return merged, outcomes.pick(places)
    terms, chosen = TermsColumn(rows), items.take(places)
    codes = terms.codes[owners[places]]
    firsts, groups = group_by_key(np.stack([codes, chosen["type"], chosen["currency"].view("i8")]))
    found = []
    for code, item in zip(codes[firsts].tolist(), chosen.take(firsts), strict=True):
        campaign = campaigns.get(terms.distinct[code].campaign)
        crediting = campaign.conversions if campaign else _DEFAULT
        found.append(_tariff(crediting, int(item["type"]), item["currency"].decode()))
    counts, factor, fixed = np.array(found)[groups].T

    stated = chosen["value_micros"]
    worth = np.where(np.isnan(fixed), np.where(stated == 0, 0, stated * factor), fixed * 1e6)
    standing = np.select(
        [chosen["retracted"] == 1, counts == 0, ~(np.abs(worth) <= MAX_VALUE * 1e6)],
        [states.RETRACTED, states.OTHER_TYPE, states.REFUSED],
        states.EARNING,
    )
    items, changed = items.copy(), merged.changed.copy()
    changed[owners[places[standing != chosen["standing"]]]] = True
    items["standing"][places] = standing
    items["worth_micros"][places] = np.rint(np.nan_to_num(worth).clip(-1e18, 1e18))
    priced = Outcomes(items, owners)
    refused = priced.pick(fresh & (items["standing"] == states.REFUSED))
    return merged._replace(rows=with_outcomes(rows, priced), changed=changed), refused


def _tariff(crediting: Crediting, type_hash: int, currency: str) -> tuple[bool, float, float]:
    """Whether it counts, what multiplies its value, and its fixed value. NaN stands for none."""
    worth = _by_hash(crediting.types).get(type_hash) if crediting.types else Worth()
    if worth is None:
        return False, 0, 0
    factor = crediting.all_rates.get(currency, np.nan) * worth.weight
    return True, factor, np.nan if worth.value is None else worth.value


@lru_cache(maxsize=1 << 12)
def _by_hash(types: tuple[tuple[str, Worth], ...]) -> dict[int, Worth]:
    names, worths = zip(*types, strict=True)
    return dict(zip(hash_texts(pa.array(names)).view("i8").tolist(), worths, strict=True))
