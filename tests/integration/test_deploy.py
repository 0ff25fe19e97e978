"""The files in deploy/, checked by the tools that read them. `.ci/run` installs those tools."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import trustme
import typer
import yaml
from prometheus_client import REGISTRY

from feedsift.actions import metrics as act_metrics
from feedsift.commands.main import app
from feedsift.settings import Settings, read_rules
from feedsift.stack.processes import LOOPBACK, Service, free_ports
from feedsift.worker import metrics
from tests.support import servers
from tests.support.tools import require_tool

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm" / "feedsift"
SECURED = "kafka.securityProtocol=SASL_SSL,caSecret=ca,triton.existingClaim=models,"
SECURED += "settings.FEEDSIFT_FLAG_THRESHOLD=0.5"
OAUTH = "kafka.securityProtocol=SASL_SSL,kafka.saslMechanism=OAUTHBEARER,"
OAUTH += "kafka.oauth.tokenUrl=https://login.example.org/token,kafka.oauth.extensions.pool=a"
AWS = "kafka.securityProtocol=SASL_SSL,kafka.saslMechanism=AWS_MSK_IAM,kafka.awsRegion=eu-west-1,"
AWS += "serviceAccount=moderation"
EVERYTHING = "console.enabled=true,console.hosts={review.example.org},caSecret=ca,"
EVERYTHING += "producer.sources.bluesky.from=bluesky,producer.sources.pics.from=lemmy,"
EVERYTHING += "producer.sources.pics.community=pics,triton.backend=tensorrt,"
EVERYTHING += "act.enabled=true,rules[0].name=staff,rules[0].action=allow,rules[0].when=risk > 0.5"


def tool(name, *arguments, **options):
    require_tool(name)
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
        if k.startswith("FEEDSIFT_") and k != "FEEDSIFT_CONFIG"
    }
    assert ours.keys() <= Settings.model_fields.keys()
    given = {f"FEEDSIFT_{k.upper()}": v for k, v in ours.items() if not k.endswith("_file")}
    with mock.patch.dict(os.environ, given):
        Settings()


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
        "--profile",
        "act",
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


@pytest.mark.parametrize(
    "values", ["model=default", SECURED, OAUTH, AWS, EVERYTHING, "worker.autoscaling.enabled=false"]
)
def test_an_api_server_accepts_the_chart(kubectl, values):
    tool("helm", "lint", "--strict", CHART, "--set", values)
    manifests = tool("helm", "template", "feedsift", CHART, "--set", values)
    assert "feedsift-worker" in kubectl(
        "create", "--dry-run=server", "--validate=strict", "-f", "-", input=manifests
    )
    for manifest in yaml.safe_load_all(manifests):
        if manifest["kind"] in ("Deployment", "StatefulSet"):
            pod = manifest["spec"]["template"]["spec"]
            for container in [*pod["containers"], *pod.get("initContainers", ())]:
                if container["image"].startswith("feedsift"):
                    assert_valid(
                        container["args"], {v["name"]: v["value"] for v in container.get("env", ())}
                    )


def rendered(values, *options):
    """The chart's manifests, by kind and name."""
    text = tool("helm", "template", "feedsift", CHART, "--set", values, *options)
    return {(m["kind"], m["metadata"]["name"]): m for m in yaml.safe_load_all(text) if m}


def pod_of(manifests, name):
    (found,) = (m for (_, n), m in manifests.items() if n == name and "template" in m["spec"])
    return found["spec"]["template"]


def test_the_charts_rules_reach_the_file_that_workers_follow(tmp_path):
    text = rendered(EVERYTHING)["ConfigMap", "feedsift-config"]["data"]["feedsift.toml"]
    (path := tmp_path / "feedsift.toml").write_text(text)
    assert [(rule.name, rule.when) for rule in read_rules(path)] == [("staff", "risk > 0.5")]


def test_keda_gets_broker_names_that_resolve_from_its_own_namespace():
    brokers = r"kafka:9092\, kafka.queues:9093\,[2001:db8::1]:9094\,second"
    manifests = rendered(f"kafka.servers={brokers}", "--namespace", "moderation")
    (trigger,) = manifests["ScaledObject", "feedsift-worker"]["spec"]["triggers"]
    assert trigger["metadata"]["bootstrapServers"].split(",") == [
        "kafka.moderation.svc:9092",
        "kafka.queues:9093",
        "[2001:db8::1]:9094",
        "second.moderation.svc:9092",
    ]


def test_the_network_policies_let_each_pod_reach_what_it_needs_and_no_more():
    manifests = rendered(f"{EVERYTHING},kafka.servers=kafka.internal:24567")
    policies = [m["spec"] for (kind, _), m in manifests.items() if kind == "NetworkPolicy"]

    def selects(selector, pod):
        return selector["matchLabels"].items() <= pod["metadata"]["labels"].items()

    def allows(pod, direction, port, other=None):
        """With no `other` pod, the peer is some private address."""
        (policy,) = (policy for policy in policies if selects(policy["podSelector"], pod))
        for rule in policy.get(direction, ()):
            peers = rule.get("to") or rule.get("from")
            reaches = peers is None or any(
                other and "podSelector" in peer and selects(peer["podSelector"], other)
                for peer in peers
            )
            if reaches and port in [entry["port"] for entry in rule.get("ports", ())]:
                return True
        return False

    triton = pod_of(manifests, "feedsift-triton")
    for name in ("worker", "console", "producer-pics", "act"):
        pod, judges = pod_of(manifests, f"feedsift-{name}"), name in ("worker", "console")
        assert allows(pod, "egress", 8001, triton) == allows(triton, "ingress", 8001, pod) == judges
        # The given broker, MSK with SCRAM and with IAM, and Azure's and Google's Redis with TLS.
        assert all(allows(pod, "egress", port) for port in (24567, 9096, 9098, 6380, 6378))
        assert allows(pod, "egress", 80) == (name == "act")


def test_triton_with_the_charts_options_is_ready_beside_a_broken_model_and_a_stray_folder(
    repository, tmp_path
):
    (container,) = pod_of(rendered("model=tiny"), "feedsift-triton")["spec"]["containers"]
    compose = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["triton-gpu"]
    assert (compose["image"], compose["command"]) == (container["image"], container["args"])

    models = tmp_path / "models"
    (models / "lost+found").mkdir(parents=True)
    for part in ("title", "image", "card"):
        for name in ("tiny", "broken"):
            shutil.copytree(repository / f"tiny_{part}", models / f"{name}_{part}")
    (models / "broken_image/1/model.onnx").write_text("damaged")
    with servers.start_triton(models, tmp_path) as triton:
        assert set(container["args"][2:]) <= set(triton.process.args)
        _, *probe, _, _, _ = container["readinessProbe"]["exec"]["command"]
        for name, ready in (("tiny", True), ("broken", False), ("absent", False)):
            done = subprocess.run([sys.executable, *probe, name, models, triton.url])
            assert (done.returncode == 0) == ready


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
    assert (
        metrics.LAG and act_metrics.READ and used <= {family.name for family in REGISTRY.collect()}
    )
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
