"""GP-UCB (Srinivas, Krause, Kakade and Seeger, 2010), with a fixed bonus."""

from dataclasses import dataclass

from policies.features.policy import Optimistic


@dataclass(frozen=True)
class GpUcb(Optimistic):
    structure = "smooth"


POLICY = GpUcb
