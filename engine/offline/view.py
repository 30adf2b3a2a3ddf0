"""An evaluation, as tables for a terminal."""

from rich import box
from rich.console import RenderableType
from rich.table import Table

from engine.terminal import plain
from evaluation.offline.results import Evaluation


def evaluation_tables(found: Evaluation) -> list[RenderableType]:
    """One target gets every estimator; several get a ranking by the leading one."""
    first, several = found.targets[0], len(found.targets) > 1
    rows = {it.name: it.lead for it in found.targets} if several else first.estimates
    logged = f"Logged {found.reward} per impression: {found.logged.brief()}"
    parts: list[RenderableType] = [plain(f"{found.rows:,} decisions. {logged}")]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("target" if several else "estimator", overflow="fold")
    for header in (f"value ({found.level * 100:g}%)", "against the log", "ESS"):
        table.add_column(header, justify="right", overflow="fold")
    reasons = list(dict.fromkeys(it.reason for it in rows.values() if it.reason))
    for name, it in rows.items():
        cells = [it.brief(), it.difference.brief("+")]
        if it.reason:
            cells = [f"unreliable [{reasons.index(it.reason) + 1}]", ""]
        style = "bold" if name == first.leading and not several else ""
        table.add_row(plain(name, style), *map(plain, cells), f"{it.ess:,.0f}")
    parts += [table, *(plain(f"[{at}] {it}", "yellow") for at, it in enumerate(reasons, 1))]
    parts.append(plain(f"By {first.leading}, {first.name} {first.lead.verdict}.", "bold"))
    parts += [
        plain(f"{it.name} is judged as a run of {it.learned_from:,} impressions, from no data.")
        for it in found.targets
        if it.learned_from is not None
    ]
    return parts + [plain(note) for note in found.notes]
