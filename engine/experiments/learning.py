"""What each group of an experiment may learn from."""

from dataclasses import replace

import numpy as np

from engine.campaigns.experiment import MAIN, Experiment
from policies.tallies import Tallies
from policies.tallies.ledger import Axis, Ledger
from policies.tallies.summary import LEDGER_WIDTHS


def learned_from(experiment: Experiment, group: str, tallies: Tallies) -> Tallies:
    """A group's own traffic, and what belongs to no group: so all start from the same history."""
    if not experiment.groups or experiment.shared:
        return tallies
    # With no traffic of its own it would publish no rates, and know nothing when it takes over.
    if group == MAIN and MAIN not in experiment.shares:
        return tallies
    summary = tallies.summary
    wanted = np.array([name in ("", group) for name in summary.names[Axis.GROUP]], bool)

    def own(ledger: Ledger) -> Ledger:
        rows = wanted[ledger[Axis.GROUP]]
        return Ledger(ledger.keys[rows], ledger.counts[rows])

    ledgers = {name: own(getattr(summary, name)) for name in LEDGER_WIDTHS}
    summary = replace(summary, sample=summary.sample and summary.sample.of_groups(("", group)))
    return Tallies(replace(summary, **ledgers).without_unused_names())  # type: ignore[arg-type]
