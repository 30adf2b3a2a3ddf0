"""Thompson sampling on a Gaussian process over the arms' features."""

from dataclasses import dataclass

from policies.features.policy import Sampling


@dataclass(frozen=True)
class GpThompson(Sampling):
    structure = "smooth"


POLICY = GpThompson
