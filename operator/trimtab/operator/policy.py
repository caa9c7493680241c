"""Follows the SchedulingPolicy: applies a good one at once, and refuses a bad one in its status."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from trimtab.operator.api.client import JSON_PATCH, OWN_API, ApiError
from trimtab.operator.api.conditions import conditions_of
from trimtab.operator.api.writer import Writer
from trimtab.operator.cluster.cluster import Cluster
from trimtab.operator.metrics import Metrics
from trimtab.scoring.errors import InputError
from trimtab.scoring.policy import Policy

log = logging.getLogger(__name__)


class PolicyFollower:
    def __init__(self, name: str, cluster: Cluster, metrics: Metrics) -> None:
        self.path = f"{OWN_API}/schedulingpolicies/{name}"
        self.details: dict[str, Any] = {}  # further keys of the status
        self._cluster, self._metrics = cluster, metrics
        self._object: Mapping[str, Any] | None = None
        self._accepted_spec: Any = None
        self._conditions: dict[str, tuple[bool, str, str]] = {}

    def changed(self, body: Mapping[str, Any] | None) -> None:
        """`body` is None when there is no such object, which leaves the policy in force as it is."""
        self._object = body
        refusal = self._apply(body.get("spec") or {}) if body else ""
        if body and refusal and self._accepted_spec is None:  # restarted beside a bad policy
            self._apply(body.get("status", {}).get("lastAccepted") or {})
        message = f"{refusal}. The last accepted policy stays in force." if refusal else "In force."
        if refusal and self._conditions.get("Accepted") != (False, "Invalid", message):
            log.warning("Refusing the SchedulingPolicy: %s", refusal)
        self.report("Accepted", not refusal, "Invalid" if refusal else "Valid", message)
        self._metrics.policy_valid.set(not refusal)

    def report(self, condition: str, good: bool, reason: str, message: str) -> None:
        self._conditions[condition] = (good, reason, message)

    async def publish_status(self, writer: Writer) -> None:
        while True:
            if (body := self._object) and writer.lease.held:
                stored = body.get("status", {})
                status = self._status(body["metadata"]["generation"], stored.get("conditions", []))
                if status != stored:
                    # Replacing the whole status drops keys that a merge would leave behind.
                    patch = [{"op": "add", "path": "/status", "value": status}]
                    with suppress(ApiError):
                        await writer.write("policy", "PATCH", f"{self.path}/status", patch, JSON_PATCH)
            await asyncio.sleep(0.5)

    def _apply(self, spec: Any) -> str:
        """The cause of a refusal, or nothing."""
        try:
            policy = Policy.parse(spec, "spec")
        except InputError as error:
            return str(error)
        if policy.placement.scorer not in ("trimtab", "stock") or policy.baseline.right_size_requests:
            return "spec: this baseline exists only in the simulator"
        self._accepted_spec = spec
        self._cluster.follow(policy)
        return ""

    def _status(self, generation: int, stored: list[dict[str, Any]]) -> dict[str, Any]:
        conditions = conditions_of(self._conditions, generation, stored)
        accepted = self._accepted_spec or {}
        return self.details | {
            "observedGeneration": generation,
            "conditions": conditions,
            "lastAccepted": accepted,
        }
