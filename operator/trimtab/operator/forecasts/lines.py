"""Turns a queue's plan into features for the wait model, and the model's waits into start forecasts."""

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from trimtab.kube.start_forecast import Kind, StartForecast
from trimtab.operator.forecasts.pods import POD_LINE, WITH_SCHEDULER
from trimtab.operator.queues.cycle import Plan
from trimtab.operator.queues.queued_job import QueuedJob
from trimtab.operator.queues.reasons import CAUSES, cause_of
from trimtab.operator.queues.shortage import Shortages
from trimtab.scoring.forecast.waits.models import Forecast, Model
from trimtab.scoring.forecast.waits.snapshot import Snapshot, code_of, new_jobs, widths
from trimtab.scoring.kernels.jit import Records
from trimtab.scoring.policy.queue import QueuePolicy
from trimtab.scoring.queueing.model import ALREADY_ADMITTED
from trimtab.scoring.queueing.outlook import Cause
from trimtab.scoring.resources import CPU, Floats

_NO_NODE = ("NoEligibleNode", "No node passes its node selector, node affinity and tolerations.")
_NO_ROOM = (Cause.RUNNING_JOBS, Cause.FRAGMENTATION)


class Line(NamedTuple):
    """One queue's waiting jobs that can be given a start time, in its order, and the causes of the rest."""

    name: str
    now_s: float
    queued_jobs: list[QueuedJob]
    jobs: Records  # JOB, for each of those
    running: Records  # JOB
    cores: float
    policy: QueuePolicy
    causes: dict[QueuedJob, tuple[str, str]]  # for all the others
    starting: Container[int]  # the places of the jobs that start at once
    reserved: Container[int]  # and of those that have a reservation


def line_of(name: str, plan: Plan, longest_deferral_s: float) -> Line:
    decision, waiting = plan.decision, plan.jobs
    start_s, causes = decision.start_s.copy(), {}
    shortages = Shortages(plan)
    if name == POD_LINE:
        causes = _allow_for_gates(plan, start_s, longest_deferral_s)
    for row in np.flatnonzero(~np.isfinite(start_s)).tolist():
        causes[plan.queued_jobs[row]] = _cause(plan, row, shortages)
    queued = ((waiting["priority"] != ALREADY_ADMITTED) & ~waiting["is_preemptible"]).tolist()
    rows = [
        r for r in (*decision.admitted, *decision.order) if queued[r] and plan.queued_jobs[r] not in causes
    ]
    keys = [first.run_time_key for first, *_ in plan.inputs.waiting["pod_sets"][rows].tolist()]
    nodes = decision.snapshot.nodes
    jobs, waiting, offered = new_jobs(len(rows)), waiting[rows], nodes.allocatable.sum(axis=0)
    jobs["submit_s"], jobs["priority"] = waiting["submit_s"], waiting["priority"]
    jobs["width"] = widths(plan.requests_in_all()[rows], offered)
    jobs["limit_s"] = [max(1.0, key.limit_s or math.inf) for key in keys]
    jobs["learned_s"], jobs["planned_s"] = _or_infinite(waiting["estimate_s"]), start_s[rows]
    jobs["user"] = waiting["owner"]
    jobs["workload"] = [code_of(key.workload) for key in keys]
    jobs["queue"] = code_of(name)
    # kube-scheduler keeps no room for a pod, whatever the plan pencils in.
    starting, reserved = (
        {place for place, row in enumerate(rows) if row in chosen and name != POD_LINE}
        for chosen in (decision.admitted, decision.reservations)
    )
    cores = offered[CPU] - widths(nodes.allocatable - nodes.lasting, offered).sum()
    pool = _running(name, plan, offered), max(cores, jobs["width"].max(initial=0)), plan.inputs.policy
    queued_jobs = [plan.queued_jobs[row] for row in rows]
    return Line(name, plan.inputs.now_s, queued_jobs, jobs, *pool, causes, starting, reserved)


def snapshot_of(line: Line, recent: Records) -> Snapshot:
    ends = np.cumsum([len(line.jobs), len(line.running), len(recent)])
    jobs, lists = new_jobs(ends[-1]), np.split(np.arange(ends[-1]), ends[:-1])
    for rows, part in zip(lists, (line.jobs, line.running, recent), strict=True):
        jobs[rows] = part
    return Snapshot(line.now_s, line.cores, jobs, *lists)


def planned_waits(line: Line, places: list[int]) -> Forecast:
    waits_s = np.maximum(0, line.jobs["planned_s"][places] - line.now_s)
    return Forecast(1.0 * (waits_s > 0), waits_s, waits_s)


def told(line: Line, places: Sequence[int], model: Model, waits: Forecast) -> list[StartForecast]:
    has_learned, now_s = model.centre is not None or bool(model.residuals.any()), line.now_s
    kinds = (
        Kind.FORECAST if has_learned else Kind.RESERVATION if place in line.reserved else Kind.PLAN
        for place in places
    )
    times = zip(kinds, (now_s + waits.p50).tolist(), (now_s + waits.p90).tolist(), strict=True)
    return [StartForecast(kind, now_s, model.basis, p50_s, p90_s) for kind, p50_s, p90_s in times]


def _running(name: str, plan: Plan, offered: Floats) -> Records:
    """Return a running job for each pod of the pool that has an end."""
    held = plan.inputs.occupancy.running
    running, is_known = (
        new_jobs(len(held)),
        held["estimate_s"] != plan.inputs.policy.estimates.unknown_seconds,
    )
    running["submit_s"] = running["start_s"] = held["start_s"]
    running["width"], running["limit_s"] = (
        widths(held["request"], offered),
        np.maximum(1.0, held["limit_s"]),
    )
    running["learned_s"], running["queue"] = np.where(is_known, held["estimate_s"], np.inf), code_of(name)
    return running


def _allow_for_gates(plan: Plan, start_s: Floats, longest_s: float) -> dict[QueuedJob, tuple[str, str]]:
    """Delay gated pods in `start_s` until a pod ends. Return a cause for each ungated pod that has room."""
    causes = {}
    lifted_s = np.minimum(
        plan.decision.ends_s.min(initial=np.inf), plan.jobs["submit_s"] + longest_s
    ).tolist()
    for row, queued in enumerate(plan.queued_jobs):
        if queued.pod_set.spec.scheduling_gates:
            start_s[row] = max(start_s[row], lifted_s[row])
        elif plan.decision.causes[row] not in _NO_ROOM and queued.gang.metadata.uid:
            causes[queued] = WITH_SCHEDULER
    return causes


def _cause(plan: Plan, row: int, shortages: Shortages) -> tuple[str, str]:
    cause = cause_of(plan, row)
    if cause != plan.decision.causes[row]:
        return CAUSES[cause][0], "Other pods hold a host port or a device that it needs."
    if cause in (Cause.NOT_IDLE, Cause.BEYOND_LIMIT, Cause.CANNOT_BORROW, Cause.TOO_LONG):
        return CAUSES[cause]
    if not all(
        plan.inputs.members.mask(each._replace(barred=frozenset())).any() for each in plan.pod_sets(row)
    ):
        return _NO_NODE
    if cause == Cause.NEVER_FITS:
        return CAUSES[cause][0], shortages.of(row)
    return CAUSES[Cause.NO_END_IN_SIGHT]


def _or_infinite(seconds: Floats) -> Floats:
    return np.where(np.isnan(seconds), np.inf, seconds)
