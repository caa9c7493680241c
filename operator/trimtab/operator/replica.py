"""One operator replica: its parts, and the order in which they start.

The main thread's event loop owns the cluster state and serves the extender. Workers in other processes read
lists and usage, plan, and train. Watches, API writes and kopf run on other threads. All of them hand their
results to that loop.
"""

import asyncio
import gc
import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from trimtab.kube import devices, kueue, pod_defaults, quotas, volumes
from trimtab.kube.clock import Clock
from trimtab.kube.objects import Job, Node, Pod
from trimtab.operator.certificates.mounted import Certificate
from trimtab.operator.certificates.trust import Trust
from trimtab.operator.elastic.memory import ConfigMap
from trimtab.operator.elastic.parts import Elastic
from trimtab.operator.forecasts.forecaster import Forecaster
from trimtab.operator.forecasts.handover import history_route, inherit_history
from trimtab.operator.forecasts.routes import ForecastRoutes
from trimtab.operator.gating.backlog import Backlog
from trimtab.operator.gating.releaser import Releaser
from trimtab.operator.handlers import KopfWatch
from trimtab.operator.http.access import Access
from trimtab.operator.http.peers import Peers
from trimtab.operator.http.server import Route, api_app, serve, serve_remote_scheduler
from trimtab.operator.mirror.cluster import Cluster, export_state
from trimtab.operator.mirror.policy import PolicyFollower
from trimtab.operator.placement.collector import Collector
from trimtab.operator.placement.explain.decisions import Decisions
from trimtab.operator.placement.explain.heat_routes import HeatRoutes
from trimtab.operator.placement.explain.hindsight import Hindsight
from trimtab.operator.placement.explain.routes import Explainer
from trimtab.operator.placement.explain.shadow import ShadowTrial
from trimtab.operator.placement.extender.server import Extender
from trimtab.operator.placement.learning.signals import Signals
from trimtab.operator.placement.learning.store import OverloadLearning
from trimtab.operator.placement.profiles.history import load_history
from trimtab.operator.placement.profiles.store import ProfileStore
from trimtab.operator.placement.untried import UntriedPods
from trimtab.operator.progress.service import Progress
from trimtab.operator.queues.kinds import BatchJob, JobSet
from trimtab.operator.queues.planner import Planner
from trimtab.operator.queues.predecessor_notes import keep_recording
from trimtab.operator.queues.priorities import PriorityClass
from trimtab.operator.queues.routes import QueueRoutes
from trimtab.operator.queues.run_times import PATH as RUN_TIMES
from trimtab.operator.queues.status import publish_statuses
from trimtab.operator.runtime.config import HttpsConfig, OperatorConfig
from trimtab.operator.runtime.events import Events
from trimtab.operator.runtime.lease import Lease
from trimtab.operator.runtime.metrics import Metrics
from trimtab.operator.runtime.monitoring import monitoring_app
from trimtab.operator.runtime.stored import Stored
from trimtab.operator.runtime.supervisor import keep_up, tell_each
from trimtab.operator.runtime.writer import Writer
from trimtab.operator.webhook.mutators import mutators_of, opt_in_mutators
from trimtab.operator.webhook.pods import await_owner
from trimtab.operator.webhook.server import webhook_app
from trimtab.remote.client import OWN_API, Api
from trimtab.remote.usage import arranging
from trimtab.remote.usage.sources import open_source
from trimtab.remote.watch import Watch
from trimtab.remote.worker import Worker

log = logging.getLogger(__name__)

FIRST_READING_S = 5.0  # a slow usage source must not keep the scheduler from starting
RETIRE_EVERY_S = 600.0
LISTER_IDLE_S = 30.0


