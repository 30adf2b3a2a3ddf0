"""Seeded traffic, as the client reports it, with the counts that it must end in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.events.kinds import KINDS

ARMS = [f"arm-{number}" for number in range(10)]
DEVICES = ["ios", "android", "desktop", "tv"]
SITES = [f"site-{number}" for number in range(50)]
EXPLORE = 0.05
CONVERSION_RATE = 0.002
REPEAT_RATE = 0.01
LONGEST_DELAY_MS = 20_000


def as_json(kind: str, table: pa.Table) -> list[bytes]:
    """An object for each row, without its nulls. No text may need escaping."""
    return _json(table.to_struct_array().combine_chunks()).cast(pa.binary()).to_pylist()


def _json(column: pa.Array) -> pa.Array:
    join = pc.binary_join_element_wise
    if pa.types.is_struct(column.type):
        members = [
            join(f'"{field.name}":', _json(values), "")
            for field, values in zip(column.type, column.flatten(), strict=True)
        ]
        return join("{", join(*members, ",", null_handling="skip"), "}", "")
    if pa.types.is_list(column.type):
        items = pa.ListArray.from_arrays(column.offsets, _json(column.values))
        return pc.if_else(column.is_valid(), join("[", pc.binary_join(items, ","), "]", ""), None)
    if pa.types.is_string(column.type):
        return join('"', column, '"', "")
    return column.cast(pa.string())


@dataclass(frozen=True)
class Workload:
    campaigns: int = 20
    click_rate: float = 0.02
    id_length: int = 32
    unknown_fields: int = 0
    all_list_candidates: bool = False  # else only exploration decisions do, which need them
    bad_share: float = 0.0
    by_user: bool = False  # conversions name a user, who has seen about ten ads, and no id
    codec: str = "lz4"
    producer_batch: int = 2_000  # events
    encode: Callable[[str, pa.Table], list[bytes]] = as_json

    @property
    def campaign_names(self) -> list[str]:
        return [f"campaign-{number}" for number in range(self.campaigns)]


@dataclass(frozen=True)
class Records:
    keys: list[bytes]
    values: list[bytes]


class Traffic:
    """Makes events on demand. `counts` is kinds × campaigns × arms, of all made so far."""

    def __init__(self, workload: Workload, arms: int = len(ARMS), seed: int = 1) -> None:
        self.workload = workload
        self.counts = np.zeros((len(KINDS), workload.campaigns, len(ARMS)), np.int64)
        self.events = self.bad = self.bytes = 0
        self._random = np.random.default_rng(seed)
        self._campaigns = pa.array(workload.campaign_names)
        # Each device has its own order of arms, and the better ones have more of the traffic.
        self._ranking = np.array([self._random.permutation(arms) for _ in DEVICES])
        self._shares = 0.7 ** np.arange(arms) / (0.7 ** np.arange(arms)).sum()
        merit = np.linspace(1.2, 0.6, arms)
        self._click_rates = workload.click_rate * merit / (merit @ self._shares)

    def impressions_for(self, events: int) -> int:
        """About how many impressions make so many events, with their outcomes and repeats."""
        each = (1 + self.workload.click_rate + CONVERSION_RATE) * (1 + REPEAT_RATE)
        return max(round(events / each), 1)

    def next(self, impressions: int, start_ms: float, end_ms: float) -> dict[str, Records]:
        random, workload, arms = self._random, self.workload, len(self._shares)
        ids = self._hex(impressions, workload.id_length)
        ts = np.linspace(start_ms, end_ms, impressions, endpoint=False).astype(np.int64)
        campaign = random.integers(workload.campaigns, size=impressions)
        device = random.integers(len(DEVICES), size=impressions)
        explored = random.random(impressions) < EXPLORE
        rank = random.choice(arms, impressions, p=self._shares)
        rank[explored] = random.integers(arms, size=explored.sum())
        arm = self._ranking[device, rank]
        site = pa.array(SITES).take(random.integers(len(SITES), size=impressions))
        # Policies differ by context and version, so propensities seldom repeat.
        share = self._shares[rank] * random.uniform(0.99, 1.01, impressions)
        listed = explored | workload.all_list_candidates
        shown = {
            "id": ids,
            "ts": ts,
            "campaign": self._campaigns.take(campaign),
            "arm": pa.array(ARMS).take(arm),
            "context": pa.StructArray.from_arrays(
                [pa.array(DEVICES).take(device), site], ["device", "site"]
            ),
            "propensity": np.round(share, 5) * (1 - EXPLORE) + EXPLORE / arms,
            "slice": pc.if_else(explored, "explore", "policy"),
            "version": 100 + ts // 10_000 % 900,
            "candidates": pa.array([None, ARMS[:arms]]).take(listed.astype(np.int8)),
        }
        for number in range(workload.unknown_fields):
            shown[f"bid_detail_{number}"] = self._hex(impressions, 12) if number % 2 else ts % 9973

        bad = random.random(impressions) < workload.bad_share
        clicked = ~bad & (random.random(impressions) < self._click_rates[rank])
        converted = clicked & (random.random(impressions) < CONVERSION_RATE / workload.click_rate)
        for counts, chosen in zip(self.counts, (~bad, clicked, converted), strict=True):
            np.add.at(counts, (campaign[chosen], arm[chosen]), 1)

        click_ts = ts + random.integers(1, LONGEST_DELAY_MS // 4, impressions)
        orders = {
            "id": ids.filter(converted),
            "ts": (click_ts + random.integers(1, LONGEST_DELAY_MS // 2, impressions))[converted],
            "value": np.round(random.lognormal(3, 1, converted.sum()), 2),
            "conversion_id": self._hex(converted.sum(), 16),
        }
        if workload.by_user:
            # No user clicks twice, so that it is plain which decision each order is owed to.
            people = self._hex(max(impressions // 10, clicked.sum(), 1), 16)
            person = random.integers(len(people), size=impressions)
            person[clicked] = np.arange(clicked.sum())
            shown["user"] = people.take(person)
            orders = {"user": shown["user"].filter(converted)} | orders
            del orders["id"]
        clicks = {"id": ids.filter(clicked), "ts": click_ts[clicked]}
        return {
            "impressions": self._records("impressions", pa.table(shown), bad),
            "clicks": self._records("clicks", pa.table(clicks)),
            "conversions": self._records("conversions", pa.table(orders)),
        }

    def _records(self, kind: str, table: pa.Table, bad: np.ndarray | None = None) -> Records:
        if not len(table):
            return Records([], [])
        # As a producer's retry does, some are sent again at the end of their batch.
        rows = np.arange(len(table))
        rows = np.concatenate([rows, rows[self._random.random(len(rows)) < REPEAT_RATE]])
        table = table.take(rows)
        values = self.workload.encode(kind, table)
        for row in np.flatnonzero(bad[rows]).tolist() if bad is not None else []:
            values[row] = _spoil(values[row], row)
            self.bad += 1
        self.events += len(values)
        self.bytes += sum(map(len, values))
        return Records(table.column(0).cast(pa.binary()).to_pylist(), values)

    def _hex(self, count: int, length: int) -> pa.Array:
        letters = self._random.bytes(count * length // 2 + 1).hex().encode()
        offsets = np.arange(count + 1, dtype=np.int32) * length
        return pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(letters))


def _spoil(value: bytes, turn: int) -> bytes:
    """Cut short, or with a wrong type, an impossible propensity, or seconds for milliseconds."""
    match turn % 4:
        case 0:
            return value[:-20]
        case 1:
            return value.replace(b'"version":', b'"version":true,"was":')
        case 2:
            return value.replace(b'"propensity":0', b'"propensity":7')
    end = value.index(b',"campaign"')
    return value[: end - 3] + value[end:]
