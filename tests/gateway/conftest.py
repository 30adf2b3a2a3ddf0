import pytest

from tests.gateway.support import gateway, policy, publish


@pytest.fixture
def url(embedded_engine):
    publish(embedded_engine, embedded_engine.topics.policies, spring=policy("spring"))
    with gateway(embedded_engine.backend) as url:
        yield url
