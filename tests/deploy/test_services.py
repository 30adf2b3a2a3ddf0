"""Compose's services run as plain processes on loopback, with a real Prometheus scraping them."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.gateway.support import request, require, wait_until_ready
from tests.support.cli import COMMAND, reserved_port, wait_for

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(name, words, variables=None):
            log = stack.enter_context((tmp_path / f"{name}.log").open("wb"))
            env = os.environ | (variables or {})
            process = subprocess.Popen(words, env=env, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.mark.kafka
def test_the_services_learn_and_every_queried_metric_exists(
    services, start, kafka, prefix, tmp_path
):
    listeners = {"worker-1": 9464, "worker-2": 9464, "gateway": 8080, "prometheus": 9090}
    ports = {name: reserved_port() for name in listeners}
    urls = {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}

    def on_loopback(text):
        for name, port in listeners.items():
            text = text.replace(f"{name}:{port}", f"127.0.0.1:{ports[name]}")
        return text.replace("kafka:19092", kafka.address).replace("0.0.0.0", "127.0.0.1")

    shutil.copytree(DEPLOY / "prometheus", tmp_path / "prometheus")
    config = tmp_path / "prometheus/prometheus.yml"
    config.write_text(on_loopback(config.read_text()).replace("10s", "1s"))
    flags = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path / 'tsdb'}"]
    listen = f"--web.listen-address=127.0.0.1:{ports['prometheus']}"
    start("prometheus", [require("prometheus"), *flags, listen])
    processes = {}
    for name, service in services.items():
        if "build" in service:
            variables = {
                key: str(ports[name]) if key.endswith("_PORT") else on_loopback(value)
                for key, value in service["environment"].items()
            }
            variables |= {"BANDITSTREAM_DATA": str(tmp_path / name), "BANDITSTREAM_PREFIX": prefix}
            processes[name] = start(name, [COMMAND, *service["command"]], variables)
    for name in ("gateway", "worker-1", "worker-2"):
        wait_until_ready(urls[name])
        assert request(urls[name], "/healthz").status == 200

    token = services["gateway"]["environment"]["BANDITSTREAM_OPERATE_TOKEN"]

    def clicks():
        listed = request(urls["gateway"], "/v1/campaigns", token=token).json()["campaigns"]
        return sum(campaign["clicks"] for campaign in listed)

    def ask(path, **query):
        return request(urls["prometheus"], f"/api/v1/{path}?{urlencode(query)}").json()["data"]

    wait_for(clicks, what="clicks to be learned")
    wait_for(lambda: len(ask("query", query="up == 1")["result"]) == 3, what="three targets")
    for panel in json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]:
        query = panel["targets"][0]["expr"].replace("$__rate_interval", "1m")
        wait_for(lambda query=query: ask("query", query=query)["result"], what=query)
    # A fault's counter has no series until there is a fault, but it is declared.
    declared = {name.removesuffix("_total") for name in ask("metadata")}
    for name in re.findall(r"banditstream_\w+", (DEPLOY / "prometheus/alerts.yml").read_text()):
        assert re.sub("_(total|bucket)$", "", name) in declared

    for process in processes.values():
        process.terminate()
    assert [process.wait(30) for process in processes.values()] == [0] * 4
    for name in ("gateway", "worker-1", "worker-2"):
        lines = (tmp_path / f"{name}.log").read_text().splitlines()
        assert lines and all(json.loads(line)["level"] and token not in line for line in lines)
