"""Helm, against a real API server and controllers on loopback. Only the kubelet is played: no container runs."""

import json
import re
import secrets
import ssl
import subprocess
import time
from contextlib import ExitStack, suppress

import httpx2
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stewardry_workers.embedded.process import free_port

pytestmark = [pytest.mark.slow, pytest.mark.release, pytest.mark.timeout(600)]

ADD_ONS = {
    "keda.sh/v1alpha1": ["ScaledObject", "TriggerAuthentication"],
    "monitoring.coreos.com/v1": ["PodMonitor", "PrometheusRule"],
}
RESTRICTED = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AdmissionConfiguration",
    "plugins": [
        {
            "name": "PodSecurity",
            "configuration": {
                "apiVersion": "pod-security.admission.config.k8s.io/v1",
                "kind": "PodSecurityConfiguration",
                "defaults": {"enforce": "restricted", "warn": "restricted"},
            },
        }
    ],
}


def until(probe, explain=lambda: ""):
    deadline = time.monotonic() + 90
    while not (value := probe()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)
    return value


class Cluster:
    def __init__(self, tools, api):
        self.tools, self.api = tools, api
        self.migrations_fail = False
        self.started = []

    def get(self, namespace, path, group="api/v1"):
        return self.api.get(f"/{group}/namespaces/{namespace}/{path}").json()

    def create(self, namespace, plural, name, **fields):
        self.api.post(
            f"/api/v1/namespaces/{namespace}/{plural}", json={"metadata": {"name": name}} | fields
        ).raise_for_status()

    def namespace(self, name, **made):
        """With Secrets, each given by its keys."""
        self.api.post("/api/v1/namespaces", json={"metadata": {"name": name}}).raise_for_status()
        for secret, keys in made.items():
            self.create(name, "secrets", secret.replace("_", "-"), stringData=dict.fromkeys(keys, "made up"))

    def shell(self, command):
        """Run a command while playing the kubelet. Returns its status and all that it printed."""
        log = self.tools.folder / "command.log"
        env = self.tools.env | {"STEWARDRY_DATABASE_URL": "postgresql://postgres/agents", "OPENAI_API_KEY": "made up"}
        with log.open("w") as output:
            process = subprocess.Popen(
                ["bash", "-ec", command], cwd=self.tools.folder, env=env, stdout=output, stderr=output
            )
        try:
            until(lambda: self.play_kubelet() or process.poll() is not None, log.read_text)
        finally:
            process.kill()
        return process.returncode, log.read_text()

    def succeeds(self, command):
        status, output = self.shell(command)
        assert status == 0, output
        assert "Warning" not in output  # Of an unknown field, a deprecated one, or Pod Security.
        return output

    def play_kubelet(self):
        for pod in self.api.get("/api/v1/pods?fieldSelector=status.phase=Pending").json()["items"]:
            namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
            (container,) = pod["spec"]["containers"]
            for path, key in needs(pod["spec"]):
                data = self.get(namespace, path).get("data")
                assert data, f"{name} cannot start without {path}"
                assert key is None or key in data, f"{name} cannot start without {key} in {path}"
            now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 60))
            status = {
                "phase": "Running",
                "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now}],
            }
            if pod["spec"]["restartPolicy"] == "Never":
                status = {"phase": "Failed" if self.migrations_fail else "Succeeded"}
            self.api.patch(
                f"/api/v1/namespaces/{namespace}/pods/{name}/status",
                json={"status": status},
                headers={"Content-Type": "application/merge-patch+json"},
            )
            self.started.append((namespace, container["name"]))

    def runs(self, namespace, *components):
        until(lambda: self.play_kubelet() or {(namespace, each) for each in components} <= set(self.started))

    def generations(self, namespace):
        deployments = self.get(namespace, "deployments", "apis/apps/v1")["items"]
        return {each["metadata"]["name"].rpartition("-")[2]: each["metadata"]["generation"] for each in deployments}


def needs(spec):
    """Each Secret and ConfigMap that a pod reads, with the key if it names one."""
    (container,) = spec["containers"]
    for variable in container["env"]:
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            yield f"secrets/{reference['name']}", reference["key"]
    for source in container.get("envFrom", []):
        yield f"secrets/{source['secretRef']['name']}", None
    for volume in spec["volumes"]:
        if "secret" in volume:
            yield f"secrets/{volume['secret']['secretName']}", None
        if "configMap" in volume:
            yield f"configmaps/{volume['configMap']['name']}", None


def any_object_of(kind, api_version):
    group, version = api_version.split("/")
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
        },
    }


