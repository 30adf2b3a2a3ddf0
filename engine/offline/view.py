"""An evaluation, as tables for a terminal."""

import math

from rich import box
from rich.console import RenderableType
from rich.table import Table

from engine.terminal import plain
from evaluation.intervals import Interval
from evaluation.offline.results import Estimate, Evaluation


def evaluation_tables(found: Evaluation) -> list[RenderableType]:
    """One target gets every estimator; several get a ranking by the leading one."""
    first, several = found.targets[0], len(found.targets) > 1
    rows = {it.name: it.lead for it in found.targets} if several else first.estimates
    parts: list[RenderableType] = [
        plain(
            f"{found.rows:,} decisions. Logged {found.reward} per impression: {_span(found.logged)}"
        )
    ]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("target" if several else "estimator", overflow="fold")
    for header in (f"value ({found.level * 100:g}%)", "against the log", "ESS"):
        table.add_column(header, justify="right", overflow="fold")
    reasons = list(dict.fromkeys(it.reason for it in rows.values() if it.reason))
    for name, it in rows.items():
        cells = [_span(it), _span(it.difference, "+")]
        if it.reason:
            cells = [f"unreliable [{reasons.index(it.reason) + 1}]", ""]
        style = "bold" if name == first.leading and not several else ""
        table.add_row(plain(name, style), *map(plain, cells), f"{it.ess:,.0f}")
    parts += [table, *(plain(f"[{at}] {it}", "yellow") for at, it in enumerate(reasons, 1))]
    parts.append(plain(f"By {first.leading}, {first.name} {_verdict(first.lead)}.", "bold"))
    parts += [
        plain(f"{it.name} is judged as a run of {it.learned_from:,} impressions, from no data.")
        for it in found.targets
        if it.learned_from is not None
    ]
    return parts + [plain(note) for note in found.notes]


def _verdict(lead: Estimate) -> str:
    if lead.unreliable:
        return "cannot be judged on this log"
    if 0 in lead.difference or math.isclose(lead.difference.value, 0, abs_tol=1e-12):
        return "cannot be told apart from the logging policy"
    return f"is {'better' if lead.difference.value > 0 else 'worse'} than the logging policy"


def _span(it: Interval, sign: str = "") -> str:
    """To the second digit of the interval's width."""
    width = it.high - it.low
    digits = min(max(1 - math.floor(math.log10(width)), 0), 8) if width > 0 else 4
    return f"{it.value:{sign}.{digits}f} ± {width / 2:.{digits}f}"
