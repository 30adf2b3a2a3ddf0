"""How to evaluate. Standard library only, so that the command line starts quickly."""

from dataclasses import dataclass

from evaluation.errors import Unanswerable
from evaluation.intervals import check_level

REWARD_MODELS = ("counts", "arms", "trees")
PROPENSITY_MODELS = ("auto", "calibrated", "counts", "logistic", "trees")
MAX_FOLDS = 10


@dataclass(frozen=True)
class Options:
    level: float = 0.95
    reward_model: str = "counts"
    propensity_model: str = "auto"
    folds: int = 3
    """1 turns cross-fitting off."""
    clip: float | None = None
    """Where weights are clipped or switched; by default the square root of the number of rows."""
    shrinkage: float | None = None
    """λ in λw / (w² + λ); by default `clip` if that is given, else the number of rows."""
    refits: int = 100
    """How often a replayed learner updates its policy."""
    seed: int = 0

    def __post_init__(self) -> None:
        check_level(self.level)
        rules = {
            "reward_model": (self.reward_model in REWARD_MODELS, " or ".join(REWARD_MODELS)),
            "propensity_model": (
                self.propensity_model in PROPENSITY_MODELS,
                " or ".join(PROPENSITY_MODELS),
            ),
            "folds": (1 <= self.folds <= MAX_FOLDS, f"1 to {MAX_FOLDS}"),
            "clip": (self.clip is None or 0 < self.clip < 1e300, "a number above 0"),
            "shrinkage": (self.shrinkage is None or 0 < self.shrinkage < 1e300, "a number above 0"),
            "refits": (self.refits >= 1, "1 or more"),
            "seed": (self.seed >= 0, "0 or more"),
        }
        for name, (holds, remedy) in rules.items():
            if not holds:
                raise Unanswerable(f"{name} is {getattr(self, name)!r}; use {remedy}")
