"""One campaign's status, as tables for a terminal."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Table

from engine.cli.model_view import model_lines
from engine.terminal import duration, plain
from policies.settings import VALUED_GOALS

_MAX_ARMS = 50
_MAX_CONTEXTS = 10
_SPENDING = {"spend": "spend", "cost_per_conversion": "cost/conv.", "return_on_spend": "return"}


def campaign_tables(name: str, status: Mapping[str, Any]) -> list[RenderableType]:
    facts = [f"{key} {status[key]}" for key in ("version", "goal", "policy") if status.get(key)]
    facts += [state for state in ("paused", "frozen") if status.get(state)]
    parts: list[RenderableType] = [plain(name, "bold") + plain(f"  {', '.join(facts)}", "not bold")]
    if status.get("arms"):
        parts.append(_arms(status))
    if busiest := status.get("contexts", {}).get("busiest"):
        parts.append(_contexts(busiest, status["contexts"]["count"]))
    parts += [plain(line) for line in model_lines(status.get("model", {}))]
    parts += [plain(note) for note in _notes(status)]
    parts += [plain(f"warning: {warning}", "yellow") for warning in status.get("warnings", ())]
    return parts


def _table(first: str, numbers: Iterable[str], caption: str | None) -> Table:
    table = Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left", pad_edge=False)
    table.add_column(first, overflow="fold")
    for header in numbers:
        table.add_column(header, justify="right", overflow="fold")
    return table


def _arms(status: Mapping[str, Any]) -> Table:
    arms = sorted(
        status["arms"].items(), key=lambda it: (-it[1]["probability"], -it[1]["impressions"])
    )
    counts = ["impressions", "clicks"]
    counts += [key for key in ("conversions", "value") if any(arm[key] for _, arm in arms)]
    spending = _SPENDING if status.get("spend") else {}
    hidden = len(arms) - _MAX_ARMS
    caption = f"and {hidden:,} more arms; --json lists them" if hidden > 0 else None
    table = _table("arm", [*counts, *spending.values(), "rate (95%)", "share"], caption)
    for name, arm in arms[:_MAX_ARMS]:
        share = "paused" if arm.get("paused") else f"{arm['probability']:.1%}"
        table.add_row(
            plain(name),
            *(f"{arm[key]:,.2f}" if key == "value" else f"{arm[key]:,}" for key in counts),
            *(_amount(arm[key]) for key in spending),
            _rate(arm["rate"], status.get("goal")),
            share if arm.get("applied", True) else "not applied",
        )
    return table


def _amount(amount: float | None) -> str:
    if amount is None:
        return "–"
    return f"{amount:.2g}" if 0 < abs(amount) < 0.1 else f"{amount:,.2f}"


def _rate(rate: Mapping[str, Any] | None, goal: str | None) -> str:
    if not rate or rate["high"] is None or (rate["low"], rate["high"]) == (0, 1):
        return "–"
    scale, unit = (1, "") if goal in VALUED_GOALS else (100, "%")
    mean, low, high = (f"{float(f'{rate[key] * scale:.3g}'):,g}" for key in ("mean", "low", "high"))
    return f"{mean}{unit} ({low}{' to ' if rate['low'] < 0 else '–'}{high})"


def _contexts(busiest: list[dict[str, Any]], count: int) -> Table:
    shown = busiest[:_MAX_CONTEXTS]
    caption = f"the busiest of {count:,} contexts" if count > len(shown) else None
    table = _table("context", ["traffic", "leading arm", "share"], caption)
    for entry in shown:
        where = ", ".join(f"{field}={value}" for field, value in entry["context"].items())
        table.add_row(
            plain(where or "(missing)"),
            f"{entry['traffic']:.1%}",
            plain(entry["leader"] or "–"),
            f"{entry['probabilities'].get(entry['leader'], 0):.1%}",
        )
    return table


def _notes(status: Mapping[str, Any]) -> Iterable[str]:
    if status.get("frozen"):
        held = f" at the weights of version {kept}" if (kept := status.get("held_version")) else ""
        yield f"Frozen{held}, until `banditstream unfreeze`. Learning goes on."
    if status.get("spend"):
        spend, each, back = (_amount(status[key]) for key in _SPENDING)
        yield f"Spend: {spend}; cost per conversion: {each}; return on spend: {back}."
    if (delay := status.get("delay")) and delay["curve"]:
        marks = {
            next(it["age_ms"] for it in delay["curve"] if it["share"] >= share): share
            for share in (0.25, 0.5, 0.75, 0.95)
        }
        curve = ", ".join(f"{share:.0%} within {duration(age)}" for age, share in marks.items())
        pending = f"{delay['still_expected']:,.0f} still expected"
        yield f"Delay of {delay['outcome']}: {curve}; {pending}."
        if delay["provisional"]:
            yield (
                f"Rates are provisional: they cover the first {duration(delay['horizon'])} "
                f"of a {duration(delay['window'])} window."
            )
    if (experiment := status.get("experiment")) and experiment["running"]:
        groups = (
            f"{name} {it['share']:.1%}" + (f" ({it['verdict']})" if it["verdict"] else "")
            for name, it in experiment["groups"].items()
        )
        yield (
            f"Groups, against {experiment['control']}: {', '.join(groups)}. The arms' shares are "
            "the main group's, and `report` gives the lifts."
        )
    if changed_ms := status.get("last_change_ms"):
        yield f"The arms changed around {_moment(changed_ms)}; older data count for little."
    for name, excluded in status.get("excluded", {}).items():
        yield f"Not learned from, as {name!r}: {', '.join(_excluded(excluded))}."


def _excluded(excluded: Mapping[str, Any]) -> Iterable[str]:
    yield f"{excluded['impressions']:,} impressions"
    bounds = [(word, excluded[f"{word}_ms"]) for word in ("from", "until")]
    if span := " ".join(f"{word} {_moment(time_ms)}" for word, time_ms in bounds if time_ms):
        yield span
    if excluded["widened"]:
        yield "which is wider than asked, since those counts were already merged"
    for field in excluded["with_missing"]:
        yield f"with all whose {field!r} is missing or rare"


def _moment(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M} UTC"
