import numpy as np
import pyarrow as pa
import pytest

from banditstream import analysis
from evaluation.offline import survey


def test_estimated_propensities_hold_where_candidate_sets_are_too_many_to_count(monkeypatch):
    monkeypatch.setattr(survey, "MAX_GROUPS", 500)
    rng, arms, rows = np.random.default_rng(0), np.array(list("abcdefghijkl")), 20_000
    offers = arms[rng.random((rows, len(arms))).argsort(1)[:, :6]]
    log = {
        "arm": offers[:, 0],
        "candidates": offers.tolist(),
        "propensity": np.full(rows, 1 / 6),
        "reward": rng.random(rows) < 0.1,
    }
    found = analysis.evaluate(pa.table(log), dict.fromkeys(arms.tolist(), 1 / 12))
    assert found.targets[0].estimates["ipw_estimated"].value == pytest.approx(0.1, abs=0.01)
