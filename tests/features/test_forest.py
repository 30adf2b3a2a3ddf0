import numpy as np
import pytest
from scipy.special import ndtr

from policies.features import gates
from policies.settings import DAY_MS
from tests.learning.traffic import Learned, row

FIELDS = {"os": "category", "age": "number", "site": "category", "hour": "number"}
SPEC = {"arms": ["a", "b"], "policy": "forest", "context": FIELDS}


def explored(rate, size=12_000, start=0, slice="explore"):
    rng, rows = np.random.default_rng(size + start), []
    for number, (os, age, site, hour) in enumerate(
        rng.integers([2, 8, 40, 8], size=(size, 4)).tolist()
    ):
        context = {"os": "iw"[os], "age": 10 * age, "site": str(site), "hour": hour}
        arm, at = "ab"[number % 2], start + number * 8 * DAY_MS // size
        click = 5 if rng.random() < rate(arm, os, age >= 4) else -1
        rows.append(row(arm, at=at, context=context, click=click, slice=slice))
    return rows


def crossed(arm, os, older):
    return 0.3 if (arm == "a") == (os != older) else 0.08


def test_it_personalises_where_two_fields_decide_together():
    learned = Learned(SPEC, explored(crossed))
    model = learned.status["model"]
    assert model["stage"] == "personalising" and set(list(model["fields"])[:2]) == {"os", "age"}
    assert all(it["state"] == "passed" and 0.62 < it["auc"] < 0.72 for it in model["arms"].values())
    assert model["gain_kept"] > 0.95
    for os, age, best in [("i", 25, "b"), ("i", 61, "a"), ("w", 0, "a"), ("w", 99, "b")]:
        assert learned.shares({"os": os, "age": age, "site": "new"})[best] == pytest.approx(0.975)


@pytest.mark.parametrize(
    ("rate", "slice", "state", "stage"),
    [
        (lambda *_: 0.2, "explore", "failed", "waiting"),
        (lambda arm, os, older: 0.1 + 0.2 * os, "explore", "passed", "testing"),
        (crossed, "policy", "collecting", "waiting"),
    ],
)
def test_the_default_policy_serves_while_there_is_nothing_to_personalise(rate, slice, state, stage):
    rows = explored(rate, 5000, slice=slice)
    learned = Learned(SPEC, rows)
    assert learned.status["model"]["stage"] == stage
    assert {it["state"] for it in learned.status["model"]["arms"].values()} == {state}
    assert learned.document == Learned(SPEC | {"policy": "thompson"}, rows).document


def test_models_that_fail_later_are_withdrawn():
    later = explored(lambda *_: 0.19, 9000, start=8 * DAY_MS)
    model = Learned(SPEC, explored(crossed, 16_000) + later).status["model"]
    assert {it["state"] for it in model["arms"].values()} == {"withdrawn"}
    assert model["stage"] == "waiting"


def test_the_chances_of_all_looks_sum_to_the_limit():
    looks = np.unique(np.geomspace(gates.MIN_OUTCOMES, 1e15, 3000).astype(np.int64))
    chances = ndtr([-gates.deviations_needed(it) for it in looks[:-1].tolist()])
    assert 0.8 < chances @ np.diff(looks) / gates.FALSE_OPENINGS < 1
