"""Offline evaluation and experiment statistics on dataframes. These need the engine's package.

Bad input raises ValueError.
"""

try:
    from engine.offline.api import evaluate, plot
    from engine.offline.experiments import best, differences, lift, mismatch, report, uplift
    from evaluation.experiments.planning import days_to_detect
except ModuleNotFoundError as error:
    raise ImportError(
        "banditstream.analysis comes with the package banditstream-engine. Install that in place "
        "of the client-only package banditstream, or in an environment of its own."
    ) from error

__all__ = [
    "best",
    "days_to_detect",
    "differences",
    "evaluate",
    "lift",
    "mismatch",
    "plot",
    "report",
    "uplift",
]
