"""The whole of `status`, as tables for a terminal."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from engine.cli.campaign_view import campaign_tables
from engine.events.kinds import FATES, KINDS
from engine.terminal import plain

# With more campaigns than this, each gets one row.
MAX_IN_DETAIL = 5


def print_status(status: Mapping[str, Any]) -> None:
    console, campaigns = Console(highlight=False), status["campaigns"]
    if not console.is_terminal:
        console.width = 200  # a file or a pipe gains nothing from folded cells
    if len(campaigns) > MAX_IN_DETAIL:
        console.print(_overview(campaigns))
    else:
        for name, campaign in campaigns.items():
            console.print(*campaign_tables(name, campaign), "", sep="\n")
    console.print(_events(status["events"]))
    retracted, other_type = status["counted_for_nothing"].values()
    if retracted or other_type:
        console.print(
            f"Of the counted conversions, {retracted:,} are retracted and {other_type:,} are of "
            "a type that their campaign does not name."
        )
    if status["skipped"]:
        console.print(f"{status['skipped']:,} records of the sources matched no `when`.")
    if status["clock"]:
        moment = datetime.fromtimestamp(status["clock"] / 1000, UTC)
        console.print(f"Every feed is read to {moment:%Y-%m-%d %H:%M:%S} UTC.")
    behind = ", ".join(f"{name} {lag:,}" for name, lag in status["lag"].items() if lag)
    console.print(f"Lag, in records that no worker has read yet: {behind or 'none'}.")
    for warning in status["warnings"]:
        console.print(plain(f"warning: {warning}", "yellow"))


def _table(first: str, *numbers: str) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, caption_justify="left"
    )
    table.add_column(first, overflow="fold")
    for header in numbers:
        table.add_column(header, justify="right", overflow="fold")
    return table


def _events(events: Mapping[str, Mapping[str, int]]) -> Table:
    table = _table("events", "received", *FATES)
    for kind, fates in events.items():
        table.add_row(kind, *(f"{count:,}" for count in fates.values()))
    return table


def _overview(campaigns: Mapping[str, Any]) -> Table:
    table = _table("campaign", *KINDS, "leading arm", "warnings")
    table.caption = "`status CAMPAIGN` shows one in full."
    for name, campaign in campaigns.items():
        arms = campaign["arms"]
        leader = max(arms, key=lambda arm: arms[arm]["probability"], default=None)
        serving = leader is not None and arms[leader]["probability"]
        states = "".join(f" ({state})" for state in ("paused", "frozen") if campaign.get(state))
        table.add_row(
            plain(name + states),
            *(f"{sum(arm[key] for arm in arms.values()):,}" for key in KINDS),
            plain(f"{leader} ({arms[leader]['probability']:.0%})" if serving else "–"),
            str(len(campaign["warnings"]) or ""),
        )
    return table
