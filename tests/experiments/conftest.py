from types import SimpleNamespace

import pytest


@pytest.fixture(scope="module", autouse=True)
def seeded_secret():
    """The key that hashes users decides their buckets, and so moves every interval a little."""
    with pytest.MonkeyPatch.context() as patch:
        seeded = SimpleNamespace(token_bytes=bytes, token_hex=lambda size: "00" * size)
        patch.setattr("streams.log.secrets", seeded)
        yield
