"""The headers of blocks on the tallies topic."""

import msgspec

from policies.settings import Progress


class Advance(msgspec.Struct, tag=True):
    """All tallies of one attribute partition, up to this progress, have been sent."""

    partition: int
    progress: Progress


class Loan(msgspec.Struct, tag=True):
    """A campaign's tallies, for the campaigns that take their prior from it."""

    campaign: str
    pages: int
    page: int
    data: bytes
