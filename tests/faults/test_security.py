"""TLS, SASL and the access lists of docs/security.md, on a broker that enforces them."""

import logging
import re
import subprocess
from pathlib import Path
from urllib.request import Request, urlopen

import orjson
import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from banditstream import Client
from banditstream.errors import Unavailable
from deploy.kafka.broker import HOST
from tests.gateway.support import wait_until_ready
from tests.support import producers
from tests.support.cli import Engine, reserved_port, wait_for
from tests.support.traffic import START

pytestmark = pytest.mark.kafka

PASSWORD = "s3cret-of-the-test"
MECHANISMS = {"worker": "SCRAM-SHA-512", "client": "SCRAM-SHA-256"}  # the rest use PLAIN
PLAIN_USERS = ("worker", "client", "setup", "sender", "viewer", "operator", "gateway")
PLAIN_USERS += ("analyst", "lacking")
SHOWN = {"id": "a", "ts": START, "campaign": "spring", "arm": "red"}


def documented_grants(role):
    """The rows of the page's table for a role, as (resource type, name, operation)."""
    page = (Path(__file__).resolve().parents[2] / "docs" / "security.md").read_text()
    rows = re.findall(
        r"^\| ([a-z, ]+) \| (topic|group|transactional id) \|(.+)\|(.+)\|$", page, re.M
    )
    return [
        (kind, name, operation)
        for roles, kind, names, operations in rows
        if role in roles.split(", ")
        for name in re.findall("`(.+?)`", names)
        for operation in re.findall(r"\w+", operations)
    ]


class Cluster:
    def __init__(self, folder, start_broker):
        self.folder, self.address = folder, f"{HOST}:{reserved_port()}"
        self.ca_file, key, both = folder / "ca.pem", folder / "key.pem", folder / "broker.pem"
        request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=broker"
        names = ["-addext", f"subjectAltName=IP:{HOST}", "-keyout", key, "-out", self.ca_file]
        subprocess.run(["openssl", *request.split(), *names], check=True, capture_output=True)
        both.write_text(key.read_text() + self.ca_file.read_text())
        login = "org.apache.kafka.common.security.{}LoginModule required {};".format
        users = " ".join(f'user_{name}="{PASSWORD}"' for name in PLAIN_USERS)
        jaas = "listener.name.sasl_ssl.{}.sasl.jaas.config".format
        self.broker = start_broker(
            more_listeners=[f"SASL_SSL://{self.address}"],
            format_flags=[
                f"--add-scram={mechanism}=[name={user},password={PASSWORD}]"
                for user, mechanism in MECHANISMS.items()
            ],
            properties={
                "listener.security.protocol.map": (
                    "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL"
                ),
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": both,
                "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
                jaas("plain"): login("plain.Plain", users),
                jaas("scram-sha-256"): login("scram.Scram", ""),
                jaas("scram-sha-512"): login("scram.Scram", ""),
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS",  # the plain listener, from which access is granted
            },
        )

    def grant(self, user, grants, prefix="bandit"):
        bindings = [
            AclBinding(
                ResourceType[kind.upper().replace(" ", "_")],
                name.replace("bandit", prefix).rstrip("*"),
                ResourcePatternType["PREFIXED" if name.endswith("*") else "LITERAL"],
                f"User:{user}",
                "*",
                AclOperation[re.sub("(?<=.)(?=[A-Z])", "_", operation).upper()],
                AclPermissionType.ALLOW,
            )
            for kind, name, operation in grants
        ]
        producers.administer(self.broker.address, lambda admin: admin.create_acls(bindings))

    def engine(self, user, mechanism=None, password=PASSWORD, prefix="bandit"):
        engine = Engine(self.folder, self.address, prefix, partitions=1)
        engine.flags += ["--security-protocol", "SASL_SSL", "--ssl-ca-file", str(self.ca_file)]
        engine.flags += ["--sasl-mechanism", mechanism or MECHANISMS.get(user, "PLAIN")]
        engine.flags += ["--sasl-username", user, "--sasl-password", password]
        return engine

    def client(self, **changes):
        login = {"sasl_username": "client", "sasl_password": PASSWORD, "ssl_ca_file": self.ca_file}
        return Client.from_kafka(self.address, **login | {"timeout": 60} | changes)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, start_broker):
    """One impression has been counted, with each role holding only what the page grants it."""
    cluster = Cluster(tmp_path_factory.mktemp("secure"), start_broker)
    for role in PLAIN_USERS[:-1]:
        cluster.grant(role, documented_grants(role))
    cluster.engine("setup").apply(spring={"arms": ["red", "blue"]})
    (cluster.folder / "shown.jsonl").write_bytes(orjson.dumps(SHOWN))
    cluster.engine("sender").call("send", "impressions", cluster.folder / "shown.jsonl")
    cluster.first_run = cluster.engine("worker").attempt_run("--log-level", "debug")
    assert cluster.first_run.returncode == 0, cluster.first_run.stderr
    yield cluster
    cluster.broker.kill()


