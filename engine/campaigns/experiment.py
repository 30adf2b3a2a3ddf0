"""A campaign's control and challenger groups."""

from dataclasses import dataclass

from policies.catalog import Policy

MAIN, CONTROL, CHALLENGER = "main", "control", "challenger"


@dataclass(frozen=True)
class Group:
    """Without a `policy` it learns nothing, and serves `arm`, or else an even split."""

    name: str
    share: float
    arm: str | None = None
    policy: Policy | None = None
    explore: float | None = None
    context: tuple[str, ...] | None = None
    """Which of the campaign's fields it may use. Like `explore`, None is as the campaign."""


@dataclass(frozen=True)
class Experiment:
    groups: tuple[Group, ...] = ()
    """The control is first, so that withdrawing the challenger moves none of its users."""
    shared: bool = False
    guardrail: float | None = None
    """The challenger is withdrawn once it is clearly worse by more than this share."""
    salt: str = ""

    @property
    def shares(self) -> dict[str, float]:
        """Of every group that has traffic."""
        shares = {group.name: group.share for group in self.groups}
        rest = round(1 - sum(shares.values()), 6)
        return shares | ({MAIN: rest} if rest else {})

    def group(self, name: str) -> Group | None:
        return next((group for group in self.groups if group.name == name), None)
