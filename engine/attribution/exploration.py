"""The records of the exploration topic and the archive: a decision, with its outcomes so far."""

import msgspec
import numpy as np
import pyarrow as pa

from engine.attribution.judge import NONE, Verdicts
from engine.events.kinds import EXPLORE, SLICES
from policies.arrays import Flags
from state import columns
from streams.topics import Record


class Detail(msgspec.Struct, gc=False):
    """What ingest keeps of an impression that will be logged."""

    context: msgspec.Raw
    propensity: float | None
    version: int | None
    candidates: msgspec.Raw
    user: str | None


class _Head(msgspec.Struct, gc=False):
    id: str
    ts: int
    campaign: str
    arm: str
    group: str | None
    clicked: bool
    click_ts: int | None
    converted: bool
    conversion_ts: int | None
    value: float
    cost: float
    click_closes: int
    conversion_closes: int
    slice: str | None


def exploration_records(before: Verdicts, after: Verdicts) -> list[Record]:
    return _records(
        before, after, *(it.rows["slice"].to_numpy() == EXPLORE for it in (before, after))
    )


def archive_records(before: Verdicts, after: Verdicts) -> list[Record]:
    kept = [np.array([it.archive for it in side.terms.distinct], bool) for side in (before, after)]
    if not (kept[0].any() or kept[1].any()):
        return []
    return _records(before, after, kept[0][before.terms.codes], kept[1][after.terms.codes])


def _records(before: Verdicts, after: Verdicts, was_logged: Flags, logged: Flags) -> list[Record]:
    chosen = np.flatnonzero(logged)
    rows = after.rows.take(chosen)
    ts, terms, codes = after.ts[chosen], after.terms, after.terms.codes[chosen]
    click_ts, conversion_ts = after.click_ts[chosen], after.conversion_ts[chosen]
    clicked, converted = click_ts != NONE, conversion_ts != NONE
    ids = rows["id"].to_pylist()
    heads = map(
        _Head,
        ids,
        ts.tolist(),
        [terms.distinct[code].campaign for code in codes.tolist()],
        _texts(rows["arm"]),
        _texts(rows["group"]),
        clicked.tolist(),
        np.where(clicked, click_ts, None).tolist(),  # type: ignore[call-overload]
        converted.tolist(),
        np.where(converted, conversion_ts, None).tolist(),  # type: ignore[call-overload]
        (after.value_micros[chosen] / 1e6).tolist(),
        (rows["cost_micros"].to_numpy() / 1e6).tolist(),
        (ts + terms.impression_ms[codes]).tolist(),
        (ts + np.where(clicked, terms.conversion_ms[codes], terms.view_ms[codes])).tolist(),
        [SLICES[code] or None for code in rows["slice"].to_numpy().tolist()],
    )
    # Two JSON objects become one, without parsing the stored one again.
    pairs = zip(ids, map(msgspec.json.encode, heads), rows["detail"].to_pylist(), strict=True)
    records: list[Record] = [
        (id_.encode(), b"%b,%b" % (head[:-1], detail[1:])) for id_, head, detail in pairs
    ]
    # An earlier copy of the impression may turn out to be in another slice, or campaign.
    were = before.rows["id"].filter(was_logged).to_pylist()
    return records + [(id_.encode(), None) for id_ in sorted(set(were).difference(ids))]


def _texts(column: pa.DictionaryArray) -> list[str | None]:
    texts = [text or None for text in column.dictionary.to_pylist()]
    return [texts[code] for code in columns.codes_of(column).tolist()]
