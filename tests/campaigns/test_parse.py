import contextlib
import re

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.campaigns import DEFAULT_WINDOWS, parse_campaign
from engine.errors import InputError

FULL = {
    "arms": {
        "red": {"min_share": 0.1, "starts": "2027-03-01T09:00:00+01:00", "features": {"hue": 0.5}},
        "blue": {"max_share": 0.5, "ends": "2027-04-01", "paused": True},
        "green": {"requires": {"os": ["ios", 7, True], "age": {"min": 18}}},
    },
    "goal": "value",
    "context": {"os": "category", "hour": {"bins": [6, 12.5]}, "age": "number"},
    "policy": {"name": "fixed", "weights": {"red": 1, "blue": 2, "green": 0}},
    "explore": 0,
    "windows": {"impression": "1h30m", "conversion": "2w", "view": 0, "lateness": "90s"},
    "half_life": "1.5d",
    "prior": {"campaign": "winter", "rate": 2, "arms": {"red": 3}, "delay": {"1h": 0.3, "7d": 1}},
    "paused": False,
}


def test_defaults():
    campaign = parse_campaign("spring", {"arms": ["red", 7]})
    assert campaign.arm_names == ("7", "red")
    assert (campaign.goal, campaign.goal_named, campaign.explore) == ("clicks", False, 0.05)
    assert campaign.windows == DEFAULT_WINDOWS
    assert (
        parse_campaign("s", {"arms": ["a"], "windows": {"impression": "1s"}}).windows.view_ms
        == 1000
    )


@pytest.mark.parametrize("spec", [FULL, {"arms": ["null"]}, {"arms": ["a"], "half_life": "never"}])
def test_the_record_parses_back(spec):
    campaign = parse_campaign("spring", spec)
    assert parse_campaign("spring", orjson.loads(orjson.dumps(campaign.spec))) == campaign


def test_units():
    campaign = parse_campaign("spring", FULL)
    assert (campaign.windows.impression_ms, campaign.windows.view_ms) == (5_400_000, 0)
    assert campaign.half_life_ms == 129_600_000
    blue, green, red = campaign.arms
    assert (red.starts_ms, blue.ends_ms) == (1_803_888_000_000, 1_806_537_600_000)
    assert green.requires["os"].values == ("7", "ios", "true")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"explore": 5}, "spring.explore is 5; use a share from 0 to 1, such as 0.05"),
        ({"explore": True}, "spring.explore is True"),
        ({"explore": "nan"}, "spring.explore is 'nan'"),
        ({"exlpore": 0.1}, "spring.exlpore is not a setting; did you mean explore?"),
        ({"arms": None}, "spring.arms is missing; use a list"),
        ({"arms": ["a", "a"]}, "spring.arms[1] is 'a'; name each arm once"),
        ({"arms": [1.5]}, "use text or a whole number"),
        ({"arms": ["x" * 300]}, "at most 256 bytes"),
        ({"arms": list(range(1001))}, "1,001 entries; use at most 1,000"),
        ({"arms": [f"{it:0250}" for it in range(900)]}, "use at most 200,000"),
        ({"arms": {"a": {"min_share": 0.6}, "b": {"min_share": 0.6}}}, "min_share sums to 1.2"),
        ({"arms": {"a": {"max_share": 0.3}}}, "max_share sums to 0.3"),
        ({"arms": {"a": {"starts": "2027-02-01", "ends": "2027-01-01"}}}, "a time after starts"),
        ({"arms": {"a": {"starts": 1767225600}}}, "epoch milliseconds"),
        ({"arms": {"a": {"requires": {"age": {}}}}}, "either a list of values, or min and max"),
        ({"goal": "conversion"}, "did you mean conversions?"),
        ({"context": ["os"]}, "use a map"),
        ({"context": {"h": {"bins": [3, 1]}}}, "rising order"),
        ({"policy": "tompson"}, "did you mean thompson?"),
        ({"policy": {"name": "ucb1", "epsilon": 1}}, "spring.policy.epsilon is not a setting"),
        ({"policy": {"name": "fixed", "weights": {"red": 1}}}, "weights.blue is missing"),
        (
            {"windows": {"conversion": 7}},
            "spring.windows.conversion is 7; use a duration with a unit",
        ),
        ({"windows": {"conversion": "-1d"}}, "use a duration"),
        ({"prior": {"arms": {"rde": 0.1}}}, "did you mean red?"),
        ({"prior": {"rate": 2}}, "a share from 0 to 1"),
        ({"prior": {"campaign": "spring"}}, "name another campaign"),
        ({"prior": {"log": "past.csv"}}, "a worker reads no files"),
        ({"prior": {"delay": {"1h": 0.9, "1d": 0.5}}}, "rise with age"),
    ],
)
def test_errors_give_the_place_the_value_and_the_remedy(change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_campaign("spring", {"arms": ["red", "blue"]} | change)


def paths(value):
    yield ()
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield from ((key, *rest) for rest in paths(value[key]))


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6)
JSON = st.recursive(
    SCALARS,
    lambda it: st.lists(it, max_size=3) | st.dictionaries(st.text(max_size=3), it),
    max_leaves=4,
)


@settings(max_examples=600, deadline=None, derandomize=True)
@given(st.sampled_from(list(paths(FULL))), JSON)
def test_any_json_anywhere_is_accepted_or_refused_cleanly(path, value):
    holder = {"spec": orjson.loads(orjson.dumps(FULL))}
    *above, last = ("spec", *path)
    place = holder
    for key in above:
        place = place[key]
    place[last] = value
    campaign = None
    with contextlib.suppress(InputError):
        campaign = parse_campaign("spring", holder["spec"])
    if campaign:
        assert parse_campaign("spring", orjson.loads(orjson.dumps(campaign.spec))) == campaign
