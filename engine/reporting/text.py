"""A report for a terminal."""

from typing import IO

from rich import box
from rich.console import Console
from rich.table import Table

from engine.reporting.parts import Report, Section
from engine.terminal import plain

_MAX_ROWS = 50


def print_report(report: Report, file: IO[str] | None = None) -> None:
    console = Console(file=file, highlight=False, force_jupyter=False)
    if not console.is_terminal:
        console.width = 200  # a file or a pipe gains nothing from folded cells
    console.print(plain(report.title, "bold"))
    for warning in report.warnings:
        console.print(plain(f"warning: {warning}", "yellow"))
    for section in (it for it in report.sections if it.lead or it.rows or it.notes):
        console.print("", plain(section.title, "bold"), *map(plain, section.lead), sep="\n")
        if section.rows:
            console.print(_table(section))
        for note in section.notes:
            console.print(plain(note, "dim"))
    console.print("", *(plain(note, "dim") for note in report.notes), sep="\n")


def _table(section: Section) -> Table:
    hidden = len(section.rows) - _MAX_ROWS
    caption = f"and {hidden:,} more; --json and --html list them" if hidden > 0 else None
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, caption=caption, caption_justify="left")
    for place, header in enumerate(section.headers):
        table.add_column(plain(header), justify="right" if place else "left", overflow="fold")
    for row in section.rows[:_MAX_ROWS]:
        table.add_row(*map(plain, row.cells))
    return table
