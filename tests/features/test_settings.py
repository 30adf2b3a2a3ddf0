from collections import Counter
from itertools import combinations

import pytest

from engine.campaigns import parse_campaign
from engine.errors import InputError
from engine.learning import needs_refit
from policies.catalog import policy_name
from policies.features.parts import Parts

PARTS = {"image": ["sea", "city"], "button": ["buy", "look"]}
VAST = {f"p{part}": list(range(10)) for part in range(6)}


@pytest.mark.parametrize(
    ("spec", "policy"),
    [
        ({"parts": PARTS, "exclude_parts": [{"image": "sea", "button": ["buy"]}]}, "factorial"),
        ({"parts": PARTS, "arms": {"button=buy|image=sea": {"max_share": 0.5}}}, "factorial"),
        ({"parts": VAST, "frequency_cap": "3", "fatigue": "yes"}, "factorial"),
        ({"parts": {"bid": {"from": -0.3, "to": 0.3, "steps": 7}}, "policy": "gp-ucb"}, "gp-ucb"),
        ({"arms": {"a": {"features": {"at": [1, "2.5"]}}}, "fatigue": True}, "linear-thompson"),
        ({"arms": ["a"], "policy": {"name": "linucb", "link": "linear"}}, "linucb"),
    ],
)
def test_settings_come_back_from_their_record(spec, policy):
    campaign = parse_campaign("spring", spec)
    assert policy_name(campaign.policy) == policy
    assert parse_campaign("spring", campaign.spec) == campaign


def test_a_range_has_tidy_steps():
    campaign = parse_campaign("spring", {"parts": {"bid": {"from": -0.1, "to": 0.2, "steps": 4}}})
    assert campaign.arm_names == ("bid=-0.1", "bid=0", "bid=0.1", "bid=0.2")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"parts": {"image": ["a|b"]}}, "no | or ="),
        ({"parts": {"image": ["a", "a"]}}, "each option once"),
        ({"parts": {"a": ["x" * 200], "b": ["y" * 200]}}, "over 256 bytes"),
        ({"parts": PARTS, "arms": {"red": {"paused": True}}}, "no combination"),
        ({"parts": PARTS, "exclude_parts": [{"image": "see"}]}, "did you mean sea"),
        ({"parts": PARTS, "exclude_parts": [{"image": ["sea", "city"]}]}, "next to no combination"),
        ({"arms": ["a"], "exclude_parts": [{"image": "sea"}]}, "add parts"),
        ({"parts": VAST, "policy": "thompson"}, "only factorial"),
        ({"arms": ["a"], "fatigue": True, "policy": "softmax"}, "does not learn fatigue"),
        ({"arms": ["a"], "frequency_cap": 1.5}, "whole number"),
        ({"arms": ["a"], "policy": {"name": "linucb", "link": "logit"}}, "logistic"),
    ],
)
def test_unsound_settings_are_refused(spec, message):
    with pytest.raises(InputError) as refusal:
        parse_campaign("spring", spec)
    assert message in str(refusal.value)


def test_new_features_need_a_refit_but_an_exclusion_does_not():
    def changes(old, new):
        return needs_refit(parse_campaign("spring", old), parse_campaign("spring", old | new))

    assert changes({"arms": ["a"], "policy": "linucb"}, {"arms": {"a": {"features": {"x": 1}}}})
    assert not changes({"parts": PARTS}, {"exclude_parts": [{"image": "sea"}]})
    paused = "|".join(f"{part}=1" for part in VAST)
    assert not changes({"parts": VAST}, {"arms": {paused: {"paused": True}}})


@pytest.mark.parametrize("sizes", [(5, 5, 5, 5), (2, 3, 4), (2,) * 8, (10,) * 6])
def test_each_pair_of_parts_is_independent_in_the_design(sizes):
    parts = Parts({str(at): tuple(map(str, range(size))) for at, size in enumerate(sizes)})
    rows = parts.design(400)
    for a, b in combinations(range(len(sizes)), 2):
        first, second = (Counter(row[part] for row in rows) for part in (a, b))
        pairs = Counter((row[a], row[b]) for row in rows)
        assert len(pairs) == sizes[a] * sizes[b]
        assert all(count * len(rows) == first[i] * second[j] for (i, j), count in pairs.items())
