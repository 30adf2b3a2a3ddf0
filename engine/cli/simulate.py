"""`banditstream simulate`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import orjson
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from engine.cli.flags import check_plot, config_flag, flag
from engine.terminal import plain

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("campaigns_file", metavar="CAMPAIGNS", type=_FILE)
@flag("--world", "world_file", type=_FILE, required=True, help="A YAML file of the true rates.")
@flag("--runs", type=click.IntRange(2, 100_000), default=10, help="Runs of each campaign.")
@flag("--seed", type=click.IntRange(0, 2**32), default=0, help="The seed of the first run.")
@flag(
    "--lift",
    type=click.FloatRange(-1, 10, min_open=True),
    help="Give the days that an experiment needs to show this lift; 0.05 is 5%.",
)
@flag(
    "--design-effect",
    type=click.FloatRange(1, 1e6),
    default=1.0,
    help="For --lift: how many times repeat users raise the variance.",
)
@flag(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw regret over time to this .png, .svg or .pdf file.",
)
@flag("--json", "as_json", is_flag=True, help="Print JSON.")
@config_flag
def command(
    campaigns_file: Path,
    world_file: Path,
    runs: int,
    seed: int,
    lift: float | None,
    design_effect: float,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Run campaigns against a described world, and show their regret.

    Every campaign in CAMPAIGNS meets the same simulated requests, through the real learner and the
    real client. Regret is what the best arm for each request would have earned on top.

    \b
    A small world:
      world:
        duration: 7d
        requests: 24000    # a day
        arms:
          red: {click_rate: 0.02}
          blue: {click_rate: 0.03}
    """
    from engine.campaigns import read_campaigns  # these are slow to import, for --help
    from engine.simulation.comparison import compare, summarise
    from engine.simulation.planning import plan
    from engine.simulation.world_file import read_world, world_warnings

    check_plot(plot)
    campaigns = read_campaigns(campaigns_file)
    world = read_world(world_file, campaigns)
    errors = Console(stderr=True)
    for campaign in campaigns:
        if campaign.prior_campaign:
            note = f"warning: {campaign.name!r} runs without its prior from another campaign"
            errors.print(plain(f"{note}, which needs a live engine; state the rates instead."))
    for warning in world_warnings(world, campaigns):
        errors.print(plain(f"warning: {warning}"))
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        task = progress.add_task("Simulating", total=runs * len(campaigns))
        results = compare(
            campaigns, world, range(seed, seed + runs), lambda: progress.advance(task)
        )
    summary, requests = summarise(results), world.steps * world.requests
    for result in results if lift is not None else ():
        summary[result.campaign.name]["detect"] = plan(result, world, lift or 0, design_effect)
    if as_json:
        click.echo(orjson.dumps({"runs": runs, "requests": requests, "campaigns": summary}))
    else:
        Console().print(_table(summary, f"Means of {runs} runs of {requests:,} requests, ± 95%."))
        for name, it in ((name, it["detect"]) for name, it in summary.items() if "detect" in it):
            pair = (
                f"{it['group']} ({it['shares'][0]:.0%}) over {it['over']} ({it['shares'][1]:.0%})"
            )
            days = f"{it['days']:,.1f} days, with {it['power']:.0%} power"
            Console().print(plain(f"{name}: a lift of {it['lift']:.1%} of {pair} shows in {days}."))
    if plot:
        from engine.simulation.plot import plot_regret

        plot_regret(results, world, plot)


def _table(summary: Mapping[str, Any], caption: str) -> Table:
    columns = {"earned": "earned", "regret": "regret", "even_split_regret": "even split's regret"}
    if any("gain" in entry for entry in summary.values()):
        columns["gain"] = "gain over first"
    table = Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left", pad_edge=False)
    for header in ("campaign", "goal"):
        table.add_column(header, overflow="fold")
    for header in columns.values():
        table.add_column(header, justify="right", overflow="fold")
    for name, entry in summary.items():
        table.add_row(plain(name), entry["goal"], *(_shown(entry.get(key)) for key in columns))
    return table


def _shown(estimate: Mapping[str, float] | None) -> str:
    if estimate is None:
        return ""
    digits = 0 if abs(estimate["mean"]) >= 100 else 1
    return f"{estimate['mean']:,.{digits}f} ± {estimate['high'] - estimate['mean']:,.{digits}f}"
