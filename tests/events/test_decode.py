import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.events.decode import decode

NOW = 1_767_225_600_000
GOOD = {"id": "a", "ts": NOW, "campaign": "spring", "arm": "red"}


def event(**changes):
    return orjson.dumps(GOOD | changes)


def spliced(text):
    return event()[:-1] + b"," + text + b"}"


BAD = [
    (event()[:-1], "truncated"),
    (event() + event(), "trailing"),
    (event() + b"\n" + event(), "trailing"),
    (b"[" + event() + b"]", "got `array`"),
    (b"", "empty"),
    (None, "tombstone"),
    (orjson.dumps({"id": "a", "ts": NOW, "campaign": "spring"}), "`arm`"),
    (event(id=None), "$.id"),
    (event(id=True), "$.id"),
    (event(id=""), "id is empty"),
    (event(id=1.5), "id is 1.5"),
    (event(id="x" * 513), "over 512 bytes"),
    (event(arm=["red"]), "$.arm"),
    (event(ts=NOW // 1000), "not seconds"),
    (event(ts=NOW * 1000), "future"),
    (event(ts=NOW + 3_600_001), "future"),
    (event(ts=1e300), "future"),
    (spliced(b'"ts":' + b"9" * 400), "future"),
    (event(ts="2026-01-01T00:00:00"), "timezone"),
    (event(ts="yesterday"), "RFC3339"),
    (event(propensity=0), "$.propensity"),
    (event(propensity=1.01), "$.propensity"),
    (spliced(b'"propensity":NaN'), "malformed"),
    (event(slice="random"), "$.slice"),
    (event(context="ios"), "context is not an object"),
    (spliced(b'"context":{"a":"\xff"}'), "UTF-8"),
    (spliced(b'"arm":"\xff"'), "UTF-8"),
    (spliced(b'"x":' + b"[" * 201 + b"]" * 201), "deeper"),
    (spliced(b'"x":' + b"[" * 40_000 + b"]" * 40_000), "deeper"),
    (event(x="y" * 100_000), "limit"),
]
ALSO_GOOD = [
    event(id=7),
    event(id=7.0, arm=10**15),
    event(ts=float(NOW)),
    event(ts="2026-01-01T01:00:00.000+01:00"),
    event(context=None, propensity=None, slice=None, group=None),
    event(context={"n": 1.5, "deep": {"a": [1]}}, unknown={"x": "[" * 500}),
    orjson.dumps(GOOD, option=orjson.OPT_INDENT_2) + b"\r\n",
]


@pytest.mark.parametrize(("value", "cause"), BAD, ids=range(len(BAD)))
def test_a_bad_event_names_its_cause_and_spares_its_neighbours(value, cause):
    decoded = decode("impressions", [event(id="before"), value, event(id="after")], NOW)
    assert decoded.columns["id"].to_pylist() == ["before", "after"]
    assert [(position, cause in reason) for position, reason in decoded.rejects] == [(1, True)]


def test_other_spellings_mean_the_same():
    decoded = decode("impressions", ALSO_GOOD, NOW)
    assert decoded.columns["id"].to_pylist() == ["7", "7", *"aaaaa"]
    assert decoded.columns["ts"].to_pylist() == [NOW] * 7


@pytest.mark.parametrize("value", [b"1e10", b"1e999", b'"12.5"', b"Infinity"])
def test_a_value_that_cannot_be_summed_is_refused(value):
    assert decode("conversions", [spliced(b'"value":' + value)], NOW).rejects


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)
fields = st.sampled_from([*GOOD, "context", "propensity", "group", "value", "conversion_id"])
values = st.one_of(
    st.sampled_from([*ALSO_GOOD, *(value for value, _ in BAD)]),
    st.dictionaries(fields, json_values, max_size=2).map(lambda changes: event(**changes)),
    st.tuples(st.integers(0, 60), st.binary(max_size=2)).map(
        lambda cut: event()[: cut[0]] + cut[1] + event()[cut[0] + 1 :]
    ),
)


def outcomes(kind, batch):
    decoded = decode(kind, batch, NOW)
    columns = (column.to_pylist() for column in decoded.columns.values())
    rows, reasons = zip(*columns, strict=True), dict(decoded.rejects)
    return [reasons[place] if place in reasons else next(rows) for place in range(len(batch))]


@settings(max_examples=300)
@given(st.sampled_from(["impressions", "clicks", "conversions"]), st.lists(values, max_size=8))
def test_a_values_fate_never_depends_on_its_batch(kind, batch):
    assert outcomes(kind, batch) == [outcomes(kind, [value])[0] for value in batch]
