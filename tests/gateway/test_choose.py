"""POST /v1/choose, on policies that a worker has published."""

from tests.gateway.support import gateway, request
from tests.support.cli import Engine


def test_choose_keeps_frequency_caps_and_names_parts(tmp_path):
    engine = Engine(tmp_path)
    parts = {"title": ["sale"], "image": ["sea", "sun"]}
    engine.apply(capped={"arms": ["red", "blue"], "frequency_cap": 2}, built={"parts": parts})
    engine.run()
    with gateway(engine.backend) as url:
        for id_ in range(10):
            question = {"campaign": "capped", "id": id_, "seen": {"red": 2}}
            assert request(url, "/v1/choose", question).json()["arm"] == "blue"
        assert request(url, "/v1/choose", question | {"seen": {"red": -1}}).status == 400
        answer = request(url, "/v1/choose", {"campaign": "built", "id": 1}).json()
    assert answer["parts"]["title"] == "sale" and answer["parts"]["image"] in parts["image"]
