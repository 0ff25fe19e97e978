"""The files in deploy/, checked by the tools that read them. `.ci/run` installs those tools."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import trustme
import typer
import yaml
from prometheus_client import REGISTRY

from feedsift.cli import app
from feedsift.settings import Settings
from feedsift.stack.processes import LOOPBACK, Service, free_ports
from feedsift.worker import metrics

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm" / "feedsift"
SECURED = "kafka.securityProtocol=SASL_SSL,caSecret=ca,triton.existingClaim=models,"
SECURED += "settings.FEEDSIFT_FLAG_THRESHOLD=0.5"


def tool(name, *arguments, **options):
    if not shutil.which(name) and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([name, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_valid(arguments, variables=()):
    """The command line parses, and each variable is a setting with an allowed value."""
    group = typer.main.get_command(app)
    group.commands[arguments[0]].make_context(arguments[0], list(arguments[1:]))
    ours = {
        k.removeprefix("FEEDSIFT_").lower(): v
        for k, v in dict(variables).items()
        if k.startswith("FEEDSIFT_")
    }
    assert ours.keys() <= Settings.model_fields.keys()
    Settings(
        **{name: value for name, value in ours.items() if value and not name.endswith("_file")}
    )


@pytest.mark.parametrize("profile", ["cpu", "gpu"])
def test_compose_is_valid_and_publishes_only_on_loopback(profile):
    config = tool(
        "docker-compose",
        "-f",
        DEPLOY / "compose.yaml",
        "--profile",
        profile,
        "--profile",
        "console",
        "config",
    )
    services = yaml.safe_load(config)["services"]
    assert f"triton-{profile}" in services
    for service in services.values():
        assert all(port["host_ip"] == LOOPBACK for port in service.get("ports", ()))
        if "build" in service:
            assert (ROOT / service["build"]["dockerfile"]).is_file()
            assert_valid(service.get("command") or ["serve"], service.get("environment", {}))


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """A real API server. KEDA's kinds are declared without their schemas."""
    tool("kube-apiserver", "--version")
    folder, (data, peer, port) = tmp_path_factory.mktemp("kubernetes"), free_ports(3)
    trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.write_to_path(
        key := folder / "key.pem"
    )
    (folder / "tokens.csv").write_text("test,test,test,system:masters\n")
    etcd = ["etcd", f"--data-dir={folder}/etcd", f"--listen-peer-urls=http://{LOOPBACK}:{peer}"]
    etcd += [f"--{kind}-client-urls=http://{LOOPBACK}:{data}" for kind in ("listen", "advertise")]
    server = f"""kube-apiserver --etcd-servers=http://{LOOPBACK}:{data} --bind-address={LOOPBACK}
        --advertise-address={LOOPBACK} --endpoint-reconciler-type=none --secure-port={port}
        --cert-dir={folder} --token-auth-file={folder}/tokens.csv --service-account-issuer=test
        --service-account-key-file={key} --service-account-signing-key-file={key}"""
    login = [f"--server=https://{LOOPBACK}:{port}", "--token=test", "--insecure-skip-tls-verify"]
    login += [f"--kubeconfig={os.devnull}", f"--cache-dir={folder}/cache"]
    with (
        Service("etcd", etcd, folder / "etcd.log", grace_seconds=0),
        Service("the API server", server.split(), folder / "api.log", grace_seconds=0) as api,
    ):
        ready = ["kubectl", *login, "get", "namespace", "default"]
        api.wait_until(lambda: subprocess.run(ready, capture_output=True).returncode == 0)
        for kind in ("ScaledObject", "TriggerAuthentication"):
            plural, anything = (
                f"{kind.lower()}s",
                {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
            )
            version = {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": anything},
            }
            definition = {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"{plural}.keda.sh"},
                "spec": {
                    "group": "keda.sh",
                    "scope": "Namespaced",
                    "names": {"kind": kind, "plural": plural},
                    "versions": [version],
                },
            }
            tool("kubectl", *login, "create", "-f", "-", input=json.dumps(definition))
        tool("kubectl", *login, "wait", "--for=condition=established", "crd", "--all")
        yield lambda *arguments, **options: tool("kubectl", *login, *arguments, **options)


@pytest.mark.parametrize("values", ["model=default", SECURED, "worker.autoscaling.enabled=false"])
def test_an_api_server_accepts_the_chart(kubectl, values):
    tool("helm", "lint", "--strict", CHART, "--set", values)
    manifests = tool("helm", "template", "feedsift", CHART, "--set", values)
    assert "feedsift-worker" in kubectl(
        "create", "--dry-run=server", "--validate=strict", "-f", "-", input=manifests
    )
    for manifest in yaml.safe_load_all(manifests):
        if manifest["kind"] == "Deployment":
            pod = manifest["spec"]["template"]["spec"]
            for container in [*pod["containers"], *pod.get("initContainers", ())]:
                if container["image"].startswith("feedsift"):
                    assert_valid(
                        container["args"], {v["name"]: v["value"] for v in container.get("env", ())}
                    )


def test_the_alerts_fire_when_they_should():
    assert "SUCCESS" in tool("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    assert "SUCCESS" in tool("promtool", "test", "rules", DEPLOY / "prometheus/alerts.test.yml")


def test_alerts_and_panels_use_only_metrics_that_exist(tmp_path):
    dashboard = json.loads((DEPLOY / "grafana/dashboards/feedsift.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    text = " ".join([*queries, (DEPLOY / "prometheus/alerts.yml").read_text()])
    used = {
        re.sub("_(total|bucket|sum|count)$", "", name) for name in re.findall(r"feedsift_\w+", text)
    }
    assert metrics.LAG and used <= {family.name for family in REGISTRY.collect()}
    rules = [{"record": f"panel{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "panels.yml").write_text(
        yaml.dump({"groups": [{"name": "panels", "rules": rules}]})
    )
    tool("promtool", "check", "rules", tmp_path / "panels.yml")


@pytest.mark.parametrize("image", ["worker", "models"])
def test_an_image_is_not_root_and_runs_commands_that_exist(image):
    text = (DEPLOY / f"{image}.Dockerfile").read_text()
    assert "\nUSER 10001\n" in text
    assert_valid(json.loads(re.search(r"^CMD (.*)", text, re.M)[1]))
    for line in re.findall(r"^RUN feedsift (.*)", text, re.M):
        assert_valid(shlex.split(line))
