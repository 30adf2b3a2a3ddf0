"""Results as tables: medians over the rounds, and ratios taken within each round."""

from collections.abc import Callable, Iterable
from statistics import median

from benchmarks.throughput.meter import Measurement
from benchmarks.throughput.peers import PEERS
from benchmarks.throughput.scenarios import USUAL

Results = dict[str, dict[int, Measurement]]  # by name, then round
Figure = Callable[[Measurement], float]


def per_cpu_second(run: Measurement) -> float:
    return run.events / sum(run.cpu)


def per_second(run: Measurement) -> float:
    return run.events / run.wall


def per_broker_second(run: Measurement) -> float:
    return run.events / max(run.broker_cpu, 0.01)


_COLUMNS: dict[str, tuple[Figure, str]] = {
    "events": (lambda run: run.all_events / 1e6, "{:.1f}M"),
    "events per CPU-second": (lambda run: per_cpu_second(run) / 1e3, "{:,.0f}k"),
    "with start-up": (lambda run: run.all_events / run.cold_cpu / 1e3, "{:,.0f}k"),
    "events per second": (lambda run: per_second(run) / 1e3, "{:,.0f}k"),
    "broker CPU-s per million": (lambda run: 1e6 / per_broker_second(run), "{:.2f}"),
    "peak GB": (lambda run: run.peak_bytes / 1e9, "{:.2f}"),
}


def describe(name: str, run: Measurement) -> str:
    figures = [f"{form.format(figure(run))} {title}" for title, (figure, form) in _COLUMNS.items()]
    if len(run.cpu) > 1:
        figures.append("shares " + " ".join(f"{it / sum(run.cpu):.0%}" for it in run.cpu))
    return f"{name}: {', '.join(figures)}"


def tables(results: Results) -> str:
    def ratios(top: str, bottom: str, figure: Figure, form: str = "{:.2f}×") -> str:
        rounds = results[top].keys() & results[bottom].keys()
        values = [figure(results[top][at]) / figure(results[bottom][at]) for at in rounds]
        return _spread(values, form)

    rows = [
        [name, *(_spread(map(figure, runs.values()), form) for figure, form in _COLUMNS.values())]
        for name, runs in results.items()
    ]
    parts = [_table(["median (least–most)", *_COLUMNS], rows)]
    if USUAL in results:
        speeds = per_cpu_second, per_second, per_broker_second, lambda run: 1 / run.peak_bytes
        rows = [[it, *(ratios(USUAL, it, by) for by in speeds)] for it in results if it in PEERS]
        titles = ["per CPU-second", "per second", "per broker CPU-second", "less memory"]
        parts.append(_table(["the worker's lead over", *titles], rows))
        others = [it for it in results if it not in PEERS and it != USUAL]
        rows = [[it, ratios(it, USUAL, per_cpu_second, "{:.0%}")] for it in others]
        parts.append(_table(["scenario", "of the usual events per CPU-second"], rows))
    return "\n\n".join(filter(None, parts))


def _spread(values: Iterable[float], form: str) -> str:
    if not (found := sorted(values)):
        return "–"
    low, middle, high = (form.format(it) for it in (found[0], median(found), found[-1]))
    return middle if low == high else f"{middle} ({low}–{high})"


def _table(titles: list[str], rows: list[list[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows] if rows else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
