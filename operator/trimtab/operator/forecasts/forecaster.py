"""Refreshes every start forecast about once a second. Each replica does so, and only the leader annotates.

The event loop only copies the inputs. A refresh runs on another thread, one at a time, and has a worker
project and rehearse each line.
"""

import asyncio
import math
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trimtab.kube.annotations import Stage
from trimtab.kube.objects import Meta
from trimtab.kube.start_forecast import StartForecast
from trimtab.operator.forecasts import lines
from trimtab.operator.forecasts.annotations import Annotator, Note
from trimtab.operator.forecasts.history import Journal
from trimtab.operator.forecasts.kueue import lines as kueue_lines
from trimtab.operator.forecasts.kueue.mirror import KueueMirror, Picture
from trimtab.operator.forecasts.kueue.views import queue_views
from trimtab.operator.forecasts.pods import POD_LINE, PendingPods
from trimtab.operator.forecasts.training import Trainer
from trimtab.operator.forecasts.volume import Volume
from trimtab.operator.mirror.cluster import Cluster
from trimtab.operator.queues.cycle import Inputs, Plan, make_plan
from trimtab.operator.queues.planner import Planner
from trimtab.operator.queues.queued_job import QueuedJob
from trimtab.operator.queues.routes import QueueView
from trimtab.operator.runtime.metrics import Metrics
from trimtab.operator.runtime.supervisor import keep_up, repeat
from trimtab.operator.runtime.writer import Writer
from trimtab.remote.threads import off_loop
from trimtab.scoring.forecast.waits.features import describe
from trimtab.scoring.forecast.waits.models import Model, predict
from trimtab.scoring.forecast.waits.snapshot import Snapshot, new_jobs

EVERY_S, SAVE_EVERY_S = 1.0, 30.0
PAUSE_FACTOR = 3  # so that a long line takes at most a quarter of a core
_KEPT_CYCLES = 32
_STARTING = Model(basis="the queue's plan, since the operator has only just started")

_NOT_YET = ("Starting", "The operator has only just started. Ask again in a moment.")


class _Waiting(NamedTuple):
    plans: dict[str, Plan]
    admitting: list[tuple[str, Plan]]  # cycles since the last refresh, whose Jobs may never have waited
    pod_line: Inputs | None
    jobs: dict[str, QueuedJob]
    pods: dict[str, QueuedJob]
    left_over: list[Meta]
    kueue: Picture


