import pytest
from playwright.sync_api import expect, sync_playwright

from tests.gateway.support import gateway, policy, publish, require


@pytest.fixture
def url(embedded_engine):
    publish(embedded_engine, embedded_engine.topics.policies, spring=policy("spring"))
    with gateway(embedded_engine.backend) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"), args=quiet)
