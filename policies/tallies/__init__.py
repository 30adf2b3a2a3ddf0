"""A campaign's counts: mergeable, exact and of bounded size."""

from policies.tallies.rows import TALLY_SCHEMA
from policies.tallies.running import Tallies
from policies.tallies.summary import ArmTotals

__all__ = ["TALLY_SCHEMA", "ArmTotals", "Tallies"]
