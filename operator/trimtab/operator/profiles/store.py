"""Keeps profiles and WorkloadProfile objects in step: the leader publishes, and every replica loads."""

import asyncio
import logging
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from trimtab.operator.api.client import APPLY_PATCH, ApiError
from trimtab.operator.api.stored import APPLY_AS_OWNER, NewerFormatError, Stored
from trimtab.operator.api.writer import Writer
from trimtab.operator.cluster.tables import Tables, WorkloadKey
from trimtab.operator.profiles import document
from trimtab.scoring.errors import InputError
from trimtab.scoring.jit import Record
from trimtab.scoring.placement.task_vectors import MATERIAL_CHANGE
from trimtab.scoring.resources import DAY_HOURS, HOUR_S, Floats
from trimtab.scoring.state import WORKLOAD, replace_profile

log = logging.getLogger(__name__)

KEPT_S = 35.0 * DAY_HOURS * HOUR_S  # outlasts a monthly CronJob
THIN_KEPT_S = 8.0 * DAY_HOURS * HOUR_S  # one-off pods must not fill etcd, but a weekly job has to come back
REPUBLISH_S = float(HOUR_S)


@dataclass(slots=True)
class _Published:
    learned_s: float
    level: list[float]
    evidence: float

    @classmethod
    def of(cls, workload: Record) -> "_Published":
        return cls(
            float(workload["learned_s"]), workload["level"].tolist(), float(workload["evidence"].max())
        )

    def is_behind(self, learned_s: float, level: list[float], evidence: float) -> bool:
        if learned_s - self.learned_s >= REPUBLISH_S or evidence > 1.5 * self.evidence:
            return True
        return any(
            abs(new - old) > 2 * MATERIAL_CHANGE * old for new, old in zip(level, self.level, strict=True)
        )


class ProfileStore:
    def __init__(self, tables: Tables, writer: Writer) -> None:
        self._tables, self._writer = tables, writer
        self._keys: dict[str, WorkloadKey] = {}  # by UID
        self._published: dict[WorkloadKey, _Published] = {}
        self._newer: dict[str, tuple[str, str]] = {}  # UID to namespace and name

    def has(self, key: WorkloadKey) -> bool:
        return key in self._published

    def changed(self, stored: Stored) -> None:
        meta = stored.metadata
        try:
            key, profile = document.decode(stored)
        except InputError as error:
            log.warning("Not loading WorkloadProfile %s/%s: %s", meta.namespace, meta.name, error)
            if isinstance(error, NewerFormatError):
                self._newer[meta.uid] = (meta.namespace, meta.name)
            return
        self._keys[meta.uid] = key
        self._published[key] = _Published.of(profile)
        row = self._tables.workload_row(key)
        own = self._tables.state.workloads[row]
        # The leader hears its own writes, by which time it may know more: later samples, or history.
        adds = profile.learned_s > own["learned_s"] and profile.evidence.max() >= own["evidence"].max()
        if adds or not self._writer.lease.held:
            self._tables.load_profile(row, profile, "stored")

    def deleted(self, uid: str) -> None:
        """Deleting a profile is how a user resets it."""
        self._newer.pop(uid, None)
        if key := self._keys.pop(uid, None):
            self._published.pop(key, None)
            if (row := self._tables.workloads.by_key.get(key)) is not None:
                replace_profile(self._tables.state, row, np.zeros(1, WORKLOAD)[0])

    async def publish(self) -> None:
        while True:
            await self.publish_due()
            await asyncio.sleep(min(self._tables.policy.usage.interval_seconds, 10))

    async def publish_due(self) -> None:
        for key in await self._due():
            row = self._tables.workloads.by_key.get(key)
            if self._writer.lease.held and row is not None and self._tables.state.workloads["learned_s"][row]:
                await self._write(key, self._tables.state.workloads[row])

    async def retire(self) -> None:
        """Drop workloads that have not been seen for a long time."""
        tables = self._tables
        workloads = tables.state.workloads[: tables.workloads.count]
        thin = workloads["evidence"].max(axis=1) < tables.policy.placement.sample_pods
        idle = time.time() - workloads["learned_s"] > np.where(thin, THIN_KEPT_S, KEPT_S)
        rows = (set(np.flatnonzero(idle).tolist()) & tables.workloads.keys.keys()) - tables.in_use("workload")
        keys = [tables.workloads.keys[row] for row in rows]
        for row in rows:
            tables.drop_workload(row)
        for key in keys:
            if self._published.pop(key, None) and self._writer.lease.held:
                await self._send(key, "DELETE")

    async def _due(self) -> list[WorkloadKey]:
        """What is worth a write, the longest unwritten first."""
        if not self._writer.lease.held:
            return []
        workloads = self._tables.state.workloads[: self._tables.workloads.count]
        learned_s, levels = workloads["learned_s"].copy(), workloads["level"].copy()
        evidence: Floats = workloads["evidence"].max(axis=1)
        protected = set(self._newer.values())
        due = []
        for row, key in self._tables.workloads.keys.copy().items():
            if row % 200 == 0:
                await asyncio.sleep(0)
            if not learned_s[row] or (protected and (key[0], document.object_name(key[1])) in protected):
                continue
            known = self._published.get(key)
            if known is None or known.is_behind(learned_s[row], levels[row].tolist(), evidence[row]):
                due.append((known.learned_s if known else 0.0, key))
        return [key for _, key in sorted(due)]

    async def _write(self, key: WorkloadKey, workload: Record) -> None:
        snapshot = _Published.of(workload)
        if await self._send(key, "PATCH", document.encode(key, workload)):
            self._published[key] = snapshot

    async def _send(self, key: WorkloadKey, method: str, body: Any = None) -> bool:
        """Whether the matter is settled, as it also is when the namespace has gone."""
        path = document.path_of(key)
        query = APPLY_AS_OWNER if body else {}
        try:
            await self._writer.write("profile", method, path, body, APPLY_PATCH, query)
        except ApiError as error:
            return error.status in (403, 404)
        return True
