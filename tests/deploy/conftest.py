import asyncio
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from ruamel.yaml import YAML

from harness.commands import ROOT
from stewardry.records.values import digest
from stewardry.settings import Settings
from stewardry_workers.embedded.install import locked

MANUAL = (ROOT / "docs/how-to/deploy.md").read_text()
DOCUMENTED = dict(re.findall(r'^```yaml title="(.+?)"\n(.*?)^```', MANUAL, re.MULTILINE | re.DOTALL))

# Each branch of the templates that the manual's values leave out.
THE_REST = """
image: {tag: "", digest: "sha256:%s", pullSecrets: [registry]}
database: {url: {secret: "", value: "postgresql://ana:s3cret@postgres/agents"}}
temporal: {apiKey: {value: s3cret}, ui: "https://temporal.example.com"}
agents: {configMap: agents}
otlpEndpoint: http://collector:4318
env: {STEWARDRY_LOG_FORMAT: text}
worker:
  buildId: "7"
  cachedWorkflows: 1000000
  drainSeconds: 300
  env: {SHOP_KEY: {secretKeyRef: {name: model, key: OPENAI_API_KEY}}}
  volumes: [{name: scratch, emptyDir: {}}]
  volumeMounts: [{name: scratch, mountPath: /scratch}]
  disruptionBudget: {maxUnavailable: 25%%}
  podLabels: {team: shop}
cockpit: {service: {type: LoadBalancer, annotations: {internal: "true"}}, podAnnotations: {team: shop}}
autoscaling: {kind: cpu}
networkPolicy: {enabled: false}
serviceAccount: {name: default}
podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
nodeSelector: {pool: agents}
tolerations: [{key: agents, operator: Exists}]
""" % ("0" * 64)


class Tools:
    """Runs programs in a folder that has the manual's files, out of reach of the developer's cluster and settings."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {"PATH": os.defpath, "HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}
        for name, text in (DOCUMENTED | {"rest.yaml": THE_REST}).items():
            (folder / name).write_text(text)
        shutil.copytree(ROOT / "deploy", folder / "deploy", ignore=shutil.ignore_patterns(".env"))

    def install(self, *packages):
        cache = Settings().cache.resolve()
        prefix = cache / f"deploy-{digest(packages, length=8)}"
        prefix.mkdir(parents=True, exist_ok=True)
        with locked(prefix / ".lock"), ThreadPoolExecutor(1) as thread:
            if not (prefix / ".complete").exists():
                thread.submit(asyncio.run, _install(packages, prefix)).result()
                (prefix / ".complete").touch()
        self.env["PATH"] = f"{prefix / 'bin'}{os.pathsep}{self.env['PATH']}"

    def attempt(self, *command, typed=None, **env):
        return subprocess.run(
            command, cwd=self.folder, env=self.env | env, input=typed, capture_output=True, text=True, check=False
        )

    def run(self, *command, **options):
        ran = self.attempt(*command, **options)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def render(self, *options, release="stewardry"):
        """The chart's objects, by kind and name, with the manual's first values and these options."""
        text = self.run("helm", "template", release, "deploy/chart", "-n", "agents", "-f", "values.yaml", *options)
        objects = filter(None, YAML(typ="safe").load_all(text))
        return {(each["kind"], each["metadata"]["name"].removeprefix("stewardry-")): each for each in objects}


async def _install(packages, prefix):
    from rattler import VirtualPackage, install, solve

    records = await solve(sources=["conda-forge"], specs=packages, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, cache_dir=prefix.parent / "packages", show_progress=False)


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    made = Tools(tmp_path_factory.mktemp("deploy"))
    made.install("kubernetes-helm 4.*", "docker-compose")
    return made


@pytest.fixture(scope="session")
def documented():
    """Helm's options for all of the manual's values at once."""
    return [f"--values={name}" for name in DOCUMENTED]


@pytest.fixture(scope="session")
def manual():
    return MANUAL
