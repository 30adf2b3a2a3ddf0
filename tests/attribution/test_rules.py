"""The rules, with the answers written out, so that the reference is not their only witness."""

import orjson
import pytest

from engine.attribution import merge
from tests.support.reference import DAY, HOUR, SKEW
from tests.support.rig import Rig
from tests.support.traffic import START


def shown(id_="a", ts=START, **fields):
    return "impressions", {"id": id_, "ts": ts, "campaign": "spring", "arm": "red", **fields}


def click(delay, id_="a"):
    return "clicks", {"id": id_, "ts": START + delay}


def bought(delay, id_="a", **fields):
    return "conversions", {"id": id_, "ts": START + delay, **fields}


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, {"spring": {"arms": ["red", "blue"], "goal": "value"}}) as rig:
        yield rig


def red(rig):
    return rig.status()["campaigns"]["spring"]["arms"]["red"]


def fates(rig, kind):
    return {fate: count for fate, count in rig.status()["events"][kind].items() if count}


def test_windows_include_their_bounds(rig):
    delays = {"early": -SKEW - 1, "first": -SKEW, "last": DAY, "over": DAY + 1}
    rig.feed([*map(shown, delays), *(click(delay, id_) for id_, delay in delays.items())])
    assert fates(rig, "clicks") == {"received": 4, "counted": 2, "late": 2}


def test_a_click_that_arrives_last_turns_a_late_conversion_into_a_counted_one(rig):
    rig.feed([shown(), bought(3 * DAY, value=9.99)])
    assert fates(rig, "conversions") == {"received": 1, "late": 1}
    rig.feed([click(HOUR)])
    assert fates(rig, "conversions") == {"received": 1, "counted": 1}
    assert (red(rig)["click_conversions"], red(rig)["view_conversions"]) == (1, 0)


def test_a_decision_converts_once_and_sums_its_distinct_conversions(rig):
    first, resent = bought(1, value=0.1, conversion_id=7), bought(9, value=50, conversion_id="7")
    rig.feed([shown(), resent, bought(2, value=0.2), bought(2, value=0.2), first])
    assert (red(rig)["conversions"], red(rig)["value"]) == (1, 0.3)
    assert fates(rig, "conversions") == {"received": 4, "counted": 2, "duplicate": 2}


def test_the_earliest_copy_counts_and_a_differing_one_raises_a_warning(rig):
    rig.feed([shown(ts=START + 5, arm="blue", slice="explore"), click(10), shown("b"), shown("b")])
    assert rig.status()["warnings"] == []
    rig.feed([shown()])
    assert (red(rig)["impressions"], red(rig)["clicks"]) == (2, 1)
    assert rig.documents(rig.topics.exploration) == {}
    assert "being reused" in rig.status()["warnings"][0]


def test_a_decision_keeps_the_settings_it_was_stored_under(rig):
    rig.feed([shown(context={"device": "ios"})])
    shorter = {"arms": ["red"], "windows": {"impression": "1m"}, "context": {"device": "category"}}
    rig.apply({"spring": shorter})
    rig.feed([shown(context={"device": "ios"}), shown("b"), click(HOUR), click(HOUR, "b")])
    assert fates(rig, "clicks") == {"received": 2, "counted": 1, "late": 1}
    assert rig.status()["warnings"] == []


def test_an_exploration_record_holds_the_request_and_its_outcomes_but_not_the_user(rig):
    request = {"context": {"url": "é\n"}, "propensity": 0.5, "version": 3, "candidates": ["red", 7]}
    rig.feed([shown(slice="explore", user="u9", **request), shown("b", slice="explore", user="u9")])
    rig.feed([shown("c"), click(5), bought(2 * DAY, value=4)])
    records = rig.documents(rig.topics.exploration)
    assert records.keys() == {"a", "b"}
    assert (
        records["a"].items()
        >= {
            **shown()[1],
            **request,
            "candidates": ["red", "7"],
            "slice": "explore",
            "clicked": True,
            "click_ts": START + 5,
            "converted": True,
            "conversion_ts": START + 2 * DAY,
            "value": 4.0,
            "click_closes": START + DAY,
            "conversion_closes": START + 7 * DAY,
        }.items()
    )
    assert records["a"]["user"] == records["b"]["user"] is not None
    assert b"u9" not in orjson.dumps(records)


def test_one_id_with_endless_outcomes_meets_a_limit_and_a_warning(rig):
    count = merge.MAX_OUTCOMES + 50
    rig.feed([shown(), *(bought(delay, value=1) for delay in range(count))])
    assert fates(rig, "conversions")["duplicate"] == 50
    assert red(rig)["value"] == merge.MAX_OUTCOMES
    assert "placeholder" in rig.status()["warnings"][0]


def test_the_largest_events_fit_in_records(rig, monkeypatch):
    sizes, commit = [], rig.log.commit

    def measuring(records, *rest):
        sizes.extend(len(value or b"") for pairs in records.values() for _, value in pairs)
        return commit(records, *rest)

    monkeypatch.setattr(rig.log, "commit", measuring)
    wide = [shown(n, slice="explore", context={"x": f"{n:x}" * 40_000}) for n in range(16, 116)]
    rig.feed([*wide, ("clicks", b"\x01" * 900_000)])
    assert red(rig)["impressions"] == 100
    assert 500_000 < max(sizes) <= 900_000
