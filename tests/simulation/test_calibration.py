"""Small versions of the benchmark's calibration runs."""

import numpy as np
import pytest
from scipy.stats import binom, chisquare

from benchmarks.regret import calibration
from tests.learning.traffic import Learned, clicked


@pytest.mark.parametrize("case", ["clicks", "200 contexts", "delays by arm, 3 days old"])
def test_intervals_cover_the_truth(case):
    misses = round(10 * (1 - calibration.coverage(calibration.CASES[case], range(15))).sum())
    assert binom.ppf(0.001, 150, 0.05) <= misses <= binom.ppf(0.999, 150, 0.05)


def test_no_place_in_the_list_of_arms_is_favoured():
    rng, arms, leads = np.random.default_rng(0), list("abcd"), np.zeros(4)
    for _ in range(120):
        rows = [it for arm in arms for it in clicked(arm, 500, rng.binomial(500, 0.02))]
        leads[np.argmax(list(Learned({"arms": arms}, rows).shares().values()))] += 1
    assert chisquare(leads).pvalue > 0.001
