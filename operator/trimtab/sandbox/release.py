"""A Helm release of the chart, whose containers run as local processes.

They use the chart's own configuration and service account, so its RBAC is put to the test. Only addresses
and ports differ from a real cluster.
"""

import base64
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import urllib3
import yaml
from prometheus_client.parser import text_string_to_metric_families

from trimtab.sandbox.api import Manifest, path_of
from trimtab.sandbox.control_plane import ControlPlane
from trimtab.sandbox.helm import chart_folder, run_helm
from trimtab.sandbox.processes import LOOPBACK, Process, answers, child_environment, free_port, wait_for
from trimtab.sandbox.prometheus import Prometheus
from trimtab.scoring.errors import TrimtabError

NAME = "trimtab"
NAMESPACE = "trimtab-system"
MAX_REPLICAS = 3


@dataclass(frozen=True)
class Replica:
    """What one of the chart's pods would run. If that has no scheduler, `scheduler` is the cluster's own."""

    operator: Process
    scheduler: Process
    extender_url: str
    monitoring_url: str
    api_url: str
    webhook_url: str

    def start(self) -> None:
        self.operator.start()
        self.scheduler.start()

    def stop(self) -> None:
        self.scheduler.stop()
        self.operator.stop()

    def metric(self, name: str, **labels: str) -> float:
        """Add up the operator's samples that have this name and these labels."""
        text = urllib3.request("GET", f"{self.monitoring_url}/metrics", timeout=10).data.decode()
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


