"""What the chart renders, and what it refuses."""

import base64
import re

import pytest
from temporalio.envconfig import ClientConfig
from temporalio.service import TLSConfig


def pod(objects, name="worker"):
    return objects["Deployment", name]["spec"]["template"]


def env(template):
    (container,) = template["spec"]["containers"]
    return {each["name"]: each.get("value") or each["valueFrom"] for each in container["env"]}


@pytest.fixture(scope="module")
def plain(tools):
    return tools.render()


@pytest.fixture(scope="module")
def full(tools, documented):
    return tools.render(*documented, "--set=worker.buildId=v7,autoscaling.toolQueues={reports}")


@pytest.fixture(scope="module")
def rest(tools):
    return tools.render("--values=rest.yaml")


def test_the_chart_passes_lint(tools, documented):
    for options in (documented, ["--values=values.yaml", "--values=rest.yaml"]):
        tools.run("helm", "lint", "--strict", "deploy/chart", *options)


def test_with_no_values_it_asks_for_all_that_it_needs(tools):
    ran = tools.attempt("helm", "template", "deploy/chart")

    assert ran.returncode == 1
    assert [name for name in ("image.repository", "temporal.address", "database.url") if name not in ran.stderr] == []


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ("worker.replica=3", "'replica' not allowed"),
        ("autoscaling.minReplicas=0", "/autoscaling/minReplicas"),
        ("temporal.address=https://temporal:7233", "/temporal/address"),
        ("prune.olderThan=0d", "/prune/olderThan"),
        ("database.url.value=postgresql://postgres", "database.url has both"),
        ("agents.configMap=mine,agents.files.a=b", "agents has both"),
        ("autoscaling.minReplicas=11", "above maxReplicas"),
        ("autoscaling.kind=cpu,worker.resources.requests.cpu=null", "requests.cpu"),
        ("autoscaling.kind=keda,temporal.tls.enabled=true", "KEDA uses TLS only"),
        ("ingress.host=agents.example.com", "networkPolicy.cockpitFrom"),
        ("monitoring.podMonitor.enabled=true", "networkPolicy.metricsFrom"),
        ("monitoring.alerts.enabled=true", "enable that too"),
        ("monitoring.alerts.enabled=true,monitoring.alerts.without={Nope}", "Nope, which is no alert"),
        ("networkPolicy.egress.worker[0].ports[0].port=443", "networkPolicy.egress.all"),
    ],
)
def test_values_that_cannot_work_are_refused(tools, values, complaint):
    ran = tools.attempt("helm", "template", "deploy/chart", "--values=values.yaml", f"--set={values}")

    assert ran.returncode == 1
    assert complaint in ran.stderr


def test_a_worker_is_not_killed_while_it_drains(plain, rest):
    for objects, drain in ((plain, 30), (rest, 300)):
        spec = pod(objects)["spec"]
        assert spec["containers"][0]["args"][-2:] == ["--drain", str(drain)]
        assert spec["terminationGracePeriodSeconds"] == drain + 15


def test_a_change_rolls_only_the_pods_that_it_concerns(tools):
    def rendered(agent, key):
        return tools.render(rf"--set=agents.files.agent\.yaml={agent},payloadKeys.value={key}")

    first, other_agent, other_key = rendered("a", "k1"), rendered("b", "k1"), rendered("a", "k2")

    assert pod(first) != pod(other_agent)
    assert pod(first, "cockpit") == pod(other_agent, "cockpit")
    assert pod(first) != pod(other_key)
    assert pod(first, "cockpit") != pod(other_key, "cockpit")


def test_credentials_are_in_secrets_only(plain, rest):
    assert [name for kind, name in plain if kind == "Secret"] == []
    assert [key for key, each in rest.items() if "s3cret" in str(each)] == []
    assert base64.b64decode(rest["Secret", "credentials"]["data"]["TEMPORAL_API_KEY"]) == b"s3cret"
    assert "envFrom" not in pod(plain, "cockpit")["spec"]["containers"][0]


def test_settings_can_be_overridden_and_large_numbers_stay_whole(rest):
    settings = env(pod(rest))

    assert (settings["STEWARDRY_LOG_FORMAT"], settings["STEWARDRY_CACHED_WORKFLOWS"]) == ("text", "1000000")
    assert "SHOP_KEY" in settings
    assert "SHOP_KEY" not in env(pod(rest, "cockpit"))


