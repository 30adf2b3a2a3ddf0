"""LinUCB (Li, Chu, Langford and Schapire, 2010), on the model of `linear-thompson`."""

from dataclasses import dataclass

from policies.features.policy import Optimistic


@dataclass(frozen=True)
class LinUcb(Optimistic):
    structure = "linear"


POLICY = LinUcb
