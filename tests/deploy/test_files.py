"""What can be checked of the deployment without a container engine or a cluster."""

import re
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from engine.cli.main import main
from tests.gateway.support import require

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"


def check_command(words, variables):
    command = main.get_command(None, words[0])
    command.make_context(words[0], list(words[1:]))
    shared = {"BANDITSTREAM_LOG_FORMAT"}
    assert set(variables) <= {option.envvar for option in command.params} | shared


def test_compose_publishes_on_loopback_only_and_names_real_files_and_flags(services):
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        for volume in service.get("volumes", ()):
            assert volume["type"] == "volume" or Path(volume["source"]).exists()
        if "build" in service:
            assert (ROOT / service["build"]["dockerfile"]).exists()
            check_command(service["command"], service["environment"])


@pytest.mark.parametrize("name", ["workers.yaml", "gateway.yaml"])
def test_kubernetes_manifests_match_the_schemas_and_the_flags(name):
    kustomization = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())
    variables = [it.split("=")[0] for it in kustomization["configMapGenerator"][0]["literals"]]
    assert name in kustomization["resources"]
    workload, *others = yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
    for manifest in (workload, *others):
        kubernetes_validate.validate(manifest, "1.32", strict=True)
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    check_command(container["args"], variables)


def test_prometheus_takes_the_configuration_and_every_alert_can_fire():
    promtool = require("promtool")
    subprocess.run([promtool, "check", "config", DEPLOY / "prometheus/prometheus.yml"], check=True)
    subprocess.run([promtool, "test", "rules", Path(__file__).with_name("alerts.yml")], check=True)


def test_the_runbook_has_one_entry_for_each_alert():
    alerts = re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/alerts.yml").read_text())
    assert re.findall(r"^## (\w+)", (ROOT / "docs/runbook.md").read_text(), re.M) == alerts
