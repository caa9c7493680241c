"""How one operator process is wired up. The chart renders this file; decisions belong in the Policy."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from trimtab.scoring.document import Document


class PrometheusConfig(Document):
    url: str = ""
    bearer_token_file: Path | None = None
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    tenant: str | None = None
    tenant_header: str = "X-Scope-OrgID"
    node_label: str = "node"
    """The label that names a series' node. `instance` is tried where it is missing."""
    timeout_seconds: float = Field(20, gt=0)
    rate_window_seconds: int = Field(120, ge=1)
    """At least twice the interval at which Prometheus scrapes cAdvisor."""
    history_days: float = Field(7, ge=0, le=28)
    """How much to read at first start."""


class UsageConfig(Document):
    source: Literal["prometheus", "metrics-api", "none"] = "metrics-api"
    prometheus: PrometheusConfig = PrometheusConfig()


class OperatorConfig(Document):
    scheduler_name: str = "trimtab"
    policy_name: str = "default"
    """The cluster-scoped SchedulingPolicy to follow."""
    namespace: str = "trimtab-system"
    lease_name: str = "trimtab-operator"
    extender_port: int = 8888
    """Serves /filter and /prioritize, always on loopback."""
    monitoring_host: str = "127.0.0.1"
    monitoring_port: int = 8080
    """Serves /metrics, /healthz and /readyz from the extender's own loop, so a frozen extender fails them."""
    writes_per_second: float = Field(5, gt=0)
    """The budget for background writes to the API server."""
    usage: UsageConfig = UsageConfig()
