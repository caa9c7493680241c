"""What happens to a job in the queue: it is submitted, given a start, admitted, overdue, and finished."""

import numpy as np

from trimtab.scoring.jit import Record, compact_kernel, hot_kernel, inner_kernel, kernel
from trimtab.scoring.queueing import capacity, orders, reseating
from trimtab.scoring.queueing.model import (
    FINISHED,
    IMPOSSIBLE,
    NOBODY,
    RESERVED,
    RUNNING,
    SELECTIVE_BUDDY,
    WAITING,
    WITHDRAWN,
    Queue,
)


@hot_kernel
def submit(queue: Queue, rules: Record, row: int) -> None:
    job, line = queue.jobs[row], queue.line[0]
    if not capacity.runs_some_day(queue.plan, job, True):
        job.status = IMPOSSIBLE
        return
    job.status, job.rank = WAITING, orders.rank(job, rules, queue.plan.pool[0].now_s)
    orders.insert(queue.jobs, queue.waiting, line.waiting, row, orders.BY_RANK)
    line.waiting += 1


@hot_kernel
def book(queue: Queue, row: int, start_s: float) -> None:
    """Reserve a start at which the job fits. A start now admits it, and an infinite one leaves it waiting."""
    if start_s < np.inf:
        job, line = queue.jobs[row], queue.line[0]
        capacity.reserve(queue.plan, job, start_s)
        job.status, job.ticket = RESERVED, line.tickets
        line.reserved += 1
        line.tickets += 1
        admit_if_due(queue, row)


@compact_kernel
def book_earliest(queue: Queue, row: int) -> None:
    book(queue, row, capacity.earliest_s(queue.plan, queue.jobs[row]))


@compact_kernel
def reserve_first(queue: Queue) -> int:
    """Book the first job that waiting can help, for a discipline that keeps no reservations. Return it."""
    for place in range(queue.line[0].waiting):
        row = queue.waiting[place]
        if queue.jobs[row].status == WAITING:
            book_earliest(queue, row)
            if queue.jobs[row].status == RESERVED:
                return int(row)
    return NOBODY


@hot_kernel
def admit_if_due(queue: Queue, row: int) -> None:
    job, line = queue.jobs[row], queue.line[0]
    if job.status == RESERVED and job.start_s <= queue.plan.pool[0].now_s:
        job.status = RUNNING
        orders.insert(queue.jobs, queue.admitted, line.admitted, row, orders.BY_TICKET)
        line.admitted += 1
        line.reserved -= 1
        if queue.plan.pool[0].scheme == SELECTIVE_BUDDY:
            reseating.reseat(queue, job)


@hot_kernel
def cancel(queue: Queue, job: Record) -> None:
    capacity.release(queue.plan, job)
    job.status = WAITING
    queue.line[0].reserved -= 1


@compact_kernel
def withdraw(queue: Queue, row: int) -> None:
    """Take a job out for good, at any time before it is admitted."""
    job = queue.jobs[row]
    if job.status == RESERVED:
        cancel(queue, job)
    if job.status < RESERVED:
        job.status = WITHDRAWN
        drop_gone(queue)


@hot_kernel
def drop_gone(queue: Queue) -> None:
    line, kept = queue.line[0], 0
    for place in range(line.waiting):
        queue.waiting[kept] = queue.waiting[place]
        kept += queue.jobs[queue.waiting[place]].status <= RESERVED
    line.waiting = kept


@kernel
def adopt(queue: Queue, job: Record, node: int, now_s: float) -> None:
    """Count a pod that was placed without the queue."""
    queue.plan.pod_nodes[job.first_pod], job.status = node, RUNNING
    capacity.occupy(queue.plan, job, now_s)
    queue.line[0].disturbed = True


@inner_kernel
def prolong(queue: Queue, job: Record, end_s: float) -> None:
    """A job that outlives its estimate keeps its room."""
    capacity.hold(queue.plan, job, job.end_s, end_s, 1)
    job.end_s = end_s
    queue.line[0].disturbed = True


@hot_kernel
def finish(queue: Queue, job: Record) -> None:
    capacity.release(queue.plan, job)
    job.status = FINISHED