class Operator:
    def __init__(self, config: OperatorConfig, api: Api, clock: Clock) -> None:
        self.config, self.api = config, api
        self.metrics, self.cluster = metrics, cluster = Metrics(), Cluster(config.extender_weight, clock)
        self.lease = Lease(api, config.namespace, config.lease_name, clock)
        self.writer = Writer(
            api, self.lease, metrics, config.writes_per_second, config.urgent_writes_per_second
        )
        self.events = Events(self.writer, clock)
        self.policy = PolicyFollower(config.policy_name, cluster, metrics)

        self.lister, self.usage_reader = Worker("lists", idle_s=LISTER_IDLE_S), Worker("usage")
        self.plan_maker = Worker("plans")  # it starts only once there is a Queue or a pod that waits
        self.has_source = open_source(config.usage, api.client, clock) is not None
        read_usage = partial(self.usage_reader.call, arranging.read_arranged, config.usage, api)
        self.profiles = ProfileStore(cluster.tables, self.writer, clock)
        self.model = OverloadLearning(config.policy_name, cluster, self.writer, metrics)
        self.signals = Signals(cluster, metrics, self.model.news.set)
        self.collector = Collector(
            read_usage if self.has_source else None,
            cluster,
            self.lease,
            self.policy,
            metrics,
            self.signals,
            self.model.news,
        )

        self.progress = Progress(api, self.writer, metrics, clock)
        self.trust = Trust(api, config, lambda: self.lease.held)
        self.decisions = Decisions(cluster.tables, metrics)
        self.elastic = Elastic(config, api, cluster, self.policy, self.writer, self.events, metrics)
        self.shadow = ShadowTrial(cluster, metrics)
        self.decisions.on_unsteered = self.shadow.bound
        self.backlog = Backlog(cluster.tables.wake, clock)
        self.releaser = Releaser(cluster, self.backlog, self.decisions, self.writer, self.events, metrics)
        self.planner = Planner(
            cluster,
            self.writer,
            self.events,
            metrics,
            config.scheduler_name,
            config.policy_name,
            self.plan_maker.call_with_retry,
        )
        self.forecaster = Forecaster(
            cluster, self.planner, self.writer, metrics, config.history_folder, config.kueue_version
        )

        self._waiting_for = ["the policy"]
        self._tasks = asyncio.TaskGroup()

    def start_workers(self) -> None:
        self.lister.start()
        if self.has_source:
            self.usage_reader.start()

    def stop_workers(self) -> None:
        for worker in (self.lister, self.usage_reader, self.plan_maker):
            worker.stop()

    async def run(self) -> None:
        gc.freeze()  # else each full collection during the lists walks every module
        async with self._tasks:
            await self._serve_monitoring()
            await self._catch_up()
            # The scheduler skips an extender that is not there, which beats advice from half a cluster.
            await self._serve_extender()
            if self.config.https:
                await self._serve_https(self.config.https)
            gc.freeze()  # else every full collection walks the whole cluster while a request waits
            self._waiting_for = []
            log.info("Ready")
            self._start(self.releaser.run(), self._run_queues())
            self._supervise(model=self.model.run, profiles=self.profiles.publish, history=self._load_history)
            self._supervise(retirement=self._retire_profiles, events=self.events.publish)
            self._supervise(moves=self.elastic.mover.run, floor=self.elastic.floor.run)
            self._supervise(policy_status=partial(self.policy.publish_status, self.writer))

    async def _serve_monitoring(self) -> None:
        export_state(self.cluster, self.metrics)
        self.metrics.leader.set_function(lambda: self.lease.held)
        self.metrics.ready.set_function(lambda: not self._waiting_for)
        self.metrics.deferred.set_function(lambda: len(self.backlog))
        monitoring = monitoring_app(self.metrics.registry, lambda: self._waiting_for)
        await serve(monitoring, self.config.monitoring_host, self.config.monitoring_port)

    async def _catch_up(self) -> None:
        await self._follow_with_kopf("schedulingpolicies", self.policy)
        await self._follow("/api/v1/nodes", Node, self.cluster.nodes, self.signals)
        await self._follow_devices()
        await self._follow(f"{OWN_API}/workloadprofiles", Stored, self.profiles)
        await self._follow(f"{OWN_API}/overloadmodels", Stored, self.model)
        mirrors = (self.cluster.pods, self.backlog, self.decisions, self.signals, self.forecaster.pods)
        others = (self.planner.jobs.pods, self.planner.jobs.uncounted, self.progress.tracker)
        untried = UntriedPods(self.config.scheduler_name, self.metrics)
        hindsight = Hindsight(self.cluster, self.decisions, self.config.scheduler_name)
        await self._follow("/api/v1/pods", Pod, hindsight, *mirrors, *others, untried, self.trust)
        await self._follow_gangs()
        await self._follow_kueue()
        await self._follow(self.elastic.journal.memory.watch_path, ConfigMap, self.elastic.journal)
        self._waiting_for = ["a first reading of usage"]
        self._supervise(lease=self.lease.run, usage=self.collector.run)
        await asyncio.wait([self._tasks.create_task(self.collector.tried.wait())], timeout=FIRST_READING_S)

    async def _follow_devices(self) -> None:
        known = self.cluster.devices
        for plural, kind, mirror in (
            ("deviceclasses", devices.DeviceClass, known.classes),
            ("resourceslices", devices.ResourceSlice, known.slices),
            ("resourceclaims", devices.ResourceClaim, known.claims),
            ("resourceclaimtemplates", devices.ResourceClaimTemplate, known.templates),
        ):
            await self._follow(f"{devices.API}/{plural}", kind, mirror, is_optional=True)

    async def _follow_gangs(self) -> None:
        """List the gangs and all that shapes their pods, which the webhook must know before it answers."""
        planner, real = self.planner, self.planner.jobs.real_pods
        await self._follow_with_kopf("queues", planner.pools)
        for path, kind, mirror in (
            (RUN_TIMES, Stored, planner.run_times),
            ("/apis/scheduling.k8s.io/v1/priorityclasses", PriorityClass, planner.jobs.priorities),
            ("/apis/node.k8s.io/v1/runtimeclasses", pod_defaults.RuntimeClass, real.runtime_classes),
            ("/api/v1/limitranges", pod_defaults.LimitRange, real.limit_ranges),
            ("/api/v1/resourcequotas", quotas.ResourceQuota, real.quotas),
            ("/api/v1/persistentvolumes", volumes.PersistentVolume, real.volumes),
            ("/api/v1/persistentvolumeclaims", volumes.VolumeClaim, real.volume_claims),
        ):
            await self._follow(path, kind, mirror)
        await self._follow(JobSet.collection(), JobSet.decoded_as, planner.jobs, is_optional=True)
        await self._follow(BatchJob.collection(), Job, planner.jobs, self.progress.jobs)

    async def _follow_kueue(self) -> None:
        mirror = self.forecaster.kueue
        for kind in (kueue.ClusterQueue, kueue.LocalQueue, kueue.Workload) if mirror.is_on else ():
            await self._follow(f"{mirror.api}/{kind.__name__.lower()}s", kind, mirror, is_optional=True)

    async def _serve_extender(self) -> None:
        sources = (self.planner.jobs.planned_node, self.elastic.journal.planned_node)
        extender = Extender(self.cluster, self.metrics, self.decisions, *sources)
        await serve(extender.app(), "127.0.0.1", self.config.extender_port)
        self._start(serve_remote_scheduler(extender.app(), self.config.https))

    async def _serve_https(self, https: HttpsConfig) -> None:
        certificate = Certificate(https.certificate_folder)
        for watch in self.trust.watches:
            self._supervise(watch=watch.run)
        self._supervise(trust=self.trust.run)
        self._waiting_for = ["callers to trust the certificate"]
        await certificate.introduce(self.trust)
        self._supervise(certificate=partial(certificate.keep_current, self.trust))
        owner_seen = partial(await_owner, self.planner.jobs)
        mutators = mutators_of(self.cluster, self.planner, https.url, self.trust)
        webhook = webhook_app(
            mutators,
            self.metrics,
            opt_in_mutators(self.config.scheduler_name),
            owner_seen,
            self.planner.pools.holds_resumed,
        )
        await serve(webhook, https.host, https.webhook_port, certificate.server)

        peers = Peers(https.peers, https.url, lambda: self.trust.bundle)
        await inherit_history(self.forecaster.volume, peers, self.api.token)
        app = api_app(self._routes(peers), Access(self.api), self.metrics)
        await serve(app, https.host, https.api_port, certificate.server)

    def _routes(self, peers: Peers) -> list[Route]:
        forecaster, scheduler_name = self.forecaster, self.config.scheduler_name
        explainer = Explainer(
            self.api,
            self.cluster,
            self.decisions,
            peers,
            scheduler_name,
            forecaster.of_pod,
            self.elastic.journal,
        )
        return [
            *explainer.routes(),
            *HeatRoutes(self.api, self.cluster, self.elastic, self.shadow, peers, scheduler_name).routes(),
            *ForecastRoutes(self.cluster, self.planner, forecaster).routes(),
            *self.progress.routes(peers),
            *QueueRoutes(self.planner, forecaster.kueue_views).routes(),
            history_route(forecaster.volume, lambda: forecaster.journal),
        ]

    async def _run_queues(self) -> None:
        planner = self.planner
        self._supervise(progress=self.progress.run)
        await keep_up(self.metrics, "queues", planner.plan_all)
        self._supervise(queues=planner.run, run_times=partial(planner.run_times.publish, self.writer))
        self._supervise(queue_status=partial(publish_statuses, planner, self.writer, self.metrics))
        self._supervise(
            forecasts=self.forecaster.run, graphs=partial(keep_recording, planner.jobs, self.writer)
        )

    async def _load_history(self) -> None:
        if self.has_source:
            worker = Worker("history")  # its queries are long, and readings must not wait behind them
            read = partial(worker.iterate, arranging.read_history, self.config.usage, self.api)
            try:
                await load_history(self.cluster, self.profiles, read)
            finally:
                worker.stop()
        self.metrics.history_loaded.set(1)

    async def _retire_profiles(self) -> None:
        while True:
            await asyncio.sleep(RETIRE_EVERY_S)
            await self.profiles.retire()

    async def _follow(self, path: str, kind: type[Any], *mirrors: Any, is_optional: bool = False) -> None:
        if self._waiting_for:  # a replica that is ready stays so
            self._waiting_for = [f"the list of {path.partition('?')[0].rpartition('/')[2]}"]
        watch = Watch(self.api, path, kind, *self._listeners(*mirrors), is_optional, self.lister)
        self._supervise(watch=watch.run)
        await watch.synced.wait()
        if kind in (Node, Pod, Job, JobSet.decoded_as):  # a leader must not act on an old picture of these
            self.lease.watches.append(watch)

    async def _follow_with_kopf(self, plural: str, mirror: Any) -> None:
        watch = KopfWatch(self.api, plural, *self._listeners(mirror))
        self._supervise(watch=watch.run)
        await watch.synced.wait()

    def _listeners(self, *mirrors: Any) -> tuple[Callable[[Any], None], Callable[[str], None]]:
        """Return the two functions that tell all these mirrors of a change and of a deletion."""
        changed, deleted = [each.changed for each in mirrors], [each.deleted for each in mirrors]
        return partial(tell_each, self.metrics, changed), partial(tell_each, self.metrics, deleted)

    def _supervise(self, **tasks: Callable[[], Awaitable[None]]) -> None:
        self._start(*(keep_up(self.metrics, name, task) for name, task in tasks.items()))

    def _start(self, *tasks: Coroutine[Any, Any, None]) -> None:
        """Start tasks without supervision: if one of them fails, the process ends and is started afresh."""
        for task in tasks:
            self._tasks.create_task(task)
