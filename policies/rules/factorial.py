"""Thompson sampling on the effects of parts, and of their pairs (Hill et al., 2017)."""

from dataclasses import dataclass

from policies.catalog import parameter
from policies.features.policy import Sampling


@dataclass(frozen=True)
class Factorial(Sampling):
    structure = "factorial"
    spread: float = parameter(0.8, 0.0, 10.0)
    """Wider than usual, since a good pair can hide among options that look poor."""


POLICY = Factorial
