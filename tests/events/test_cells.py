from bisect import bisect_right

import orjson
from hypothesis import given
from hypothesis import strategies as st

from engine.events.cells import Cells
from policies.settings import ContextField

EDGES = (-12.34, 0.0, 18.5, 1234.0)
FIELDS = (ContextField("device"), ContextField("age", True, EDGES))


def test_only_declared_fields_are_kept_and_each_is_read_as_its_type():
    cells = Cells(FIELDS)
    assert cells[b'{"url":"x","device":7.0,"age":"37"}'] == '{"age":37.0,"device":"7"}'
    assert cells[b'{"device":true,"age":1e999}'] == '{"device":"true"}'
    assert cells[b'{"device":[1],"age":"old"}'] == cells[b"null"] == "{}"


@given(st.floats(allow_nan=False, allow_infinity=False) | st.floats(-20, 1300))
def test_rounding_never_moves_a_number_out_of_its_bin(age):
    kept = orjson.loads(Cells(FIELDS)[orjson.dumps({"age": age})])["age"]
    assert bisect_right(EDGES, kept) == bisect_right(EDGES, age)


def test_the_cache_is_bounded():
    cells = Cells(FIELDS)
    for number in range(30_000):
        assert cells[b'{"device":"%d"}' % number] == f'{{"device":"{number}"}}'
    assert len(cells) < 11_000
