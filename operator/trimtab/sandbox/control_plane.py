"""A real etcd, kube-apiserver, kube-controller-manager and default scheduler, on loopback."""

import secrets
from pathlib import Path

import yaml

from trimtab.sandbox.api import Api, Manifest, path_of
from trimtab.sandbox.binaries import find_binary
from trimtab.sandbox.processes import LOOPBACK, Process, ProcessGroup, answers, free_port

_CONTROLLERS = (
    "cronjob",
    "daemonset",
    "deployment",
    "garbage-collector",
    "job",
    "namespace",
    "replicaset",
    "serviceaccount",
)
_TOKEN_LIFE_S = 365 * 86400
LIFTED_CLIENT_LIMIT = {"qps": 5000, "burst": 10000}


class ControlPlane:
    """Starts when made, and ends with its process group. `api` and `kubeconfig` are an administrator's."""

    def __init__(self, processes: ProcessGroup) -> None:
        self.processes = processes
        self._port = free_port()
        self.url = f"https://{LOOPBACK}:{self._port}"
        self._ca_file = processes.folder / "apiserver" / "apiserver.crt"
        token = secrets.token_hex(24)

        self.etcd, etcd_url = self._start_etcd()
        self.apiserver = self._start_apiserver(etcd_url, token)
        self.api = Api(self.url, self._ca_file, token)
        self.kubeconfig = self._write_kubeconfig("admin", token)
        self.controller_manager = self._start_controller_manager()
        self.default_scheduler = self.start_scheduler("default-scheduler", stock_config(), self.kubeconfig)
        self._await_service_account("default")

    def create_namespace(self, name: str) -> None:
        """Create a namespace, and wait until it accepts pods."""
        self.api.create(path_of("namespaces"), {"metadata": {"name": name}})
        self._await_service_account(name)

    def kubeconfig_for(self, service_account: str, namespace: str) -> Path:
        """Return a kubeconfig that has only the rights of a service account."""
        path = path_of("serviceaccounts", service_account, namespace) + "/token"
        issued = self.api.create(path, {"spec": {"expirationSeconds": _TOKEN_LIFE_S}})
        return self._write_kubeconfig(f"{namespace}-{service_account}", issued["status"]["token"])

    def start_scheduler(self, name: str, config: Manifest, kubeconfig: Path) -> Process:
        """Run kube-scheduler with a KubeSchedulerConfiguration, and wait until it has read the cluster."""
        connection = config.get("clientConnection", {}) | {"kubeconfig": str(kubeconfig)}
        config_file = self.processes.folder / f"{name}.yaml"
        config_file.write_text(yaml.safe_dump(config | {"clientConnection": connection}))
        port = free_port()
        command = _command(
            "kube-scheduler",
            config=config_file,
            bind_address=LOOPBACK,
            secure_port=port,
            authentication_kubeconfig=kubeconfig,
            authorization_kubeconfig=kubeconfig,
        )
        return self.processes.start(name, command, ready=lambda: answers(f"https://{LOOPBACK}:{port}/readyz"))

    def _start_etcd(self) -> tuple[Process, str]:
        url, peer_url = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        command = _command(
            "etcd",
            data_dir=self.processes.folder / "etcd",
            listen_client_urls=url,
            advertise_client_urls=url,
            listen_peer_urls=peer_url,
            initial_advertise_peer_urls=peer_url,
            initial_cluster=f"default={peer_url}",
            heartbeat_interval=20,  # a lone member need not wait long to elect itself
            election_timeout=100,
        )
        return self.processes.start("etcd", command, ready=lambda: answers(f"{url}/health")), url

    def _start_apiserver(self, etcd_url: str, admin_token: str) -> Process:
        token_file = self.processes.folder / "tokens.csv"
        token_file.write_text(f"{admin_token},admin,admin,system:masters\n")
        # The server makes this key for TLS before it reads its signing key, so one key serves for both.
        key_file = self._ca_file.with_suffix(".key")
        command = _command(
            "kube-apiserver",
            etcd_servers=etcd_url,
            bind_address=LOOPBACK,
            advertise_address=LOOPBACK,
            secure_port=self._port,
            cert_dir=self._ca_file.parent,
            token_auth_file=token_file,
            authorization_mode="RBAC",
            service_account_issuer="https://kubernetes.default.svc",
            service_account_key_file=key_file,
            service_account_signing_key_file=key_file,
            service_cluster_ip_range="10.96.0.0/16",
            endpoint_reconciler_type="none",
            disable_admission_plugins="TaintNodesByCondition",  # no node controller would lift the taint
        )
        return self.processes.start("kube-apiserver", command, ready=lambda: answers(f"{self.url}/readyz"))

    def _start_controller_manager(self) -> Process:
        command = _command(
            "kube-controller-manager",
            kubeconfig=self.kubeconfig,
            leader_elect="false",
            secure_port=0,
            controllers=",".join(f"{name}-controller" for name in _CONTROLLERS),
            kube_api_qps=500,
            kube_api_burst=1000,
        )
        return self.processes.start("kube-controller-manager", command)

    def _await_service_account(self, namespace: str) -> None:
        account = path_of("serviceaccounts", "default", namespace)
        self.controller_manager.wait_until(lambda: self.api.find(account))

    def _write_kubeconfig(self, user: str, token: str) -> Path:
        cluster = {"server": self.url, "certificate-authority": str(self._ca_file)}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
            "current-context": "sandbox",
        }
        path = self.processes.folder / f"{user}.kubeconfig"
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(document))
        return path


def stock_config(scheduler_name: str = "default-scheduler") -> Manifest:
    """Configure a kube-scheduler that decides as it does out of the box, but may write faster."""
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        "clientConnection": dict(LIFTED_CLIENT_LIMIT),
        "profiles": [{"schedulerName": scheduler_name}],
    }


def _command(program: str, **flags: object) -> list[str]:
    return [str(find_binary(program)), *(f"--{key.replace('_', '-')}={flags[key]}" for key in flags)]