def test_the_worker_counts_and_no_log_or_status_holds_the_password(cluster):
    viewer = cluster.engine("viewer")
    assert viewer.status()["events"]["impressions"]["counted"] == 1
    shown = [viewer.call(*words) for words in (["status"], ["status", "--json"], ["policy"])]
    shown += [viewer.call("history"), cluster.engine("operator").call("dead-letters")]
    analyst, path = cluster.engine("analyst"), cluster.folder / "decisions.parquet"
    shown += [analyst.call("report", "spring")]
    for source in ("archive", "exploration"):
        assert "has no decisions" in analyst.attempt("export", path, "--source", source).output
    assert "Authenticated" in cluster.first_run.stderr, "the libraries' messages are included"
    assert PASSWORD not in "".join([*shown, cluster.first_run.stderr])


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_the_client_signs_in(cluster, mechanism, caplog):
    caplog.set_level(logging.INFO)
    with cluster.client(sasl_mechanism=mechanism) as client:
        assert client.choose("spring", id="x").arm in ("red", "blue")
        assert PASSWORD not in f"{caplog.text}{client!r}{client.health()!r}"


def test_an_operator_and_a_gateway_work_beside_a_live_worker(cluster):
    def fetch(path, body=None):
        headers = {"Content-Type": "application/json"}
        with urlopen(Request(f"http://{HOST}:{port}{path}", body, headers), timeout=30) as answer:
            return answer.read()

    port, viewer = reserved_port(), cluster.engine("viewer")
    with (
        cluster.engine("worker", "PLAIN").running() as worker,
        cluster.engine("gateway").running("--port", port, command="serve") as gateway,
        cluster.client() as client,
    ):
        cluster.engine("operator").call("pause", "spring", "red")
        wait_for(lambda: client.probabilities("spring") == {"blue": 1})
        wait_until_ready(f"http://{HOST}:{port}")
        with Client.from_http(f"http://{HOST}:{port}") as through_the_gateway:
            assert through_the_gateway.campaigns == ["spring"]
        fetch("/v1/events", orjson.dumps({"clicks": [{"id": "a", "ts": START}]}))
        wait_for(lambda: viewer.status()["events"]["clicks"]["counted"])
        metrics = fetch("/metrics").decode()
    assert worker.returncode == 0, "SIGTERM ends it cleanly"
    assert PASSWORD not in worker.log.read_text() + gateway.log.read_text() + metrics


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_named_as_the_cause_and_not_shown(cluster, mechanism):
    engine = cluster.engine("worker", mechanism, "wrong-guess")
    command, worker = engine.attempt("status"), engine.attempt_run()
    assert command.exit_code == worker.returncode == 1
    for shown in (command.output, worker.stdout + worker.stderr):
        assert "Authentication failed" in shown and "wrong-guess" not in shown


def test_a_broker_that_no_trusted_authority_vouches_for_is_refused(cluster):
    engine = cluster.engine("viewer")
    place = engine.flags.index("--ssl-ca-file")
    del engine.flags[place : place + 2]
    assert "certificate verify failed" in engine.attempt("status").stderr
    with pytest.raises(Unavailable):
        cluster.client(ssl_ca_file=None, timeout=1)


def test_roles_cannot_do_each_others_work(cluster):
    attempts = {
        "viewer": ["pause", "spring", "blue"],
        "sender": ["policy"],
        "client": ["send", "impressions", cluster.folder / "shown.jsonl"],
    }
    for role, words in attempts.items():
        result = cluster.engine(role).attempt(*words)
        assert result.exit_code == 1 and "Authorization" in result.stderr, result.output


@pytest.mark.parametrize("withheld", ["group", "transactional id", "Write", "DescribeConfigs"])
def test_a_worker_that_lacks_a_grant_stops_and_says_so(cluster, prefix, withheld):
    grants = [grant for grant in documented_grants("worker") if withheld not in grant]
    cluster.grant("lacking", grants, prefix)
    Engine(cluster.folder, cluster.broker.address, prefix, 1).apply(spring={"arms": ["red"]})
    result = cluster.engine("lacking", prefix=prefix).attempt_run()
    assert result.returncode == 1
    assert "Authorization" in result.stderr and "Traceback" not in result.stderr, result.stderr