class Forecaster:
    def __init__(
        self,
        cluster: Cluster,
        planner: Planner,
        writer: Writer,
        metrics: Metrics,
        folder: Path | None,
        kueue_version: str | None = None,
    ) -> None:
        self.kueue = KueueMirror(kueue_version)
        self.pods = PendingPods(cluster, planner.jobs.scheduler_name)
        self.annotator, self.trainer = Annotator(writer, metrics, cluster.clock), Trainer()
        self.journal: Journal | None = None  # until the history is read and the kernels are compiled
        self._cluster, self._planner, self._metrics = cluster, planner, metrics
        self.volume, self._saved = Volume(folder), -1
        self._admitting = deque[tuple[str, Plan]](maxlen=_KEPT_CYCLES)
        planner.on_admissions = lambda name, plan: self._admitting.append((name, plan))
        metrics.forecast_hit_rate.set(math.nan)
        metrics.forecast_examples.set(math.nan)

    async def run(self) -> None:
        again = partial(repeat, self._metrics, "forecasts")
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.annotator.run())
                tasks.create_task(again(self.refresh, EVERY_S, PAUSE_FACTOR))
                await keep_up(self._metrics, "forecasts", self.warm_up)
                tasks.create_task(again(self.learn, EVERY_S))
                tasks.create_task(again(lambda: off_loop(self.save), SAVE_EVERY_S))
        finally:
            self.save(even_if_unchanged=True)

    async def warm_up(self) -> None:
        await off_loop(compile_forecasts)
        stored = await off_loop(self.volume.load)
        queued_jobs = [*self._planner.jobs.by_uid.values(), *self.pods.by_uid.values()]
        queued_jobs += [each.queued for each in self.kueue.by_uid.values()]
        self.journal = await off_loop(Journal, stored, queued_jobs)

    async def refresh(self) -> None:
        admitting, self._admitting = list(self._admitting), deque(maxlen=_KEPT_CYCLES)
        pods, jobs = self.pods, self._planner.jobs
        pod_line, left_over = pods.gather() if pods.is_due else None, list(pods.left_over.values())
        queued_jobs = jobs.by_uid.copy(), pods.by_uid.copy()
        kueue = self.kueue.picture(self._cluster.clock())._replace(fresh=self.kueue.take_fresh())
        await off_loop(
            self._refresh, _Waiting(self._planner.plans, admitting, pod_line, *queued_jobs, left_over, kueue)
        )

    async def learn(self) -> None:
        if journal := self.journal:
            history, policy = journal.history, self._cluster.tables.policy.forecast
            await self.trainer.attend(policy, history.examples, journal.news, history.until_s)

    def save(self, even_if_unchanged: bool = False) -> None:
        if (journal := self.journal) and (even_if_unchanged or journal.news != self._saved):
            news = journal.news
            self._saved = news if self.volume.save(journal.history) else -1

    def of_pod(self, uid: str) -> StartForecast | None:
        queued = self.pods.by_uid.get(uid)
        return queued.current_forecast(self._cluster.clock()) if queued else None

    async def kueue_views(self, namespace: str | None) -> list[QueueView]:
        return await off_loop(queue_views, self.kueue.picture(self._cluster.clock()), namespace)

    def line_of(self, name: str, plan: Plan) -> lines.Line:
        return lines.line_of(name, plan, self._cluster.tables.policy.deferral.max_wait_seconds)

    def forecast(
        self, line: lines.Line, places: list[int], into: Journal | None = None
    ) -> list[StartForecast]:
        """Forecast the jobs at these ascending places, and record them in the journal `into`, if given."""
        if not (journal := self.journal):
            if line.name.startswith(kueue_lines.PREFIX):
                return [StartForecast.of_cause(line.now_s, *_NOT_YET)] * len(places)
            return lines.told(line, places, _STARTING, lines.planned_waits(line, places))
        model = self.trainer.model
        line.jobs["rehearsed_s"] = journal.first_rehearsed_s(line.queued_jobs)
        snapshot = lines.snapshot_of(line, journal.history.recent(line.name))
        features = self._planner.call(describe, snapshot, np.array(places, np.int64), line.policy)
        waits = journal.calibrator.adjust(predict(model, features))
        if into:
            into.record(line, places, features, waits, self._cluster.tables.policy.forecast.history_examples)
        return lines.told(line, places, model, waits)

    def _refresh(self, waiting: _Waiting) -> None:
        now_s, journal, plans = self._cluster.clock(), self.journal, dict(waiting.plans)
        present = waiting.jobs.keys() | waiting.pods.keys() | waiting.kueue.workloads.keys()
        if waiting.pod_line:
            plans[POD_LINE] = make_plan(waiting.pod_line, None, self._planner.call)
        for name, plan in waiting.admitting if journal else ():
            self._record_prompt_starts(name, plan)
        of_kueue = kueue_lines.lines_of(waiting.kueue) if journal else []
        for line in (*(self.line_of(name, plan) for name, plan in plans.items()), *of_kueue):
            places = [
                place
                for place, queued in enumerate(line.queued_jobs)
                if _waits(queued, present) or queued.uid in waiting.kueue.fresh
            ]
            for place, forecast in zip(places, self.forecast(line, places, journal), strict=True):
                line.queued_jobs[place].forecast = forecast
            for queued, cause in line.causes.items():
                queued.forecast = StartForecast.of_cause(line.now_s, *cause)
        if journal:
            journal.look_for_outcomes(present, now_s)
            hit_rate = journal.calibrator.hit_rate
            self._metrics.forecast_hit_rate.set(math.nan if hit_rate is None else hit_rate)
            self._metrics.forecast_examples.set(len(journal.history.rows))
        self.annotator.consider(self._notes(waiting, now_s), now_s)

    def _record_prompt_starts(self, name: str, plan: Plan) -> None:
        """Record the Jobs that were admitted at once. Otherwise a model would learn that every Job waits."""
        journal, admitted = self.journal, (plan.queued_jobs[row] for row in plan.decision.admitted)
        if fresh := {
            queued for queued in admitted if journal and queued.forecast is None and journal.is_new(queued)
        }:
            line = self.line_of(name, plan)
            self.forecast(
                line, [place for place, queued in enumerate(line.queued_jobs) if queued in fresh], journal
            )

    def _notes(self, waiting: _Waiting, now_s: float) -> Iterator[Note]:
        is_active = self._cluster.tables.policy.mode == "active"
        yield from (Note(meta, True, None) for meta in waiting.left_over)
        for each in waiting.kueue.workloads.values():
            meta, is_told = each.workload.metadata, is_active and each.queued.stage == Stage.WAITING
            if each.queued.forecast or not is_told:
                path = f"{self.kueue.api}/namespaces/{meta.namespace}/workloads/{meta.name}"
                yield Note(meta, False, each.queued.forecast if is_told else None, path)
        for is_pod, queued_jobs in ((False, waiting.jobs), (True, waiting.pods)):
            for queued in queued_jobs.values():
                waits = queued.stage == Stage.WAITING
                if waits and queued.obstacle:
                    queued.forecast = StartForecast.of_cause(now_s, *queued.obstacle)
                if waits and is_active and queued.forecast:
                    yield from _notes_for(queued, is_pod, queued.forecast)
                elif not queued.writing and (not is_active if waits else not is_pod):
                    yield from _notes_for(queued, is_pod, None)


def _notes_for(queued: QueuedJob, is_pod: bool, forecast: StartForecast | None) -> list[Note]:
    if is_pod:
        return [Note(queued.gang.metadata, True, forecast)]
    return [Note(each.metadata, each.kind == "Pod", forecast, each.path) for each in queued.gang.subjects]


def _waits(queued: QueuedJob, present: set[str]) -> bool:
    """Return whether a Job still waits. It may have started or gone since the plan was made."""
    return queued.stage == Stage.WAITING and queued.uid in present


def compile_forecasts() -> None:
    one, none = np.zeros(1, np.int64), np.zeros(0, np.int64)
    predict(Model(), describe(Snapshot(0.0, 1.0, new_jobs(1), one, none, none)))
