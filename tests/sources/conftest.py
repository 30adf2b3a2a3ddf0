import subprocess
import tarfile
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.support.cli import reserved_port, wait_for

APICURIO = "apicurio-registry-app-2.3.1.Final"
DOWNLOADS = Path(__file__).resolve().parents[2] / "build" / "apicurio"


@pytest.fixture(scope="session")
def registry(start_broker, tmp_path_factory):
    """A real Apicurio Registry's Confluent API. `start_broker` sees to Java and Maven."""
    jar = DOWNLOADS / f"{APICURIO}-runner.jar"
    if not jar.exists():
        artifact = "-Dartifact=io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        fetch = ["mvn", "-q", "-B", "dependency:copy", artifact, "-DoutputDirectory=."]
        subprocess.run(fetch, cwd=DOWNLOADS, check=True)
        with tarfile.open(DOWNLOADS / f"{APICURIO}-all.tar.gz") as archive:
            archive.extractall(DOWNLOADS, filter="data")
    port = reserved_port()
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    listen = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    folder = tmp_path_factory.mktemp("registry")

    def answers():
        try:
            return urlopen(f"{url}/subjects", timeout=30).read()
        except OSError:
            return None

    with (folder / "log").open("w") as log:
        words = ["java", "-Xmx400m", "-XX:TieredStopAtLevel=1", *listen, "-jar", jar]
        process = subprocess.Popen(words, cwd=folder, stdout=log, stderr=log)
    try:
        wait_for(answers, 120, "the schema registry")
        yield url
    finally:
        process.kill()
        process.wait()
