"""Thompson sampling on the effects of parts, and of their pairs (Hill et al., 2017)."""

from dataclasses import dataclass

from policies.features.policy import Sampling


@dataclass(frozen=True)
class Factorial(Sampling):
    structure = "factorial"


POLICY = Factorial
