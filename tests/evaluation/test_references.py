"""Against obp on the Open Bandit Dataset, and SciPy on Hillstrom's e-mails."""

import json

import numpy as np
import pandas as pd
import pytest

from banditstream import analysis

ITEMS = 34
COLUMNS = {"arm": "item_id", "reward": "click"}


def target_of(case):
    def chances(position):
        items = np.arange(ITEMS)
        weights = {
            "uniform": lambda: np.ones(ITEMS),
            "linear": lambda: items + 1,
            "linear_shifted": lambda: (items + 7 * position) % ITEMS + 1,
            "most_clicked": lambda: items == case["items_by_position"][position],
        }[case["policy"]]()
        return {"arm": items, "position": position + 1, "probability": weights / weights.sum()}

    return pd.concat(pd.DataFrame(chances(position)) for position in range(3))


def test_every_estimator_equals_obp(shared_data):
    reference = json.loads((shared_data / "obd" / "reference.json").read_text())
    logs = {
        key: pd.read_csv(shared_data / "obd" / it["file"]) for key, it in reference["logs"].items()
    }
    for case in reference["cases"]:
        logged, found = case["propensity"] == "logged", {}
        columns = COLUMNS | ({"propensity": "propensity_score"} if logged else {})
        for limit in (1.57, 9.7, 97):
            estimates = analysis.evaluate(
                logs[case["log"]],
                target_of(case),
                columns=columns,
                reward_model="arms",
                folds=1,
                clip=limit,
            ).estimates
            found |= estimates | {f"{name}_{limit}": it for name, it in estimates.items()}
        if not logged:
            assert "ipw" not in found
            found |= {name: found[f"{name}_estimated"] for name in ("ipw", "snipw")}
        values = {name: found[name].value for name in case["values"]}
        assert values == pytest.approx(case["values"], abs=1e-9, rel=0), case["policy"]
        assert found["ipw"].ess == pytest.approx(case["weights"]["ess"])
        for name, (low, high) in case.get("bootstrap95", {}).items():
            assert found[name].high - found[name].low == pytest.approx(high - low, rel=0.15)


def test_differences_equal_scipy(shared_data):
    folder = shared_data / "hillstrom"
    frame = pd.read_csv(folder / "hillstrom.csv.gz")
    for name, case in json.loads((folder / "reference.json").read_text())["cases"].items():
        arm, reward = name.split("/")
        it = analysis.differences(frame, "No E-Mail", columns={"arm": "segment", "reward": reward})[
            arm
        ]
        expected = [
            case[key] for key in ("mean", "mean_control", "diff", "se", "welch_t", "welch_p")
        ]
        found = [it.mean, it.control_mean, it.value, it.error, it.t, it.p_value]
        assert found == pytest.approx(expected, rel=1e-9, abs=0)
