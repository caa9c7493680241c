"""Opportune Job Shredding: single tasks of a waiting sweep start in the holes that a discipline has left.

A task becomes a job of one pod in a spare row. It takes over the sweep's last pod, so each runs once.
"""

import numpy as np

from trimtab.scoring.kernels.jit import Record, compact_kernel
from trimtab.scoring.queueing import lifecycle, orders
from trimtab.scoring.queueing.model import NOBODY, RESERVED, UNSEEN, WAITING, WITHDRAWN, Queue
from trimtab.scoring.queueing.plan import capacity, timeline


@compact_kernel
def shred(queue: Queue, rules: Record) -> None:
    """Add the tasks that start now to `queue.admitted`.

    A sweep ends only with its last task, so the holes go first to the one with the least work left.
    """
    pool, count = queue.plan.pool[0], 0
    for place in range(queue.line[0].waiting):
        row = queue.waiting[place]
        if queue.jobs[row].is_sweep and timeline.covers(pool.room, queue.jobs[row], 1, pool.columns):
            orders.insert(queue.jobs, queue.candidates, count, row, orders.BY_WORK)
            count += 1
    first = lifecycle.reserve_first(queue) if count and not rules.promises else NOBODY
    is_senior = first != NOBODY and pool.now_s - queue.jobs[first].submit_s >= rules.seniority_s
    for place in range(count):
        row = queue.candidates[place]
        job = queue.jobs[row]
        if job.status <= RESERVED and timeline.covers(pool.room, job, 1, pool.columns):
            by_limit = is_senior and first != row and job.limit_s < np.inf
            _start_tasks(queue, row, job.limit_s if by_limit else job.estimate_s)
    if first != NOBODY and queue.jobs[first].status == RESERVED:
        lifecycle.cancel(queue, queue.jobs[first])
    lifecycle.drop_gone(queue, queue.line[0].waiting)


@compact_kernel
def take_tasks(queue: Queue, row: int, count: int) -> None:
    """Take away the last tasks of a sweep that has not started, because they run elsewhere."""
    job, line = queue.jobs[row], queue.line[0]
    if job.status != UNSEEN:
        line.changed = line.room_freed = True
    if count >= job.pods:
        lifecycle.withdraw(queue, row)
    elif job.status == RESERVED:
        capacity.release(queue.plan, job)
        _resize(job, job.pods - count)
        capacity.occupy(queue.plan, job, job.start_s)
    else:
        _resize(job, job.pods - count)


@compact_kernel
def _start_tasks(queue: Queue, row: int, estimate_s: float) -> None:
    """Start as many of a sweep's tasks as fit now. They may run into the sweep's own reservation."""
    plan, line, job = queue.plan, queue.line[0], queue.jobs[row]
    pods, is_reserved = job.pods, job.status == RESERVED
    if is_reserved:
        capacity.release(plan, job)
    while job.pods and line.next_task < line.end_tasks:
        task = queue.jobs[line.next_task]
        _describe_last(task, job, estimate_s, plan.pool[0].columns)
        if not capacity.fits(plan, task):
            break
        _resize(job, job.pods - 1)
        lifecycle.book_earliest(queue, line.next_task)
        line.next_task += 1
    if is_reserved and job.pods == pods:
        capacity.occupy(plan, job, job.start_s)
        return
    line.reserved -= is_reserved
    if job.pods == 0:
        job.status = WITHDRAWN
    elif is_reserved:
        job.status = WAITING
        lifecycle.book_earliest(queue, row)


@compact_kernel
def _describe_last(task: Record, sweep: Record, estimate_s: float, columns: int) -> None:
    task.pods, task.first_pod, task.width = 1, sweep.first_pod + sweep.pods - 1, sweep.width / sweep.pods
    task.origin, task.is_sweep, task.mask, task.priority = sweep.origin, True, sweep.mask, sweep.priority
    task.submit_s, task.estimate_s, task.limit_s = sweep.submit_s, estimate_s, sweep.limit_s
    task.arrival, task.owner = sweep.arrival, sweep.owner
    for column in range(columns):
        task.request[column] = sweep.request[column]


@compact_kernel
def _resize(job: Record, pods: int) -> None:
    job.width, job.pods = job.width / job.pods * pods, pods
