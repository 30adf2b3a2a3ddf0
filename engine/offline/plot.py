"""An evaluation, as a plot of intervals."""

from pathlib import Path

from matplotlib.figure import Figure

from engine.errors import InputError
from engine.terminal import plain
from evaluation.offline.results import Evaluation

_MAX_LABEL = 60


def plot_evaluation(found: Evaluation, path: str | Path) -> None:
    """Several targets by their leading estimates, or one by all. The suffix sets the format."""
    first, several = found.targets[0], len(found.targets) > 1
    rows = {it.name: it.lead for it in found.targets} if several else first.estimates
    figure = Figure(figsize=(8, 1.6 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(found.logged.low, found.logged.high, color="0.9")
    axes.axvline(found.logged.value, color="0.4", label="the logging policy")
    for place, it in enumerate(rows.values()):
        if it.unreliable:
            where = axes.get_yaxis_transform()
            axes.text(0.01, place, "unreliable", transform=where, va="center", color="C3")
        else:
            axes.errorbar(it.value, place, xerr=it.high - it.value, fmt="o", color="C0", capsize=3)
    labels = [plain(name).plain[-_MAX_LABEL:] for name in rows]
    axes.set_yticks(range(len(rows)), labels, parse_math=False)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    by = f", by {first.leading}" if several else ""
    axes.set_xlabel(f"{found.reward} per impression{by}, with {found.level * 100:g}% intervals")
    figure.legend(loc="outside upper right", frameon=False)
    try:
        figure.savefig(path, dpi=150)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
