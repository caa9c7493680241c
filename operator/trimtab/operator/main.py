"""One operator replica, from start to stop.

The main thread's event loop owns the cluster state and serves the extender. Watches, usage queries, API
writes and kopf each run on other threads, and hand their results to that loop.
"""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Coroutine
from typing import Any

import numpy as np
from aiohttp import web

from trimtab.operator.api.client import OWN_API, Api, ApiError
from trimtab.operator.api.lease import Lease
from trimtab.operator.api.watch import Watch
from trimtab.operator.api.writer import Writer
from trimtab.operator.cluster.cluster import Cluster, compile_kernels
from trimtab.operator.collector import Collector
from trimtab.operator.config import OperatorConfig
from trimtab.operator.extender.server import Extender
from trimtab.operator.handlers import run_handlers
from trimtab.operator.metrics import Metrics
from trimtab.operator.monitoring import monitoring_app
from trimtab.operator.policy import PolicyFollower
from trimtab.operator.profiles.document import Stored
from trimtab.operator.profiles.history import load_history
from trimtab.operator.profiles.store import ProfileStore
from trimtab.operator.threads import off_loop
from trimtab.operator.usage.sources import open_source
from trimtab.scoring.errors import TrimtabError
from trimtab.simcore.kube.objects import Node, Pod

log = logging.getLogger(__name__)

FIRST_READING_S = 5.0  # a slow usage source must not keep the scheduler from starting
RETIRE_EVERY_S = 600.0
GIL_TURN_S = 0.0005  # by default a request would wait 5 ms behind each busy thread


class Operator:
    def __init__(self, config: OperatorConfig, api: Api) -> None:
        self.config, self.api = config, api
        self.metrics, self.cluster = Metrics(), Cluster()
        self.lease = Lease(api, config.namespace, config.lease_name)
        self.writer = Writer(api, self.lease, self.metrics, config.writes_per_second)
        self.source = open_source(config.usage, api.client)
        self.policy = PolicyFollower(config.policy_name, self.cluster, self.metrics)
        self.profiles = ProfileStore(self.cluster.tables, self.writer)
        self.collector = Collector(self.source, self.cluster, self.lease, self.policy, self.metrics)
        self._waiting_for = ["the policy"]
        self._tasks = asyncio.TaskGroup()  # if one task fails, the process ends and is started afresh

    async def run(self) -> None:
        async with self._tasks:
            self._export_state()
            monitoring = monitoring_app(self.metrics.registry, lambda: self._waiting_for)
            await _serve(monitoring, self.config.monitoring_host, self.config.monitoring_port)
            await self._catch_up()
            # The scheduler skips an extender that is not there, which beats advice from half a cluster.
            await _serve(Extender(self.cluster, self.metrics).app(), "127.0.0.1", self.config.extender_port)
            gc.freeze()  # else every full collection walks the whole cluster while a request waits
            self._waiting_for = []
            log.info("Ready")
            self._start(
                self.policy.publish_status(self.writer), self.profiles.publish(), self._keep_profiles()
            )

    async def _catch_up(self) -> None:
        await self._read_policy()
        self._start(run_handlers(self.config.policy_name, self.policy))
        cluster, profiles = self.cluster, self.profiles
        await self._follow("/api/v1/nodes", Node, cluster.nodes)
        await self._follow(f"{OWN_API}/workloadprofiles", Stored, profiles)
        await self._follow("/api/v1/pods", Pod, cluster.pods)
        self._waiting_for = ["a first reading of usage"]
        self._start(self.lease.run(), self.collector.run())
        await asyncio.wait([self._tasks.create_task(self.collector.tried.wait())], timeout=FIRST_READING_S)

    async def _read_policy(self) -> None:
        while True:
            try:
                return self.policy.changed(await off_loop(self.api.find, self.policy.path))
            except ApiError as error:
                log.warning("Cannot read the SchedulingPolicy yet: %s", error)
                await asyncio.sleep(1)

    async def _follow(self, path: str, kind: type[Any], mirror: Any) -> None:
        self._waiting_for = [f"the list of {path.rpartition('/')[2]}"]
        watch = Watch(self.api, path, kind, mirror.changed, mirror.deleted)
        self._start(watch.run())
        await watch.synced.wait()

    async def _keep_profiles(self) -> None:
        if self.source:
            await load_history(self.cluster, self.profiles, self.source)
        self.metrics.history_loaded.set(1)
        while True:
            await asyncio.sleep(RETIRE_EVERY_S)
            await self.profiles.retire()

    def _start(self, *duties: Coroutine[Any, Any, None]) -> None:
        for duty in duties:
            self._tasks.create_task(duty)

    def _export_state(self) -> None:
        metrics, cluster = self.metrics, self.cluster
        metrics.leader.set_function(lambda: self.lease.held)
        metrics.nodes.set_function(lambda: len(cluster.nodes.rows))
        metrics.pods.set_function(lambda: cluster.pods.bound)
        metrics.in_flight.set_function(lambda: cluster.pods.in_flight)
        metrics.profiles.set_function(
            lambda: int(np.count_nonzero(cluster.tables.state.workloads["learned_s"]))
        )


async def _serve(app: web.Application, host: str, port: int) -> None:
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        raise TrimtabError(f"cannot listen on {host}:{port}: {error.strerror}") from None


async def _run_until_signalled(operator: Operator) -> None:
    running = asyncio.create_task(operator.run())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    try:
        await running
    except* asyncio.CancelledError:
        log.info("Stopping")
    except* TrimtabError as errors:
        raise errors.exceptions[0] from None
    finally:
        operator.lease.resign()


def run(config: OperatorConfig) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("kopf").setLevel(logging.WARNING)
    if "KUBECONFIG" in os.environ:
        os.environ.pop("KUBERNETES_SERVICE_HOST", None)  # else kopf would prefer the cluster that it runs in
    sys.setswitchinterval(GIL_TURN_S)
    operator = Operator(config, Api.connect())
    compile_kernels()
    asyncio.run(_run_until_signalled(operator))
