"""Priors across partitions: a campaign's owner lends its tallies to those that start from them."""

import struct
from collections.abc import Iterator

from engine.events.kinds import KINDS
from engine.stages.messages import Loan
from engine.stages.snapshots import Snapshots, pages_of
from engine.stages.stored import Stored
from policies.tallies import Tallies
from state.table import Table


class Loans:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._snapshots = Snapshots(table, b"b", Tallies)
        self.borrowed = {name: self._snapshots.load(name) for name in self._snapshots.heads}
        # For each partition and source, how much the source had seen at the last loan.
        self._lent = Stored(table, b"lent", dict[str, int])

    def lend(self, source: str, lane: int, tallies: Tallies, grown: bool) -> Iterator[Loan]:
        """A new loan whenever the source's impressions or outcomes have doubled."""
        key = f"{lane}/{source}"
        if key in self._lent.value and not grown:
            return
        totals = tallies.totals().values()
        counts = [sum(getattr(it, kind) for it in totals) for kind in KINDS]
        size = sum(max(count, 0).bit_length() for count in counts)
        if size > self._lent.value.get(key, 0):
            self._lent.value[key] = size
            self._lent.save()
            pages = pages_of(tallies.to_bytes())
            for number, page in enumerate(pages):
                yield Loan(source, len(pages), number, page)

    def receive(self, loan: Loan) -> bool:
        """True once the last page has come."""
        keys = [struct.pack(">cI", b"i", n) + loan.campaign.encode() for n in range(loan.pages - 1)]
        if loan.page < len(keys):
            self._table.put(keys[loan.page], loan.data)
            return False
        pages = [page or b"" for page in self._table.get_many(keys)]
        self._snapshots.save(loan.campaign, b"".join([*pages, loan.data]))
        self.borrowed[loan.campaign] = self._snapshots.load(loan.campaign)
        for key in keys:
            self._table.delete(key)
        return True