class Release:
    """Installs the chart when made. Later `values` override earlier ones."""

    def __init__(
        self, control_plane: ControlPlane, *values: Manifest, prometheus: Prometheus | None = None
    ) -> None:
        self.replicas: list[Replica] = []
        self._control_plane, self._prometheus = control_plane, prometheus
        # A simulated node cannot run the Deployment's pod, which would only take room from others.
        # Nothing routes to a Service either, so the first replica stands in for it.
        self._ports = [{"apiPort": free_port(), "webhookPort": free_port()} for _ in range(MAX_REPLICAS)]
        urls = {
            key: {"url": f"https://{LOOPBACK}:{self._ports[0][f'{key}Port']}"} for key in ("api", "webhook")
        }
        self._values = [{"replicas": 0, **urls}, *values]
        self._helm("install", NAME, str(chart_folder()), "--create-namespace", values=self._values)
        self.kubeconfig = control_plane.kubeconfig_for(NAME, NAMESPACE)

    def add_replica(self) -> Replica:
        """Start an operator and, once it is ready, a kube-scheduler beside it."""
        number, processes = len(self.replicas), self._control_plane.processes
        if number == MAX_REPLICAS:
            raise TrimtabError(f"a sandbox runs at most {MAX_REPLICAS} replicas")
        extender_port, monitoring_port = free_port(), free_port()
        extender_url, monitoring_url = (f"http://{LOOPBACK}:{p}" for p in (extender_port, monitoring_port))

        config, ports = self.config("operator"), self._ports[number]
        if remote := "extenderPort" in config["https"]:
            ports = ports | {"extenderPort": free_port()}
        wiring = {
            "extenderPort": extender_port,
            "monitoringHost": LOOPBACK,
            "monitoringPort": monitoring_port,
            "historyFolder": str(self.history_folder(number)),
            "https": {
                "host": LOOPBACK,
                "url": f"https://{LOOPBACK}:{self._ports[0]['apiPort']}",
                "certificateFolder": str(self.mount_secret("tls")),
                "peers": [f"{LOOPBACK}:{peer['apiPort']}" for peer in self._ports],
                **ports,
            },
        }
        config_file = processes.folder / f"operator-{number}.yaml"
        config_file.write_text(yaml.safe_dump(config | wiring))
        operator = processes.start(
            f"operator-{number}",
            [sys.executable, "-m", "trimtab", "operator", "--config", config_file],
            env={"KUBECONFIG": str(self.kubeconfig), "PYTHONUNBUFFERED": "1"},
            ready=lambda: answers(f"{monitoring_url}/readyz"),
        )
        if self._prometheus:
            self._prometheus.scrape_operator(f"{LOOPBACK}:{monitoring_port}", NAMESPACE, f"{NAME}-{number}")

        urls = {key: f"https://{LOOPBACK}:{port}" for key, port in ports.items()}
        if remote:
            scheduler, extender_url = self._control_plane.default_scheduler, urls["extenderPort"]
        else:
            config = self.config("scheduler")
            config["extenders"][0]["urlPrefix"] = extender_url
            scheduler = self._control_plane.start_scheduler(f"scheduler-{number}", config, self.kubeconfig)
        self.replicas.append(
            Replica(operator, scheduler, extender_url, monitoring_url, urls["apiPort"], urls["webhookPort"])
        )
        return self.replicas[-1]

    def history_folder(self, replica: int) -> Path:
        """What stands in for a replica's volume."""
        return self._control_plane.processes.folder / f"history-{replica}"

    def config(self, program: str) -> Manifest:
        """Return what the chart rendered for `operator` or `scheduler`."""
        config_map = self._control_plane.api.get(path_of("configmaps", f"{NAME}-{program}", NAMESPACE))
        return dict(yaml.safe_load(config_map["data"]["config.yaml"]))

    def set_policy(self, changes: Manifest) -> Manifest:
        """Merge `changes` into the spec of the live Policy. None resets a key."""
        return self._control_plane.api.patch(path_of("schedulingpolicies", "default"), {"spec": changes})

    def upgrade(self, *values: Manifest) -> None:
        """Run `helm upgrade`. Replicas keep the configuration that they started with."""
        self._values += values
        self._helm("upgrade", NAME, str(chart_folder()), values=self._values)

    def uninstall(self) -> list[Manifest]:
        """Return the hook's pods as they ended. As in a cluster, the replicas outlast the first of them."""
        ended: list[Manifest] = []
        with ThreadPoolExecutor(1) as thread:
            helm = thread.submit(self._helm, "uninstall", NAME, "--timeout", "5m")
            while not helm.done():
                wait_for(lambda: helm.done() or self._hook_pods(), "Helm's next step", 90)
                ended += map(self._run_hook, self._hook_pods())
            helm.result()
        for replica in self.replicas:
            replica.stop()
        return ended

    def mount_secret(self, suffix: str) -> Path:
        """Return a folder with the files of the release's Secret `tls` or `client`."""
        folder = self._control_plane.processes.folder / suffix
        folder.mkdir(mode=0o700, exist_ok=True)
        secret = self._control_plane.api.get(path_of("secrets", f"{NAME}-{suffix}", NAMESPACE))
        for name, content in secret["data"].items():
            (folder / name).write_bytes(base64.b64decode(content))
        return folder

    def _hook_pods(self) -> list[Manifest]:
        query = "?labelSelector=app.kubernetes.io/name=trimtab-release&fieldSelector=status.phase!=Succeeded"
        return list(self._control_plane.api.items(path_of("pods", namespace=NAMESPACE) + query))

    def _run_hook(self, pod: Manifest) -> Manifest:
        """Run the pod's command with the pod's account, and report its end as a node would."""
        kubeconfig = self._control_plane.kubeconfig_for(pod["spec"]["serviceAccountName"], NAMESPACE)
        command = [sys.executable, "-m", "trimtab", *pod["spec"]["containers"][0]["args"]]
        environment = child_environment({"KUBECONFIG": str(kubeconfig)})
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise TrimtabError(f"the uninstall hook failed: {done.stderr.strip()}")
        status = path_of("pods", pod["metadata"]["name"], NAMESPACE) + "/status"
        return self._control_plane.api.patch(status, {"status": {"phase": "Succeeded"}})

    def _helm(self, *arguments: str, values: list[Manifest] | None = None) -> None:
        kubeconfig = self._control_plane.kubeconfig
        run_helm(*arguments, "--namespace", NAMESPACE, values=values or [], kubeconfig=kubeconfig)
