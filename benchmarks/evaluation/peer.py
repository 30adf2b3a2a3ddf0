"""The Open Bandit Pipeline on the benchmark's log. Runs in obp's own environment."""

import json
import sys
import time

import numpy as np
import pandas as pd
from obp.ope import (
    DoublyRobust,
    InverseProbabilityWeighting,
    OffPolicyEvaluation,
    SelfNormalizedInverseProbabilityWeighting,
)

started = time.perf_counter()
log, target = pd.read_parquet(sys.argv[1]), pd.read_csv(sys.argv[2])
rows, arms = len(log), len(target)
feedback = {
    "n_rounds": rows,
    "n_actions": arms,
    "action": log["arm"].to_numpy(),
    "reward": log["reward"].to_numpy(),
    "pscore": log["propensity"].to_numpy(),
    "position": None,
    "context": np.zeros((rows, 1)),
}
# Views rather than copies, and means by arm rather than a fitted model: obp at its cheapest.
means = log.groupby("arm")["reward"].mean().to_numpy()
chances, predictions = (
    np.broadcast_to(it[None, :, None], (rows, arms, 1))
    for it in (target["probability"].to_numpy(), means)
)
estimators = [
    InverseProbabilityWeighting(),
    SelfNormalizedInverseProbabilityWeighting(),
    DoublyRobust(),
]
values, intervals = OffPolicyEvaluation(feedback, estimators).summarize_off_policy_estimates(
    chances, predictions, n_bootstrap_samples=int(sys.argv[3]), random_state=0
)
estimates = {name: {"value": it} for name, it in values["estimated_policy_value"].items()}
print(json.dumps({"estimates": estimates, "seconds": time.perf_counter() - started}))
