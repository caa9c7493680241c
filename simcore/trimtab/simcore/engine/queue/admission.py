"""The queue's events. Within one instant they follow pyss, the reference for batch schedulers.

Overdue jobs are corrected first. Arrivals follow in input order, then completions in order of starting,
with a pass after each. A job that ends just as expected has let go of its room before all of these.
A trace with a task graph gets one pass after all events of an instant, or ranks would have little to order.
"""

from typing import NamedTuple

import numpy as np

from trimtab.scoring import heap
from trimtab.scoring.forecast import run_times
from trimtab.scoring.jit import Records, compact_kernel, hot_kernel, record
from trimtab.scoring.queueing import (
    blocks,
    bookings,
    capacity,
    disciplines,
    orders,
    outlook,
    promises,
    shredding,
    thresholds,
)
from trimtab.scoring.queueing.model import NOBODY, RESERVED, SHORTEST_S, UNSEEN, UPWARD_RANK, Queue
from trimtab.scoring.queueing.outlook import Outlook
from trimtab.scoring.resources import Floats, Ints
from trimtab.simcore.engine.queue import precedence
from trimtab.simcore.engine.queue.precedence import Graph

# What only the simulator knows of a job, in the same row. Pods outside the queue follow, a row for each.
ENTRY = record(
    duration_s="f8",  # of its longest pod
    gain="f8",  # the share of that which it saves by being contiguous
    vertex="i8",  # in `Admission.graph`, or NOBODY
    start_s="f8",
    end_s="f8",
    planned_s="f8",  # the start that the plan gave at its submission
    turn="i8",  # its place in the order of starting
    pods_left="i8",
    shredded="?",  # of a sweep: some of its tasks have started alone
)

DESK = record(
    queued="i8",  # how many jobs go through the queue
    arrived="i8",
    started="i8",
    finished="i8",
    promised_s="f8",  # the next reserved start
    source="i8",
    unknown_s="f8",
    locality_gain="f8",
    learns="?",
    in_bulk="?",  # one pass serves all events of an instant
    joined="?",  # since the last pass
    room_freed="?",  # likewise; set it to ask for a pass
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
    pod_durations_s: Floats
    graph: Graph
    ready: Records  # heap of jobs whose last predecessor has just finished


@hot_kernel
def next_instant_s(admission: Admission) -> float:
    return float(min(_next_event_s(admission), admission.desk[0].promised_s))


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
    goes_on = desk.room_freed or _next_event_s(admission) <= now_s
    while goes_on:
        in_bulk = _take_event(admission, now_s) or desk.in_bulk
        goes_on = _next_event_s(admission) <= now_s
        if in_bulk and goes_on:
            continue
        if rules.order == UPWARD_RANK and heap.first_key(admission.graph.stale) < np.inf:
            precedence.rank_again(admission.graph, queue.jobs, admission.histories, admission.lineages, desk)
            orders.refresh(queue.jobs, queue.waiting, queue.line[0].waiting, rules, now_s)
        disciplines.schedule(queue, rules, desk.room_freed)
        if view is not None and desk.joined:
            _note_planned_starts(queue, admission.entries, view)
        desk.room_freed = desk.joined = False
    if rules.shreds:
        shredding.shred(queue, rules)
    desk.promised_s = np.inf
    for place in range(queue.line[0].waiting if rules.promises else 0):
        if queue.jobs[queue.waiting[place]].status == RESERVED:
            desk.promised_s = min(desk.promised_s, queue.jobs[queue.waiting[place]].start_s)


@hot_kernel
def start(admission: Admission, row: int, now_s: float, at_full_speed: bool) -> None:
    """Where no load can slow a job down, its end is certain from the start."""
    entry, job, desk = admission.entries[row], admission.queue.jobs[row], admission.desk[0]
    entry.start_s, entry.turn, entry.pods_left = now_s, desk.started, job.pods
    if job.is_sweep:
        admission.entries[job.origin].shredded |= job.origin != row
        entry.duration_s = 0.0
        for pod in range(job.first_pod, job.first_pod + job.pods):
            admission.task_jobs[admission.pod_tasks[pod]] = row
            entry.duration_s = max(entry.duration_s, admission.pod_durations_s[pod])
    if desk.locality_gain and blocks.is_gang(job):
        entry.gain = desk.locality_gain * blocks.is_contiguous(admission.queue.plan, job)
    entry.end_s = now_s + entry.duration_s * (1 - entry.gain) if at_full_speed else np.inf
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
def _next_event_s(admission: Admission) -> float:
    desk = admission.desk[0]
    arrival_s = admission.queue.jobs[desk.arrived].submit_s if desk.arrived < desk.queued else np.inf
    return float(min(arrival_s, heap.first_key(admission.ends), heap.first_key(admission.ready)))


@hot_kernel
def _take_event(admission: Admission, now_s: float) -> bool:
    """Return whether a task of a sweep ended. Those that end together free their room together."""
    queue, desk = admission.queue, admission.desk[0]
    row = desk.arrived
    if row < desk.queued and queue.jobs[row].submit_s <= now_s:
        desk.arrived, vertex = row + 1, admission.entries[row].vertex
        if vertex != NOBODY and not precedence.arrive(admission.graph, admission.graph.vertices[vertex]):
            return False
    elif heap.first_key(admission.ends) <= now_s:
        row = heap.pop(admission.ends)
        _finish(admission, row)
        return bool(queue.jobs[row].origin != row)
    elif heap.first_key(admission.ready) <= now_s:
        row = heap.pop(admission.ready)
        queue.jobs[row].submit_s = now_s  # its wait counts from here
    else:
        return False
    job = queue.jobs[row]
    if job.status == UNSEEN:
        seconds = run_times.expected_s(
            admission.histories, admission.lineages[row], desk.source, desk.unknown_s
        )
        job.estimate_s = max(SHORTEST_S, seconds)
        job.upward_s = job.upward_s or job.estimate_s
        bookings.submit(queue, admission.rules[0], row)
        desk.joined = True
    return False


@compact_kernel
def _note_planned_starts(queue: Queue, entries: Records, view: Outlook) -> None:
    line, is_projected = queue.line[0], False
    for place in range(line.admitted + line.waiting):
        waits = place >= line.admitted
        row = queue.waiting[place - line.admitted] if waits else queue.admitted[place]
        if queue.jobs[row].origin == row and np.isnan(entries[row].planned_s):
            if waits and not is_projected:
                outlook.project(queue, view)
                is_projected = True
            entries[row].planned_s = view.start_s[row] if waits else queue.plan.pool[0].now_s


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
    desk.finished, desk.room_freed = desk.finished + 1, True
    graph, vertex = admission.graph, admission.entries[job.origin].vertex
    if vertex != NOBODY:
        precedence.finish(
            graph, graph.vertices[vertex], job.pods, admission.ready, admission.queue.plan.pool[0].now_s
        )
    if row < desk.queued and desk.learns and not entry.shredded:
        run_s, wait_s = entry.end_s - entry.start_s, entry.start_s - job.submit_s
        run_times.learn(admission.histories, admission.lineages[row], run_s)
        thresholds.learn(admission.queue.slowdowns, job.width, job.estimate_s, wait_s, run_s)
