"""Learns a campaign's prior from a log with one row for each past impression."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from engine.campaigns.campaign import Campaign
from engine.campaigns.setting import Setting
from engine.errors import InputError
from engine.events.kinds import SKEW_MS
from engine.files.columns import mask, texts
from engine.files.numbers import Numbers
from engine.files.table import Rows, Table
from engine.files.tables import open_table
from engine.files.times import Times
from policies.arrays import Floats
from policies.settings import MINUTE_MS, ModelSettings, Prior, Progress, Windows
from policies.tallies import TALLY_SCHEMA, Tallies
from policies.transfer import prior_from

_FIELDS = ("arm", "ts", "click_ts", "conversion_ts", "value")
_NEEDED = {
    "clicks": ("arm", "ts", "click_ts"),
    "conversions": ("arm", "ts", "conversion_ts"),
    "value": ("arm", "ts", "conversion_ts", "value"),
    "profit": ("arm", "ts", "conversion_ts", "value"),
}
_MAX_VALUE = 1e12


def prior_from_log(campaign: Campaign, folder: Path, log: Setting, columns: Setting) -> Prior:
    """The log is taken to end at its latest time, so its last impressions are not yet misses."""
    if not isinstance(log.value, str) or log.absent or "\0" in log.value:
        log.refuse("use the path of a CSV, JSON Lines or Parquet file")
    renamed = columns.keys(_FIELDS, "{arm: creative}")
    names = {field: field if it.absent else it.name() for field, it in renamed.items()}
    tallies, end_ms = Tallies(), 0
    with open_table(folder / log.value, expect=names.values()) as table:
        reader = _Reader(table, _find_columns(table, names, campaign, columns), campaign.windows)
        for rows in table.batches(list(dict.fromkeys(reader.columns.values()))):
            tally_rows, latest_ms = reader.tally(rows)
            end_ms = max(end_ms, latest_ms)
            tallies = tallies.add(tally_rows, 0, campaign.arm_names)
    settings = ModelSettings(campaign.arm_names, campaign.goal, windows=campaign.windows)
    prior = prior_from(tallies, settings, Progress(end_ms, end_ms, end_ms))
    if prior is None:
        log.refuse(f"it has no {campaign.goal} within the campaign's windows; use a log that has")
    return prior


def _find_columns(
    table: Table, names: dict[str, str], campaign: Campaign, setting: Setting
) -> dict[str, str]:
    found = {field: column for field, name in names.items() if (column := table.find(name))}
    for field, name in names.items():
        if field not in found and (field in _NEEDED[campaign.goal] or name != field):
            raise InputError(
                f"{table.name} has no column {name!r}; name the right one in {setting.place}, "
                f"as in {{{field}: COLUMN}}"
            )
    return found


class _Reader:
    def __init__(self, table: Table, columns: dict[str, str], windows: Windows) -> None:
        self.table, self.columns, self.windows = table, columns, windows
        self.converters = {
            field: Numbers(table, column) if field == "value" else Times(table, column)
            for field, column in columns.items()
            if field != "arm"
        }

    def tally(self, rows: Rows) -> tuple[pa.Table, int]:
        """Tally rows, and the latest time in them."""
        for broken in rows.broken:
            raise InputError(f"{self.table.place(broken.line)}: {broken.reason}")
        arms = texts(rows.columns[self.columns["arm"]])
        ts, click_ts, conversion_ts, value = (self._numbers(rows, it) for it in _FIELDS[1:])
        self._refuse(rows, "arm", mask(arms.is_null()), "every row needs an arm")
        self._refuse(rows, "ts", np.isnan(ts), "every row needs the impression's time")
        self._refuse(rows, "value", np.abs(value) > _MAX_VALUE, f"use at most {_MAX_VALUE:g}")
        click_ms = _delays(click_ts - ts, self.windows.impression_ms)
        # A log with no clicks cannot tell view-through conversions from the others.
        clicked = (click_ms >= 0) | ("click_ts" not in self.columns)
        window_ms = np.where(clicked, self.windows.conversion_ms, self.windows.view_ms)
        conversion_ms = _delays(conversion_ts - ts, window_ms)
        click_ms = np.where(clicked & (conversion_ms >= 0), np.maximum(click_ms, 0), click_ms)
        first = np.zeros(len(ts), np.int32)
        labels = [pa.DictionaryArray.from_arrays(first, [text]) for text in ("{}", "", "")]
        micros = np.rint(np.nan_to_num(value) * 1e6) * (conversion_ms >= 0)
        numbers = (ts // MINUTE_MS * MINUTE_MS, click_ms, conversion_ms, micros, first + 1, first)
        columns = [arms.dictionary_encode(), *labels, *(it.astype(np.int64) for it in numbers)]
        latest_ms = np.nanmax(np.concatenate([ts, click_ts, conversion_ts, [0]]))
        return pa.table(columns, schema=TALLY_SCHEMA), int(latest_ms)

    def _numbers(self, rows: Rows, field: str) -> Floats:
        """NaN where there is none."""
        if field not in self.converters:
            return np.full(len(rows.lines), np.nan)
        values, unreadable = self.converters[field].convert(rows)
        remedy = "use a number" if field == "value" else "use RFC 3339 or epoch milliseconds"
        self._refuse(rows, field, unreadable, remedy)
        return values.cast(pa.float64()).to_numpy(zero_copy_only=False)

    def _refuse(self, rows: Rows, field: str, bad: np.ndarray, remedy: str) -> None:
        for row in np.flatnonzero(bad)[:1].tolist():
            column = self.columns[field]
            place = f"{self.table.place(int(rows.lines[row]))}: {column}"
            Setting(place, rows.columns[column][row].as_py()).refuse(remedy)


def _delays(delays_ms: Floats, window_ms: np.ndarray | int) -> Floats:
    counted = (delays_ms >= -SKEW_MS) & (delays_ms <= window_ms) & np.greater(window_ms, 0)
    return np.where(counted, np.maximum(delays_ms, 0), -1)
