"""The draws really have the probabilities that the client reports."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from banditstream import Client
from banditstream.hashing import salted_hash
from tests.client.cases import document

LEVEL = 1e-4
POLICY = document(
    {"a": 700, "b": 200, "c": 90, "d": 10, "e": 0},
    arms={"b": {"max_share": 600_000}, "e": {"min_share": 30_000}},
    leaf={"rankings": {"0": [[1], [1, 3], [2]], "1": [[2]]}},
    explore=50_000,
)


@pytest.mark.parametrize("candidates", [None, ["e", "d", "c", "b"], ["d", "c"]])
def test_a_million_draws_match_their_propensities_and_explore_is_uniform(candidates):
    client = Client.from_documents([POLICY])
    count = 1_000_000
    choices = client.choose_many("spring", range(count), candidates=[candidates] * count)
    chances = client.probabilities("spring", candidates=candidates)
    assert set(zip(choices.arms, choices.propensities, strict=True)) == set(chances.items())

    seen = Counter(choices.arms)
    expected = [count * chance for chance in chances.values()]
    assert stats.chisquare([seen[arm] for arm in chances], expected).pvalue > LEVEL
    pairs = Counter(zip(choices.arms, choices.slices, strict=True))
    explored = [pairs[arm, "explore"] for arm in chances]
    assert stats.chisquare(explored).pvalue > LEVEL
    assert stats.binomtest(sum(explored), count, 0.05).pvalue > LEVEL


@pytest.mark.parametrize("pattern", ["{}", "req-{:08d}", "{:x}-slot-1"])
def test_salts_and_campaigns_are_independent_for_sequential_ids(pattern):
    ids = [pattern.format(number) for number in range(60_000)]
    salts = [(campaign, salt) for campaign in ("c1", "c2") for salt in ("arm", "group:", "group:2")]
    draws = [np.array(list(map(salted_hash(*salt), ids))) >> 28 for salt in salts]
    pairs = [*combinations(draws, 2), (draws[0][::2], draws[0][1::2])]
    for first, second in pairs:
        cells = np.bincount(first * 16 + second, minlength=256)
        assert stats.chisquare(cells).pvalue > LEVEL


def test_groups_get_their_shares_and_propensities_are_given_the_group():
    groups = [
        {"name": "control", "share": 100_000, "explore": 0, "tree": {"weights": [1, 1]}},
        {"name": "challenger", "share": 300_000, "tree": {"weights": [1, 9]}},
    ]
    client = Client.from_documents([document({"a": 9, "b": 1}, groups=groups, explore=50_000)])
    count = 100_000
    choices = client.choose_many("spring", range(count))
    seen = Counter(zip(choices.groups, choices.arms, choices.propensities, strict=True))
    expected = {
        (group, arm, chance): count * share * chance
        for group, share in {"control": 0.1, "challenger": 0.3, "main": 0.6}.items()
        for arm, chance in client.probabilities("spring", group=group).items()
    }
    assert stats.chisquare([seen[cell] for cell in expected], [*expected.values()]).pvalue > LEVEL
    assert {s for g, s in zip(choices.groups, choices.slices, strict=True) if g == "control"} == {
        "control"
    }
    assert len(set(client.choose_many("spring", range(200), users=["u9"] * 200).groups)) == 1
