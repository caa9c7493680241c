"""Serves the start forecast for a Job not yet submitted. It joins a copy of the line, and nothing is kept."""

import asyncio
import sys
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec
import numpy as np
from aiohttp import web
from msgspec.structs import replace

from trimtab.kube import annotations, kueue
from trimtab.kube.annotations import Stage
from trimtab.kube.job_manifests import parse_job
from trimtab.kube.objects import Job
from trimtab.kube.requests import effective_requests
from trimtab.kube.start_forecast import StartForecast
from trimtab.operator.forecasts.forecaster import Forecaster
from trimtab.operator.forecasts.kueue import lines as kueue_lines
from trimtab.operator.forecasts.lines import Line
from trimtab.operator.forecasts.pods import POD_LINE
from trimtab.operator.http.server import Route
from trimtab.operator.mirror.cluster import Cluster
from trimtab.operator.queues.cycle import Inputs, make_plan
from trimtab.operator.queues.kinds.batch_job import BatchJob
from trimtab.operator.queues.kinds.interface import Gang
from trimtab.operator.queues.planner import Planner
from trimtab.operator.queues.queued_job import QueuedJob, harvests, unreadable_estimate
from trimtab.operator.queues.reasons import CAUSES
from trimtab.operator.queues.waiting import WaitingTable
from trimtab.remote.threads import off_loop
from trimtab.scoring.errors import InputError
from trimtab.scoring.queueing.outlook import Cause


class Answer(msgspec.Struct):
    queue: str | None  # none for a Job that names no queue, whose first pod is forecast
    position: int | None  # from 1
    forecast: StartForecast


@dataclass
class ForecastRoutes:
    cluster: Cluster
    planner: Planner
    forecaster: Forecaster
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def routes(self) -> list[Route]:
        return [Route("POST", "/namespaces/{namespace}/forecasts", "forecasts", self._forecast)]

    async def _forecast(self, request: web.Request) -> Answer:
        try:
            document = msgspec.json.decode(await request.read())
        except (ValueError, RecursionError) as error:
            raise InputError(f"the Job is not JSON: {error}") from None
        if self.planner.planned_s is None:
            raise web.HTTPServiceUnavailable(text="the operator is still reading Queues and Jobs")
        async with self._turn:
            return await self.answer(parse_job(document, "the Job"), request.match_info["namespace"])

    async def answer(self, job: Job, namespace: str) -> Answer:
        created = datetime.fromtimestamp(self.cluster.clock(), UTC).isoformat()
        meta = replace(job.metadata, uid="", namespace=namespace, creation_timestamp=created)
        if kueue.QUEUE_NAME in meta.labels and self.forecaster.kueue.is_on:
            return await self._answer_for_kueue(replace(job, metadata=meta))
        gang = BatchJob(replace(job, metadata=meta))
        queue = job.metadata.labels.get(annotations.QUEUE)
        if cause := self._obstacle(gang):
            return Answer(queue, None, StartForecast.of_cause(self.cluster.clock(), *cause))
        jobs = self.planner.jobs
        queued = QueuedJob(gang, jobs.real_pods.pod_sets_of(gang, {}), Stage.WAITING, None, sys.maxsize)
        if queue is None:
            queued.pod_sets = (queued.pod_set._replace(pods=1),)
        if cause := jobs.entries.obstacle(queued, queue) or self._hindrance(queued, queue):
            return Answer(queue, None, StartForecast.of_cause(self.cluster.clock(), *cause))
        if queue is None:
            inputs = self.forecaster.pods.gather()
        else:
            queued.team = self.planner.pools.by_name[queue].team_of(namespace)
            inputs = self.planner.inputs_of(self.planner.pools.by_name[queue])
        queued.estimate_s = self.planner.run_times.estimate_s(
            inputs.policy.estimates, queued.pod_set.run_time_key
        )
        return await off_loop(self._try_out, queued, queue, inputs)

    async def _answer_for_kueue(self, job: Job) -> Answer:
        mirror, pod = self.forecaster.kueue, job.spec.template
        priority = self.planner.jobs.priorities.value_of(pod.spec.priority_class_name) or 0
        watched, picture = (
            mirror.watched(kueue.workload_for(job, priority)),
            mirror.picture(self.cluster.clock()),
        )
        picture.workloads[""], queued = watched, watched.queued
        every = await off_loop(kueue_lines.lines_of, picture)
        line = next(each for each in every if queued in each.causes or queued in each.queued_jobs)
        name = line.name.removeprefix(kueue_lines.PREFIX) or job.metadata.labels[kueue.QUEUE_NAME]
        return await off_loop(self._answer_in, line, queued, name)

    def _obstacle(self, gang: Gang) -> tuple[str, str] | None:
        ours, columns = self.planner.jobs.scheduler_name, self.cluster.tables.columns
        if gang.stage(ours) in (Stage.OTHER_SCHEDULER, Stage.OTHER_MANAGER):
            raise InputError(
                f"Trimtab would not handle it: it needs `schedulerName: {ours}` and no other manager"
            )
        if unreadable_estimate(gang):
            raise InputError(f"{annotations.ESTIMATE} is not a positive number of seconds")
        # Counting an unheard-of resource would take one of the cluster's few columns for good.
        unknown = [name for name, n in effective_requests(gang.pod).items() if n and name not in columns]
        offered = self.cluster.tables.offered.values()
        if lacking := [name for name in unknown if not any(name in amounts for amounts in offered)]:
            return "NeverFits", f"No node offers {lacking[0]!r:.80}."
        return None

    def _hindrance(self, queued: QueuedJob, queue: str | None) -> tuple[str, str] | None:
        jobs = self.planner.jobs
        if queue and (unmet := jobs.graph.obstacle_if_created(queued.gang)):
            return unmet
        if queue and harvests(queued.gang, self.planner.pools.by_name[queue].policy):
            return CAUSES[Cause.NOT_IDLE]
        return jobs.entries.quota_obstacle(queued)

    def _try_out(self, queued: QueuedJob, queue: str | None, inputs: Inputs) -> Answer:
        table = WaitingTable()
        table.put(queued, queued.pod_sets, self.planner.jobs.entries.priority_of(queued))
        inputs = inputs._replace(waiting=np.append(inputs.waiting, table.copy()))
        name = queue or POD_LINE
        before = self.planner.plans.get(name)
        plan = make_plan(inputs, before.decision if before else None, self.planner.call)
        return self._answer_in(self.forecaster.line_of(name, plan), queued, queue)

    def _answer_in(self, line: Line, queued: QueuedJob, queue: str | None) -> Answer:
        if queued in line.causes:
            return Answer(queue, None, StartForecast.of_cause(line.now_s, *line.causes[queued]))
        place = line.queued_jobs.index(queued)
        return Answer(
            queue, place + 1, self.forecaster.forecast(line, [place])[0].not_before(self.cluster.clock())
        )