@pytest.fixture(scope="module")
def cluster(tools):
    tools.install("kubernetes-server", "kubernetes-client", "etcd")
    folder, token = tools.folder, secrets.token_hex()
    server, etcd, peer = (f"{scheme}://127.0.0.1:{free_port()}" for scheme in ("https", "http", "http"))
    authority = folder / "certificates/apiserver.crt"
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": str(authority)}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "accounts.key").write_bytes(key)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    (folder / "admission.json").write_text(json.dumps(RESTRICTED))
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    (folder / "kubeconfig").chmod(0o600)

    with ExitStack() as stack:

        def start(program, options):
            output = stack.enter_context((folder / f"{program}.log").open("w"))
            command = [program, *options.split()]
            process = subprocess.Popen(command, cwd=folder, env=tools.env, stdout=output, stderr=output)
            stack.callback(process.wait)
            stack.callback(process.kill)

        def connected():
            with suppress(httpx2.TransportError, OSError), ExitStack() as attempt:
                trust, headers = ssl.create_default_context(cafile=authority), {"Authorization": f"Bearer {token}"}
                api = httpx2.Client(base_url=server, verify=trust, headers=headers, trust_env=False, timeout=30)
                if attempt.enter_context(api).get("/readyz").is_success:
                    stack.push(attempt.pop_all())
                    return api
            return None

        start("etcd", f"--listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer}")
        start(
            "kube-apiserver",
            f"""--etcd-servers={etcd} --secure-port={server.rpartition(":")[2]} --cert-dir=certificates
            --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
            --token-auth-file=tokens.csv --authorization-mode=RBAC --admission-control-config-file=admission.json
            --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
            --service-account-issuer={server} --service-cluster-ip-range=10.96.0.0/24""",
        )
        api = until(connected, (folder / "kube-apiserver.log").read_text)
        start(
            "kube-controller-manager",
            """--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false
            --controllers=deployment,replicaset,job,serviceaccount""",
        )
        for api_version, kinds in ADD_ONS.items():
            for kind in kinds:
                definition = any_object_of(kind, api_version)
                api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition).raise_for_status()
        until(lambda: api.get("/api/v1/namespaces/default/serviceaccounts/default").is_success)
        yield Cluster(tools, api)


def helm(namespace, *options):
    return f"helm upgrade --install stewardry deploy/chart -n {namespace} -f values.yaml {' '.join(options)}"


def test_the_manuals_commands_install_and_then_roll_the_workers_onto_other_agents(cluster, manual):
    blocks = re.findall(r"^```sh\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)
    install, change_agents = (block for block in blocks if "helm " in block)
    (cluster.tools.folder / "my-agents").mkdir()
    for name in ("agent.yaml", "tools.py"):
        (cluster.tools.folder / "my-agents" / name).write_text(f"# {name}: {{{{ 茶壶 }}}}\n")

    assert "token create" in cluster.succeeds(install)
    migration, *others = [name for namespace, name in cluster.started if namespace == "agents"]
    assert (migration, sorted(others)) == ("migrate", ["cockpit", "cockpit", "worker", "worker"])

    cluster.succeeds(change_agents)
    (agents,) = cluster.get("agents", "configmaps")["items"]
    assert agents["data"]["tools.py"] == "# tools.py: {{ 茶壶 }}\n"
    assert cluster.generations("agents") == {"cockpit": 1, "worker": 2}


def test_all_of_the_manuals_values_are_accepted_together(cluster, documented):
    made = {"postgres": ["url"], "model": ["OPENAI_API_KEY"], "temporal": ["api-key", "payload-keys"]}
    cluster.namespace("full", **made, temporal_client=["tls.crt", "tls.key"], temporal_ca=["ca.crt"])

    cluster.succeeds(helm("full", *documented))
    cluster.succeeds("kubectl -n full create job once --from=cronjob/stewardry-prune")

    cluster.runs("full", "migrate", "worker", "cockpit", "prune")


def test_the_other_values_are_accepted_and_a_failed_migration_changes_nothing(cluster):
    cluster.namespace("rest", model=["OPENAI_API_KEY"])
    cluster.create("rest", "configmaps", "agents", data={"agent.yaml": "first"})
    assert "set-current-version" in cluster.succeeds(helm("rest", "-f rest.yaml"))
    cluster.runs("rest", "migrate", "worker", "cockpit")
    assert cluster.get("rest", "secrets/stewardry-migrate")["reason"] == "NotFound"

    cluster.succeeds("""kubectl -n rest patch configmap agents -p '{"data": {"agent.yaml": "second"}}'""")
    cluster.succeeds(helm("rest", "-f rest.yaml"))
    assert cluster.generations("rest") == {"cockpit": 1, "worker": 2}

    cluster.migrations_fail = True
    status, output = cluster.shell(helm("rest", "-f rest.yaml --set image.tag=v2,migration.deadlineSeconds=1"))
    cluster.migrations_fail = False
    assert (status, "pre-upgrade hooks failed" in output) == (1, True), output
    assert cluster.generations("rest") == {"cockpit": 1, "worker": 2}
    assert cluster.get("rest", "jobs/stewardry-migrate", "apis/batch/v1")["kind"] == "Job"


def test_the_cluster_refuses_a_pod_that_is_not_restricted(cluster):
    spec = cluster.tools.render("--set=podSecurityContext.runAsNonRoot=false")["Job", "migrate"]["spec"]["template"]

    with pytest.raises(httpx2.HTTPStatusError) as refused:
        cluster.create("default", "pods", "root", spec=spec["spec"])

    assert "violates PodSecurity" in refused.value.response.text
