import subprocess
from pathlib import Path

import orjson
import pytest

from tests.gateway.support import require

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def services(tmp_path_factory):
    """As Compose itself resolves them, with freshly made tokens."""
    tokens = tmp_path_factory.mktemp("compose") / ".env"
    subprocess.run([ROOT / "deploy/make-tokens.sh", tokens], check=True)
    words = [require("docker-compose"), "--env-file", tokens, "config", "--format", "json"]
    return orjson.loads(subprocess.check_output(words, cwd=ROOT))["services"]
