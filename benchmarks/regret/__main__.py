"""`python -m benchmarks.regret`"""

from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from benchmarks.regret.features.report import report_features
from benchmarks.regret.report import report_calibration, report_regret
from benchmarks.regret.runs import ROOT, Runs
from benchmarks.regret.tune import tune


@click.command()
@click.option("--seeds", type=click.FloatRange(0, 20), default=1.0, help="Multiplies the seeds.")
@click.option(
    "--only", type=click.Choice(["regret", "calibration", "features"]), help="Run one part."
)
@click.option("--tune", "retune", is_flag=True, help="First find each peer's best setting again.")
@click.option(
    "--upworthy",
    type=click.Path(path_type=Path),
    default=ROOT.parent / "shared/data/upworthy/arms.csv.gz",
    help="A gzipped CSV of test_id, impressions and clicks, with a row for each headline.",
)
def main(seeds: float, only: str | None, retune: bool, upworthy: Path) -> None:
    """Measure regret beside other libraries, and the coverage of the intervals.

    Finished runs are kept in .regret_cache, so adding seeds costs only the new ones.
    """
    runs = Runs(upworthy, ROOT / ".regret_cache")
    with threadpool_limits(1):
        if retune and only != "features":
            tune(runs)
        if only in (None, "regret"):
            report_regret(runs, seeds)
        if only in (None, "calibration"):
            report_calibration(seeds)
        if only in (None, "features"):
            report_features(seeds, retune)


if __name__ == "__main__":
    main()
