"""A Helm release of the chart, whose containers run as local processes.

They use the chart's own configuration and service account, so its RBAC is put to the test. Only addresses
and ports differ from a real cluster.
"""

import sys
from dataclasses import dataclass

import urllib3
import yaml
from prometheus_client.parser import text_string_to_metric_families

from trimtab.sandbox.api import Manifest, path_of
from trimtab.sandbox.control_plane import ControlPlane
from trimtab.sandbox.helm import chart_folder, run_helm
from trimtab.sandbox.processes import LOOPBACK, Process, answers, free_port

NAME = "trimtab"
NAMESPACE = "trimtab-system"


@dataclass(frozen=True)
class Replica:
    """What one pod of the chart's Deployment would run."""

    operator: Process
    scheduler: Process
    extender_url: str
    monitoring_url: str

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

    def __init__(self, control_plane: ControlPlane, *values: Manifest) -> None:
        self.replicas: list[Replica] = []
        self._control_plane = control_plane
        # A simulated node cannot run the Deployment's pod, which would only take room from others.
        layers = [{"replicas": 0}, *values]
        self._helm("install", NAME, str(chart_folder()), "--create-namespace", values=layers)
        self.kubeconfig = control_plane.kubeconfig_for(NAME, NAMESPACE)

    def add_replica(self) -> Replica:
        """Start an operator and, once it is ready, a kube-scheduler beside it."""
        number, processes = len(self.replicas), self._control_plane.processes
        extender_port, monitoring_port = free_port(), free_port()
        extender_url, monitoring_url = (f"http://{LOOPBACK}:{p}" for p in (extender_port, monitoring_port))

        wiring = {
            "extenderPort": extender_port,
            "monitoringHost": LOOPBACK,
            "monitoringPort": monitoring_port,
        }
        config_file = processes.folder / f"operator-{number}.yaml"
        config_file.write_text(yaml.safe_dump(self.config("operator") | wiring))
        operator = processes.start(
            f"operator-{number}",
            [sys.executable, "-m", "trimtab", "operator", "--config", config_file],
            env={"KUBECONFIG": str(self.kubeconfig), "PYTHONUNBUFFERED": "1"},
            ready=lambda: answers(f"{monitoring_url}/readyz"),
        )

        config = self.config("scheduler")
        config["extenders"][0]["urlPrefix"] = extender_url
        scheduler = self._control_plane.start_scheduler(f"scheduler-{number}", config, self.kubeconfig)
        self.replicas.append(Replica(operator, scheduler, extender_url, monitoring_url))
        return self.replicas[-1]

    def config(self, program: str) -> Manifest:
        """Return what the chart rendered for `operator` or `scheduler`."""
        config_map = self._control_plane.api.get(path_of("configmaps", f"{NAME}-{program}", NAMESPACE))
        return dict(yaml.safe_load(config_map["data"]["config.yaml"]))

    def set_policy(self, changes: Manifest) -> Manifest:
        """Merge `changes` into the spec of the live Policy. None resets a key."""
        return self._control_plane.api.patch(path_of("schedulingpolicies", "default"), {"spec": changes})

    def uninstall(self) -> None:
        for replica in self.replicas:
            replica.stop()
        self._helm("uninstall", NAME)

    def _helm(self, *arguments: str, values: list[Manifest] | None = None) -> None:
        kubeconfig = self._control_plane.kubeconfig
        run_helm(*arguments, "--namespace", NAMESPACE, values=values or [], kubeconfig=kubeconfig)
