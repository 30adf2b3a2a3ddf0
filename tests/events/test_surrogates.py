import pytest

from engine.events.decode import decode
from tests.support.traffic import START


def reason(agent, id_=b'"a"'):
    event = b'{"id":%b,"ts":%d,"agent":"%b"}' % (id_, START, agent)
    (reject,) = decode("clicks", [event], START).rejects
    return reject.reason


@pytest.mark.parametrize("agent", [rb"\ud83d", rb"\uD83D and more", rb"cut \ude00"])
def test_half_an_emoji_is_named_as_the_cause(agent):
    assert "surrogate" in reason(agent) and "emoji" in reason(agent)


@pytest.mark.parametrize("agent", [rb"\ud83d\ude00", rb"C:\\ud83d"])
def test_whole_text_is_not_blamed_for_another_fault(agent):
    assert "$.id" in reason(agent, id_=b"[]")
