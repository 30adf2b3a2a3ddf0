"""A random forest (Breiman, 2001) for each arm, which serves once held-out traffic bears it out."""

from dataclasses import dataclass

from policies.catalog import parameter
from policies.features.policy import FeaturePolicy


@dataclass(frozen=True)
class Forest(FeaturePolicy):
    min_auc: float = parameter(0.55, 0.5, 1.0)
    """What an arm's model must reach on held-out decisions."""
    trees: float = parameter(30, 5, 500)


POLICY = Forest
