"""Reads the usage source at the Policy's interval, and says what is missing from it."""

import asyncio
import logging
import time
from collections.abc import Callable

import msgspec

from trimtab.operator.mirror.cluster import Cluster
from trimtab.operator.mirror.policy import PolicyFollower
from trimtab.operator.placement.learning.signals import Signals
from trimtab.operator.runtime.lease import Lease
from trimtab.operator.runtime.metrics import Metrics
from trimtab.remote.threads import in_turns, off_loop
from trimtab.remote.usage.arranging import Arranged, Roster
from trimtab.remote.usage.coverage import Coverage
from trimtab.remote.usage.source import aliases_of
from trimtab.remote.worker import WorkerError
from trimtab.scoring.cluster.observation import Reading, no_reading
from trimtab.scoring.resources import AXES, MEMORY

log = logging.getLogger(__name__)

PODS_PER_TURN = 500


class Collector:
    def __init__(
        self,
        read_usage: Callable[[Roster], Arranged] | None,
        cluster: Cluster,
        lease: Lease,
        policy: PolicyFollower,
        metrics: Metrics,
        signals: Signals,
        read: asyncio.Event,
    ) -> None:
        self._read_usage, self._cluster, self._lease = read_usage, cluster, lease
        self._policy, self._metrics = policy, metrics
        self._signals, self._read_event = signals, read
        self.tried = asyncio.Event()

    async def run(self) -> None:
        while True:
            started_s = time.monotonic()
            try:
                await self.collect()
            except WorkerError as error:
                log.warning("A reading of usage is lost: %s", error)
                self._metrics.usage_errors.labels("worker").inc()
            self.tried.set()
            # In short naps, so that a new interval applies at once.
            while (
                left_s := started_s + self._cluster.tables.policy.usage.interval_seconds - time.monotonic()
            ) > 0:
                await asyncio.sleep(min(left_s, 1))

    async def collect(self) -> None:
        if self._read_usage is None:
            await self._observe(no_reading())
            self._policy.report("UsageMeasured", False, "NoSource", "No usage source is configured.")
            return
        sample, coverage, tables = await off_loop(self._read_usage, await self._roster())
        self._signals.sampled(sample)
        now_s = await self._observe(Reading(float(sample.time_s), *tables))
        for query in sample.failures:
            self._metrics.usage_errors.labels(query).inc()
        if coverage.measured.any():
            self._metrics.sampled_at.set(sample.time_s)
        stale = now_s - sample.time_s > self._cluster.tables.policy.usage.max_age_seconds
        self._report(coverage, stale)

    async def _roster(self) -> Roster:
        nodes, placed, pods = self._cluster.nodes, list(self._cluster.pods.by_key.values()), []
        async for first in in_turns(range(0, len(placed), PODS_PER_TURN)):
            listed = [(pod.key, pod.row, pod.host_network) for pod in placed[first : first + PODS_PER_TURN]]
            pods.append(msgspec.msgpack.encode(listed))
        return Roster(aliases_of(nodes.by_name.values()), nodes.rows.copy(), pods)

    async def _observe(self, reading: Reading) -> float:
        now_s = self._cluster.clock()
        async for _ in in_turns(self._cluster.observe_in_steps(reading, now_s, learn=self._lease.held)):
            pass
        self._read_event.set()
        return now_s

    def _report(self, coverage: Coverage, stale: bool) -> None:
        counts = coverage.measured.sum(axis=0) * (not stale)
        nodes = len(coverage.node_names)
        for name, count in zip(AXES, counts, strict=True):
            self._metrics.measured_nodes.labels(name).set(count)
        message = ", ".join(f"{name} on {count}" for name, count in zip(AXES, counts, strict=True))
        message += f" of {nodes} nodes."
        if origins := [origin for origin, cells in coverage.origins.items() if cells.any()]:
            message = " ".join([message, f"Read from {', '.join(origins)}.", *coverage.losses])
        if coverage.failures:
            message += f" Failing queries: {', '.join(sorted(coverage.failures))}."
        essential = counts[: MEMORY + 1]
        if (essential == nodes).all():
            reason = "Measured"
        elif essential.any():
            reason, message = "Partial", f"{message} Once a reading expires, the node is judged by requests."
        else:
            reason, message = "Unmeasured", f"{message} Once readings expire, pods are placed by requests."
        self._policy.report("UsageMeasured", reason == "Measured", reason, message)
        self._policy.details["usage"] = coverage.status()
