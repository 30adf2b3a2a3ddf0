import os
import uuid
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from deploy.kafka.broker import Broker, missing_programs
from tests.support.cli import Engine, reserved_port

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "kafka: runs against a real Apache Kafka broker")


@pytest.fixture(scope="session")
def start_broker(tmp_path_factory):
    """Starts real brokers, which end with the test run."""
    if missing := missing_programs():
        reason = f"needs a real Kafka broker, and {' and '.join(missing)} is not installed"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    brokers = []

    def start(**options):
        # Java takes seconds to bind its ports, and a restart lets go of them.
        with mock.patch("deploy.kafka.broker.free_port", reserved_port):
            brokers.append(Broker(tmp_path_factory.mktemp("kafka"), short_lived=True, **options))
        brokers[-1].start()
        return brokers[-1]

    yield start
    for broker in brokers:
        broker.kill()


@pytest.fixture(scope="session")
def kafka(start_broker):
    return start_broker()


@pytest.fixture
def prefix():
    """A topic prefix that no other test uses."""
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder


@pytest.fixture
def embedded_engine(tmp_path):
    return Engine(tmp_path)


@pytest.fixture
def kafka_engine(tmp_path, kafka, prefix):
    return Engine(tmp_path, kafka.address, prefix)


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.kafka)])
def engine(request):
    """A test that takes this runs on both back ends."""
    return request.getfixturevalue(f"{request.param}_engine")