def test_temporals_sdk_finds_the_key_and_the_certificates_where_they_are_mounted(plain, full, tmp_path):
    def connection(template):
        """With the pod's Secrets laid out under `tmp_path`. Each file holds the name of its Secret and its own."""
        secrets = {each["name"]: each["secret"] for each in template["spec"]["volumes"] if "secret" in each}
        for mount in template["spec"]["containers"][0]["volumeMounts"]:
            if secret := secrets.get(mount["name"]):
                (folder := tmp_path / mount["mountPath"][1:]).mkdir(parents=True, exist_ok=True)
                for file in [item["path"] for item in secret.get("items", [])] or ["tls.crt", "tls.key"]:
                    (folder / file).write_text(f"{secret['secretName']} {file}")
        values = {
            name: value["secretKeyRef"]["key"] if isinstance(value, dict) else re.sub("^/", f"{tmp_path}/", value)
            for name, value in env(template).items()
        }
        return ClientConfig.load_client_connect_config(disable_file=True, override_env_vars=values)

    assert not connection(pod(plain)).get("tls")
    for template in (
        full["CronJob", "prune"]["spec"]["jobTemplate"]["spec"]["template"],
        pod(full, "cockpit"),
        pod(full),
    ):
        options = connection(template)
        assert (options["api_key"], options["namespace"]) == ("api-key", "agents.a1b2c")
        assert options["tls"] == TLSConfig(
            client_cert=b"temporal-client tls.crt",
            client_private_key=b"temporal-client tls.key",
            server_root_ca_cert=b"temporal-ca ca.crt",
            domain="temporal.example.com",
        )


def test_an_autoscaler_owns_the_number_of_workers(plain, full, rest):
    assert [objects["Deployment", "worker"]["spec"].get("replicas") for objects in (plain, full, rest)] == [
        2,
        None,
        None,
    ]


def test_keda_watches_each_queue_of_the_workers_build_with_their_credentials(full):
    triggers = full["ScaledObject", "worker"]["spec"]["triggers"]
    authentication = full["TriggerAuthentication", "worker"]

    assert [each["metadata"]["taskQueue"] for each in triggers] == ["stewardry", "reports"]
    assert triggers[1] == {
        "type": "temporal",
        "metadata": {
            "endpoint": "us-east-1.aws.api.temporal.io:7233",
            "namespace": "agents.a1b2c",
            "taskQueue": "reports",
            "queueTypes": "workflow,activity",
            "targetQueueSize": "20",
            "tlsServerName": "temporal.example.com",
            "workerDeploymentName": "stewardry",
            "workerDeploymentBuildId": "v7",
        },
        "authenticationRef": {"name": authentication["metadata"]["name"]},
    }
    assert {each["parameter"]: (each["name"], each["key"]) for each in authentication["spec"]["secretTargetRef"]} == {
        "apiKey": ("temporal", "api-key"),
        "cert": ("temporal-client", "tls.crt"),
        "key": ("temporal-client", "tls.key"),
        "ca": ("temporal-ca", "ca.crt"),
    }


def test_the_network_policy_admits_only_those_who_are_named(plain, full):
    def ports(name, way):
        rules = full["NetworkPolicy", name]["spec"].get(way, [])
        return {port["port"] for rule in rules for port in rule["ports"]}

    for name in ("worker", "cockpit", "migrate"):
        closed = plain["NetworkPolicy", name]["spec"]
        assert (closed["policyTypes"], closed.get("ingress")) == (["Ingress"], None)
    assert [ports(name, "ingress") for name in ("worker", "cockpit", "prune")] == [{9464}, {8700}, set()]
    assert ports("worker", "egress") == {53, 443, 5432, 7233}
    assert ports("cockpit", "egress") == ports("migrate", "egress") == {53, 5432, 7233}


def test_the_alerts_watch_the_job_that_the_release_is_scraped_as(full):
    (endpoint,) = full["PodMonitor", "worker"]["spec"]["podMetricsEndpoints"]
    (group,) = full["PrometheusRule", "alerts"]["spec"]["groups"]
    rules = {rule["alert"]: rule for rule in group["rules"]}

    assert endpoint["relabelings"][0]["replacement"] == "agents/stewardry"
    assert all(rule["expr"].count("{") == rule["expr"].count('{job="agents/stewardry"') > 0 for rule in rules.values())
    assert rules["StewardryNoWorkers"]["labels"] == {"severity": "critical", "namespace": "agents"}
    assert "StewardryApprovalWaiting" not in rules


def test_long_release_names_stay_apart_and_within_the_limits(tools):
    first, second = (tools.render("--set=prune.olderThan=9d", release="a" * 52 + end) for end in "bc")

    assert not first.keys() & second.keys()
    assert max(len(name) for _, name in first) <= 52
