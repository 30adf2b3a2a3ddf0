"""Draws cumulative regret over time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from engine.simulation.comparison import Result, interval
from evaluation.worlds import World
from policies.settings import DAY_MS


def plot_regret(results: Sequence[Result], world: World, path: Path) -> None:
    """One panel for each goal, since their units differ."""
    goals = list(dict.fromkeys(result.campaign.goal for result in results))
    figure = Figure(figsize=(8, 4.5 * len(goals)), layout="constrained")
    days = np.arange(1, world.steps + 1) * world.step_ms / DAY_MS
    for goal, axes in zip(goals, figure.subplots(len(goals), squeeze=False)[:, 0], strict=True):
        shown, lines = [result for result in results if result.campaign.goal == goal], []
        for result in shown:
            mean, low, high = interval(result.regret)
            lines += axes.plot(days, mean)
            axes.fill_between(days, low, high, color=lines[-1].get_color(), alpha=0.15, linewidth=0)
        axes.set(xlabel="days", ylabel=f"cumulative regret ({goal})", xlim=0, ylim=0)
        axes.set_title(f"Mean of {len(shown[0].scores)} runs, with 95% intervals")
        for text, result in zip(
            axes.legend(lines, ["…"] * len(lines)).get_texts(), shown, strict=True
        ):
            text.set(text=result.campaign.name, parse_math=False)
    figure.savefig(path, dpi=150)
