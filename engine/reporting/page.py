"""A report as one HTML page, which runs no script and loads nothing."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import matplotlib
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from engine.reporting.parts import Bounds, Plot, Report, Section
from engine.terminal import plain

_MAX_LABEL = 40
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #171b22; background: #f5f6f8;
  max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
section { background: #fff; border: 1px solid #e3e6eb; border-radius: 10px;
  padding: 0.25rem 1.25rem 0.75rem; margin: 1rem 0; overflow-x: auto; }
h1 { font-size: 1.6rem; } h2 { font-size: 1.1rem; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th { color: #5f6978; font-size: 0.83rem; font-weight: 500; overflow-wrap: normal; }
th, td { padding: 0.4rem 0.6rem; text-align: right; border-bottom: 1px solid #e3e6eb; }
td { white-space: nowrap; }
tr > :first-child { text-align: left; padding-left: 0; white-space: normal; min-width: 6rem; }
img { max-width: 100%; }
.note { color: #5f6978; font-size: 0.83rem; margin: 0.4rem 0; }
.warning { background: #fff4dc; border-radius: 8px; padding: 0.6rem 1rem; color: #6b4400; }
td:last-child { width: 10rem; min-width: 4rem; padding-right: 0; }
svg { color: #7b8594; vertical-align: middle; width: 100%; }
svg.above { color: #14773f; } svg.below { color: #bf2a2a; }
"""


def report_page(report: Report) -> str:
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{_text(report.title)}</title><style>{_STYLE}</style></head>
<body><h1>{_text(report.title)}</h1>
{_paragraphs(report.warnings, "warning")}
{"".join(map(_section, report.sections))}
{_paragraphs(report.notes, "note")}
</body></html>
"""


def _text(text: str) -> str:
    return escape(plain(text).plain)


def _paragraphs(texts: Iterable[str], kind: str) -> str:
    return "".join(f'<p class="{kind}">{_text(it)}</p>' for it in texts)


def _section(section: Section) -> str:
    parts = [
        f"<h2>{_text(section.title)}</h2>",
        _paragraphs(section.lead, "lead"),
        _image(section.plot, section.title) if section.plot else "",
        _table(section) if section.rows else "",
        _paragraphs(section.notes, "note"),
    ]
    return f'<section id="{escape(section.key)}">{"".join(parts)}</section>\n'


def _table(section: Section) -> str:
    ends = (it for row in section.rows if row.bar for it in row.bar.values())
    reach = 1.1 * max((abs(it) for it in ends if it), default=1.0)
    head = "".join(f"<th>{_text(it)}</th>" for it in (*section.headers, ""))
    body = "".join(
        f"<tr>{_cells(row.cells)}<td>{_bar(row.bar, reach) if row.bar else ''}</td></tr>"
        for row in section.rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _cells(texts: Sequence[str]) -> str:
    return "".join(f"<td><bdi>{_text(it)}</bdi></td>" for it in texts)


def _bar(bounds: Bounds, reach: float) -> str:
    """Coloured only when the whole interval is on one side of zero."""
    low, middle, high = (
        80 + 80 * (default if (it := bounds[key]) is None else it / reach)
        for key, default in (("low", -1), ("value", 0), ("high", 1))
    )
    side = "above" if low > 80 else "below" if high < 80 else "unsure"
    return (
        f'<svg class="{side}" viewBox="0 0 160 18" role="img" aria-label="interval">'
        '<path d="M80 0v18" stroke="#c3c9d3"/>'
        f'<path d="M{low:.1f} 9H{high:.1f}" stroke="currentColor" stroke-width="3"/>'
        f'<circle cx="{middle:.1f}" cy="9" r="4.5" fill="currentColor"/></svg>'
    )


def _image(plot: Plot, title: str) -> str:
    # Text stays text in the SVG, so the browser finds a font for any name.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "report", "text.parse_math": False}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(10, 3.4), layout="constrained")
        axes = figure.subplots()
        lines = [axes.plot(plot.x, it, marker=".")[0] for it in plot.lines.values()]
        labels = [plain(name).plain[:_MAX_LABEL] for name in plot.lines]
        figure.legend(lines, labels, loc="outside right upper", frameon=False)
        axes.set(xlabel=plot.x_label, ylabel=plot.y_label)
        axes.spines[["top", "right"]].set_visible(False)
        if not isinstance(plot.x[0], float):
            axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
        figure.savefig(drawn := io.BytesIO(), format="svg", metadata={"Date": None})
    data = base64.b64encode(drawn.getvalue()).decode()
    return f'<img alt="{_text(title)}" src="data:image/svg+xml;base64,{data}">'
