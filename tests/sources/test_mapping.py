import re

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.attribution.clock import Clock, Patience, Report
from engine.campaigns.setting import Setting
from engine.errors import InputError
from engine.events.decode import decode
from engine.sources.feeds import SourceFeed
from engine.sources.settings import parse_sources
from streams.topics import Chunk
from tests.events.test_decode import ALSO_GOOD, NOW, json_values
from tests.support.reference import DAY, KINDS


def feed(**source):
    return SourceFeed(*parse_sources(Setting("sources", {"wins": source})), None)


def outcomes(source, records):
    """For each record, its columns or the reason that it was refused."""
    values = [it if isinstance(it, bytes) else orjson.dumps(it) for it in records]
    found = [None] * len(values)
    for _, decoded in source.read(Chunk(0, len(values), values), NOW).decoded:
        for row, position in enumerate(decoded.positions):
            found[position] = {name: it[row].as_py() for name, it in decoded.columns.items()}
        for position, reason in decoded.rejects:
            found[position] = reason
    return found


def test_with_nothing_mapped_a_source_reads_the_engines_own_format():
    own = decode("impressions", ALSO_GOOD, NOW).columns
    for name in own.keys() - {"context"}:
        mapped = [it[name] for it in outcomes(feed(impressions=None), ALSO_GOOD)]
        assert mapped == own[name].to_pylist()


@pytest.mark.parametrize(
    ("written", "how"),
    [
        (NOW // 1000 - 0.877, {"unit": "s"}),
        (str(NOW - 877), {}),
        ((NOW - 877) * 1000 + 999, {"unit": "us"}),
        ((NOW - 877) * 10**6, {"unit": "ns"}),
        ("2025-12-31T23:59:59.123999Z", {"unit": "s"}),
        ("2026-01-01 00:59:59.123", {"zone": "Europe/Paris"}),
    ],
)
def test_times_in_any_unit_come_to_the_same_millisecond(written, how):
    source = feed(clicks={"ts": {"from": "at", **how}})
    alone, beside, _ = outcomes(source, [{"id": 1, "at": written}]) + outcomes(
        source, [{"id": 1, "at": written}, {"id": 2, "at": "never"}]
    )
    assert alone["ts"] == beside["ts"] == NOW - 877


def test_a_refusal_names_the_field_its_path_and_the_value():
    source = feed(conversions={"id": r"a\.b[1].c", "value": "sum", "ts": "at"})
    good = {"a.b": [0, {"c": "x"}], "sum": "1.5", "at": NOW}
    changes = [{}, {"sum": "1,5"}, {"at": "2026-01-01 00:00:00"}, {"at": NOW // 1000}, {"a.b": 3}]
    read, *reasons = outcomes(source, [good | it for it in changes])
    assert (read["id"], read["value"]) == ("x", 1.5)
    said = ["value, from sum, is '1,5'", "no time zone", "not seconds", "`id` is missing"]
    assert [part in reason for part, reason in zip(said, reasons, strict=True)] == [True] * 4


def test_json_in_the_registrys_framing_needs_no_registry():
    value = b"\0\0\0\0\x07" + orjson.dumps({"id": "a", "ts": NOW})
    assert outcomes(feed(format="json-schema", clicks=None), [value]) == [{"id": "a", "ts": NOW}]


NESTED = feed(
    impressions={
        "when": {"kind": ["win", "1"]},
        "id": ["a.id", "b[0]"],
        "ts": {"from": "t", "unit": "s"},
        "campaign": {"from": "a.campaign", "default": "spring"},
        "arm": {"value": "red"},
        "cost": {"from": "b[1].price", "scale": "0.001"},
        "context": {"whole": "c", "part": "c.x"},
    }
)
GOOD = {"kind": "win", "a": {"id": "x"}, "b": ["y", {"price": 2}], "t": NOW / 1000, "c": {"x": 1}}
odd = st.sampled_from(["nan", "1e99", "", "2026-01-01T00:00:00Z", {"id": 5}, [1, {"price": "3"}]])
records = st.dictionaries(st.sampled_from(list(GOOD)), json_values | odd, max_size=2).map(
    GOOD.__or__
)


@settings(max_examples=200)
@given(st.lists(records | st.just(b"{"), max_size=6))
def test_a_records_fate_never_depends_on_its_batch(batch):
    assert outcomes(NESTED, batch) == [outcomes(NESTED, [it])[0] for it in batch]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ({}, "sources.wins is {}; say what it holds"),
        ({"clicks": None, "impressions": None}, "each needs a `when`"),
        ({"click": None}, "did you mean clicks?"),
        ({"clicks": {"id": "a..b"}}, "sources.wins.clicks.id is 'a..b'; use a path"),
        ({"clicks": {"id": "$offset"}}, "use $key"),
        ({"clicks": {"id": "null"}}, "clicks need it"),
        ({"clicks": {"ts": {"from": "t", "unit": "sec"}}}, "sources.wins.clicks.ts.unit"),
        ({"clicks": {"ts": {"from": "t", "zone": "Mars"}}}, "time zone's name"),
        ({"format": "avro", "clicks": None}, "give --registry"),
    ],
)
def test_a_bad_source_is_refused_with_its_place(source, said):
    with pytest.raises(InputError, match=re.escape(said)):
        feed(**source)


def test_the_clock_waits_for_each_source_and_not_for_the_topics_that_they_replace():
    clock, configured = Clock(), {"source:a": KINDS, "source:b": ("conversions",)}

    def tick(now, *active):
        reports = [Report(kind, 0, 1, now, now) for kind in KINDS]
        reports += [Report(name, 0, 1, now, now, now, now, configured[name]) for name in active]
        clock.advance(reports, Patience(), configured)
        return clock.ts

    assert tick(NOW, "source:a") == 0
    assert tick(NOW + 1, "source:a", "source:b") == NOW + 1
    del configured["source:b"]
    assert tick(NOW + DAY, "source:a") == NOW + 1
    assert tick(NOW + 5 * DAY, "source:a") == NOW + 5 * DAY
