"""The queue's events. Within one instant they follow pyss, the reference for batch schedulers.

Overdue jobs are corrected first. Arrivals follow in input order, then completions in order of starting,
with a pass after each. A job that ends just as expected has let go of its room before all of these.
"""

from typing import NamedTuple

import numpy as np

from trimtab.scoring import heap
from trimtab.scoring.forecast import run_times
from trimtab.scoring.jit import Records, hot_kernel, record
from trimtab.scoring.queueing import bookings, capacity, disciplines, outlook, promises, thresholds
from trimtab.scoring.queueing.model import RESERVED, RUNNING, SHORTEST_S, Queue
from trimtab.scoring.queueing.outlook import Outlook
from trimtab.scoring.resources import Ints

# What only the simulator knows of a job, in the same row. Pods outside the queue follow, a row for each.
ENTRY = record(
    duration_s="f8",  # of its longest pod
    start_s="f8",
    end_s="f8",
    planned_s="f8",  # the start that the plan gave at its submission
    turn="i8",  # its place in the order of starting
    pods_left="i8",
)

DESK = record(
    queued="i8",  # how many jobs go through the queue
    arrived="i8",
    started="i8",
    finished="i8",
    promised_s="f8",  # the next reserved start
    source="i8",
    unknown_s="f8",
    learns="?",
    limit_once_running="?",
)


class Admission(NamedTuple):
    queue: Queue
    rules: Records  # one row
    desk: Records  # DESK, one row
    entries: Records  # ENTRY
    lineages: Records  # LINEAGE, for each job
    histories: Records  # HISTORY
    ends: Records  # heap of jobs whose end is certain
    overdue: Records  # heap of jobs that may outlive their estimate, by its end
    pod_tasks: Ints  # the task of each pod in `Plan.pod_nodes`
    task_jobs: Ints  # the job of each task


@hot_kernel
def next_instant_s(admission: Admission) -> float:
    desk = admission.desk[0]
    arrival_s = admission.queue.jobs[desk.arrived].submit_s if desk.arrived < desk.queued else np.inf
    return float(min(arrival_s, heap.first_key(admission.ends), desk.promised_s))


@hot_kernel
def decide(admission: Admission, view: Outlook | None, now_s: float) -> None:
    """Leave the jobs that start at this instant in `queue.admitted`."""
    queue, desk, rules = admission.queue, admission.desk[0], admission.rules[0]
    queue.line[0].admitted = 0
    capacity.advance(queue.plan, now_s)
    while heap.first_key(admission.overdue) <= now_s:
        _correct(admission, heap.pop(admission.overdue))
    if rules.promises:
        promises.honour(queue)
    while True:
        row = desk.arrived
        arrives = row < desk.queued and queue.jobs[row].submit_s <= now_s
        if arrives:
            _estimate(admission, row)
            bookings.submit(queue, rules, row)
            desk.arrived += 1
        elif heap.first_key(admission.ends) <= now_s:
            _finish(admission, heap.pop(admission.ends))
        else:
            break
        disciplines.schedule(queue, rules, not arrives)
        if view is not None and arrives:
            if queue.jobs[row].status != RUNNING:
                outlook.project(queue, view)
            admission.entries[row].planned_s = (
                now_s if queue.jobs[row].status == RUNNING else view.start_s[row]
            )
    desk.promised_s = np.inf
    for place in range(queue.line[0].waiting if rules.promises else 0):
        if queue.jobs[queue.waiting[place]].status == RESERVED:
            desk.promised_s = min(desk.promised_s, queue.jobs[queue.waiting[place]].start_s)


@hot_kernel
def start(admission: Admission, row: int, now_s: float, at_full_speed: bool) -> None:
    """Where no load can slow a job down, its end is certain from the start."""
    entry, job, desk = admission.entries[row], admission.queue.jobs[row], admission.desk[0]
    entry.start_s, entry.turn, entry.pods_left = now_s, desk.started, job.pods
    entry.end_s = now_s + entry.duration_s if at_full_speed else np.inf
    desk.started += 1
    if at_full_speed:
        heap.put(admission.ends, row, entry.end_s, entry.turn)
    job.estimate_s = run_times.once_running_s(job.estimate_s, job.limit_s, desk.limit_once_running)
    if now_s + job.estimate_s > job.end_s:
        bookings.prolong(admission.queue, job, now_s + job.estimate_s)
    if entry.end_s > job.end_s:
        heap.put(admission.overdue, row, job.end_s, row)


@hot_kernel
def end_pod(admission: Admission, task_row: int, now_s: float) -> None:
    """A gang keeps all of its room until its last pod has gone."""
    row = admission.task_jobs[task_row]
    entry = admission.entries[row]
    entry.pods_left -= 1
    if entry.pods_left == 0:
        entry.end_s = now_s
        heap.put(admission.ends, row, now_s, entry.turn)


@hot_kernel
def _estimate(admission: Admission, row: int) -> None:
    desk = admission.desk[0]
    estimate_s = run_times.estimate_s(admission.histories, admission.lineages[row], desk.source)
    admission.queue.jobs[row].estimate_s = (
        max(SHORTEST_S, estimate_s) if estimate_s < np.inf else desk.unknown_s
    )


@hot_kernel
def _correct(admission: Admission, row: int) -> None:
    job = admission.queue.jobs[row]
    if admission.entries[row].end_s > job.end_s:
        elapsed_s = max(job.estimate_s, job.end_s - job.start_s + SHORTEST_S)  # rounding must not stall it
        estimate_s = run_times.corrected_s(job.estimate_s, job.limit_s, elapsed_s)
        bookings.prolong(admission.queue, job, job.start_s + estimate_s)
        heap.put(admission.overdue, row, job.end_s, row)


@hot_kernel
def _finish(admission: Admission, row: int) -> None:
    job, entry, desk = admission.queue.jobs[row], admission.entries[row], admission.desk[0]
    bookings.finish(admission.queue, job)
    desk.finished += 1
    if row < desk.queued and desk.learns:
        run_s, wait_s = entry.end_s - entry.start_s, entry.start_s - job.submit_s
        run_times.learn(admission.histories, admission.lineages[row], run_s)
        thresholds.learn(admission.queue.slowdowns, job.width, job.estimate_s, wait_s, run_s)
