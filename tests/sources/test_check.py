import pytest

from engine.campaigns.setting import Setting
from engine.errors import InputError
from engine.sources.paths import parse_path
from tests.support.cli import Engine


def test_a_declared_field_that_no_impression_has_is_named(tmp_path):
    engine = Engine(tmp_path)
    engine.apply(spring={"arms": ["red"], "context": {"device": "category", "age": "number"}})
    contexts = [{"os": "ios", "age": 30}, {"device": None}, None]
    shown = {"ts": 1_767_225_600_000, "campaign": "spring", "arm": "red"}
    engine.send("impressions", [shown | {"id": n, "context": it} for n, it in enumerate(contexts)])
    huge = b'{"id":9,"ts":1767225600000,"campaign":"spring","arm":"red","context":{"n":1e999}}'
    engine.send("impressions", [huge])
    assert "in no impression: 'spring/device'." in engine.call("check")


def test_a_json_path_is_told_its_form_here():
    with pytest.raises(InputError, match=r"so write bid\.id"):
        parse_path(Setting("id", "$.bid.id"))
