"""Thompson sampling on fields, features and their interactions (Agrawal and Goyal, 2013)."""

from dataclasses import dataclass

from policies.features.policy import Sampling


@dataclass(frozen=True)
class LinearThompson(Sampling):
    structure = "linear"


POLICY = LinearThompson
